"""How much memory fine-tuning takes, worked out from a model's configuration before its weights are fetched."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, AutoModelForSeq2SeqLM

from seqlens.core import locks
from seqlens.core.errors import SeqlensError
from seqlens.pretrained.hf.quiet import quietly

_FLOAT = 4  # bytes
_PROGRAM_BYTES = 700_000_000  # Python, PyTorch and transformers
_TRAINING_COPIES = 4  # of a trained weight: its gradient, Adam's two moments and its running mean
_NUMBERS_KEPT = 4  # for the backward pass, for each number that goes into a linear layer or weighs a key
_SLACK = 1.15  # for what the allocator holds on to


@dataclass(frozen=True)
class ModelSize:
    """The sizes of a model that its use of memory and time depends on.

    Attributes:
        parameters: All of them.
        layer_parameters: Those outside the embeddings and the output layer.
        vocabulary: The number of tokens.
        width: The size of an embedding.
        layer_inputs: The sum of the numbers that go into each linear layer for one token.
        layer_outputs: The same for those that come out.
        heads: The number of attention heads in all layers.
    """

    parameters: int
    layer_parameters: int
    vocabulary: int
    width: int
    layer_inputs: int
    layer_outputs: int
    heads: int

    @staticmethod
    def read(name: str) -> "ModelSize":
        """Measure a model of a folder or of the hub. It is built without memory for its weights."""
        try:
            with locks.model_building, quietly(), torch.device("meta"):
                config = AutoConfig.from_pretrained(name, trust_remote_code=False)
                model = AutoModelForSeq2SeqLM.from_config(config)
        except Exception as error:  # each check of the library has an error of its own
            raise SeqlensError(f"The config.json of {name} describes no model: {error}") from error
        return ModelSize.of(model)

    @staticmethod
    def of(model: Any) -> "ModelSize":
        output_layer = model.get_output_embeddings()
        layers = [each for each in model.modules() if isinstance(each, nn.Linear) and each is not output_layer]
        attention_layers = sum(hasattr(module, "is_causal") for module in model.modules())
        parameters = sum(weight.numel() for weight in model.parameters())
        if model.config.model_type in ("mt5", "umt5") or getattr(model.config, "is_gated_act", False):
            parameters += output_layer.weight.numel()  # their checkpoints untie it, whatever the configuration says
        return ModelSize(
            parameters=parameters,
            layer_parameters=sum(layer.weight.numel() for layer in layers),
            vocabulary=output_layer.out_features,
            width=output_layer.in_features,
            layer_inputs=sum(layer.in_features for layer in layers),
            layer_outputs=sum(layer.out_features for layer in layers),
            heads=attention_layers * model.config.num_attention_heads,
        )

    def training_bytes(self, lora: int, batch_tokens: int, length: int, distinct_tokens: int) -> float:
        """Estimate the most memory that a step takes.

        Args:
            lora: The rank of LoRA, or 0 for full training.
            batch_tokens: The padded tokens of a batch, on its longer side.
            length: The tokens of its longest text.
            distinct_tokens: How many rows of the vocabulary are trained.
        """
        trained = self.layer_parameters
        if lora:
            trained = lora * (self.layer_inputs + self.layer_outputs)
        trained += distinct_tokens * self.width
        # Mixed precision has copies of half the size, and the softmax one of its table.
        weights = self.parameters + self.layer_parameters / 2 + self.vocabulary * self.width
        for_each_token = _NUMBERS_KEPT * (self.layer_inputs + self.heads * length) + self.vocabulary
        numbers = weights + _TRAINING_COPIES * trained + max(batch_tokens, length) * for_each_token
        return _PROGRAM_BYTES + _SLACK * _FLOAT * numbers

    def closing_bytes(self) -> float:
        """Estimate the memory for saving merged weights, or for comparing the result with the base model."""
        return _PROGRAM_BYTES + _SLACK * _FLOAT * 2 * self.parameters
