"""A text encoder-decoder of transformers as a `Trainable`."""

import math
from statistics import median
from typing import Any, final

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.core.batch import Batch
from seqlens.core.trainable import Loss, Trainable
from seqlens.pretrained.finetuning.base_model import stored_tensors
from seqlens.pretrained.finetuning.corpus import ID_OFFSET
from seqlens.pretrained.finetuning.layers import prepare_layers
from seqlens.pretrained.finetuning.lora import adapters_of, add_adapters
from seqlens.pretrained.finetuning.vocabulary import TrainedRows

# How fast each kind of weight moves in proportion to its size, beside a matrix in full training.
_ROWS_SPEED = 3.0
_LORA_DOWN_SPEED = 8.0
_LORA_UP_SPEED = 0.75


@final
class PretrainedNetwork(Trainable):
    """Takes a model over, and trains either all its layers or a LoRA for each, and the rows of the tokens in use.

    The embeddings of positions stay frozen. Pretrained weights differ in size by a factor of a hundred, within one
    model and between families. So each weight's learning rate is in proportion to its root mean square, as in Adafactor
    (Shazeer and Stern 2018). The rate that the optimiser is given is that of the median matrix.

    Args:
        model: The model, on the CPU and in float32. Its own `forward` and `generate` go on working, with the changes.
        start_id: The first input of the decoder.
        tokens: The ids of all the tokens that the corpus holds.
        first_new: The id from which the tokens were added for this run.
        lora: The rank of LoRA, or 0 for full training.
    """

    def __init__(self, model: Any, start_id: int, tokens: Int[Tensor, " token"], first_new: int, lora: int) -> None:
        super().__init__()
        self.model = model.requires_grad_(False)
        self._start_id = start_id
        # Named before LoRA wraps the layers, as `from_pretrained` will look for them.
        self._stored = stored_tensors(model)
        matrices = [module.weight for module in _layers(model) if isinstance(module, nn.Linear)]
        self.typical_size = median(map(_size, matrices))

        prepare_layers(model)
        if lora:
            add_adapters(model, lora)
        else:
            for module in _layers(model):
                for weight in module.parameters(recurse=False):
                    weight.requires_grad_(True)
        self.rows = nn.ModuleList()
        self._attach_rows(torch.cat([tokens, torch.tensor([start_id])]).unique(), first_new)
        self.train()

    def forward(self, batch: Batch, label_smoothing: float = 0.0, progress: float = 1.0) -> Loss:
        assert batch.target is not None and batch.real_targets is not None
        source = self._own_ids(batch.sources["source"])
        target = self._own_ids(batch.target)
        decoder_inputs = torch.cat([torch.full_like(target[:, :1], self._start_id), target[:, :-1]], dim=1)
        states = self._decoder_states(source, batch.source_mask, decoder_inputs)

        rows = self._rows_of(self.model.get_output_embeddings().weight)
        bias = getattr(self.model, "final_logits_bias", None)
        if bias is None:
            bias = rows.table.new_zeros(len(rows.table))
        real = batch.real_targets
        return rows.loss(states.flatten(0, 1)[real], bias.flatten(), target.flatten()[real], label_smoothing)

    @torch.no_grad()
    def nll(self, batch: Batch) -> float:
        """Return the negative log-likelihood of a batch's targets, without dropout."""
        nll = float(self.eval()(batch).nll)
        self.train()
        return nll

    def trained_weights(self) -> list[Tensor]:
        return [weight for weight in self.parameters() if weight.requires_grad]

    def rate_factors(self) -> list[float]:
        """Call this before the first step. A bias starts near zero, so it gets the rate of the median matrix."""
        sizes = {id(rows.change): _ROWS_SPEED * _size(rows.table) for rows in self._all_rows()}
        for adapter in adapters_of(self.model):
            width = adapter.frozen.shape[1]
            sizes[id(adapter.down)] = _LORA_DOWN_SPEED / math.sqrt(width)
            sizes[id(adapter.up)] = _LORA_UP_SPEED * _size(adapter.frozen) * math.sqrt(width)

        factors = []
        for name, weight in self.named_tensors().items():
            size = sizes.get(id(weight)) or _size(weight)
            if name.endswith("bias") or size == 0:
                size = self.typical_size
            # Powers of two keep the optimiser's groups few.
            factors.append(2.0 ** round(math.log2(size / self.typical_size)))
        return factors

    def named_tensors(self) -> dict[str, Tensor]:
        """Return what training changes. The rest is loaded again from the pretrained model."""
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    @torch.no_grad()
    def published_tensors(self) -> dict[str, Tensor]:
        """Return the tensors of a plain model of transformers, with LoRA and the trained rows merged into them."""
        merged = {id(rows.table): rows.merged().cpu() for rows in self._all_rows()}
        merged |= {id(adapter.frozen): adapter.merged().cpu() for adapter in adapters_of(self.model)}
        return {name: merged.get(id(tensor), tensor) for name, tensor in self._stored.items()}

    def _attach_rows(self, tokens: Int[Tensor, " token"], first_new: int) -> None:
        """Give each vocabulary's table its `TrainedRows`. The two stacks and the output layer may share one or not."""
        output_layer = self.model.get_output_embeddings()
        embeddings = (self.model.get_encoder().embed_tokens, self.model.get_decoder().embed_tokens)
        for module in dict.fromkeys([*embeddings, output_layer]):  # a module that both stacks use gets one hook
            table = module.weight
            if not any(rows.table is table for rows in self._all_rows()):
                self.rows.append(TrainedRows(table, tokens[tokens < len(table)], first_new))
            rows = self._rows_of(table)
            module.register_forward_hook(rows.add_to_logits if module is output_layer else rows.add_to_embeddings)

    def _all_rows(self) -> list[TrainedRows]:
        return [rows for rows in self.rows if isinstance(rows, TrainedRows)]

    def _rows_of(self, table: Tensor) -> TrainedRows:
        return next(rows for rows in self._all_rows() if rows.table is table)

    def _own_ids(self, ids: Int[Tensor, "batch time"]) -> Int[Tensor, "batch time"]:
        """Return a batch's ids as the model's. M2M100 counts positions by its padding token, so that must be right."""
        return torch.where(ids >= ID_OFFSET, ids - ID_OFFSET, self.model.config.pad_token_id)

    def _decoder_states(
        self, source: Tensor, source_mask: Tensor, decoder_inputs: Tensor
    ) -> Float[Tensor, "batch target width"]:
        """Return what the model gives its output layer, which may have been scaled, and leave that layer no work."""
        taken = []

        def take_states(output_layer: nn.Module, args: tuple[Tensor]) -> Tensor:
            (states,) = args
            taken.append(states)
            return states.detach()[:1, :0]

        with self.model.get_output_embeddings().register_forward_pre_hook(take_states):
            self.model(input_ids=source, attention_mask=source_mask, decoder_input_ids=decoder_inputs, use_cache=False)
        return taken[0]


def _layers(model: Any) -> list[nn.Module]:
    """List a model's modules, but for its embeddings and its output layer."""
    output_layer = model.get_output_embeddings()
    return [module for module in model.modules() if not isinstance(module, nn.Embedding) and module is not output_layer]


def _size(weight: Tensor) -> float:
    return float(torch.linalg.vector_norm(weight.detach())) / math.sqrt(weight.numel())
