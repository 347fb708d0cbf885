"""An encoder-decoder of transformers, run forced or free with a probe inside it."""

import warnings
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationMixin
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils import logging

from seqlens.core.hooks import Hooks
from seqlens.core.predictor import SearchOptions
from seqlens.core.trace import Token
from seqlens.inference.traceable import TokenBatch
from seqlens.pretrained.base import ExternalPredictor, Generated, Target
from seqlens.pretrained.hf.hooks import hooked
from seqlens.pretrained.hf.tokens import label_of

_CACHED_SOURCES, _CACHED_BYTES = 1024, 256 << 20


@contextmanager
def quietly() -> Iterator[None]:
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


class Pretrained(ExternalPredictor):
    """`TokenBatch.extra` holds the sources as they were given."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer, settings = model, tokenizer, model.generation_config
        self.padding = model.config.pad_token_id or 0
        self.beam = settings.num_beams or 1
        self.length_penalty = 1.0 if settings.length_penalty is None else settings.length_penalty
        ends = model.config.eos_token_id if settings.eos_token_id is None else settings.eos_token_id
        self.ends: list[int] = ends if isinstance(ends, list) else [ends]
        self._special = {*tokenizer.all_special_ids} - {tokenizer.unk_token_id} | {*self.ends}
        # Most interventions leave the encoder alone, and run it on the same sources again and again.
        self._encoded: OrderedDict[str, Tensor] = OrderedDict()

    @abstractmethod
    def encoder_inputs(self, pairs: TokenBatch) -> dict[str, Tensor]: ...

    @abstractmethod
    def longest_outputs(self, pairs: TokenBatch) -> Tensor:
        """In tokens, for each source."""

    @abstractmethod
    def given_steps(self, pairs: TokenBatch) -> int:
        """How many of the decoder's inputs generation starts from."""

    def marker(self, token: int) -> Token:
        return Token(token, self.tokenizer.convert_ids_to_tokens(token), special=True)

    def run(self, pairs: TokenBatch, hooks: Hooks, wanted: Tensor | None) -> Tensor | None:
        def only_wanted(_: nn.Module, states: tuple[Tensor]) -> Tensor:
            """The output layer is a third of the work, and needs to see no padding."""
            return states[0][:1, :0] if wanted is None else states[0][wanted][None]

        with self.model.get_output_embeddings().register_forward_pre_hook(only_wanted), self._hooked(pairs, hooks):
            inputs = pairs.decoder_inputs.ids.to(self.model.device)
            logits = self.model(**self._memory(pairs, hooks), decoder_input_ids=inputs, use_cache=False).logits
        return None if wanted is None else logits[0]

    def generate(
        self, pairs: TokenBatch, limits: Tensor | None, options: SearchOptions, hooks: Hooks
    ) -> list[list[Generated]]:
        limits = self.longest_outputs(pairs) if limits is None else limits.minimum(self.longest_outputs(pairs))
        given, settings = self.given_steps(pairs), deepcopy(self.model.generation_config)
        settings.do_sample, settings.num_beams, settings.num_return_sequences = False, options.beam, options.nbest
        settings.length_penalty, settings.max_new_tokens = options.length_penalty, int(limits.max()) + 1
        with quietly(), self._hooked(pairs, hooks):
            # Whisper's own `generate` adds a loop over 30-second windows, and takes no encoder states.
            sequences = GenerationMixin.generate(
                self.model,
                **self._memory(pairs, hooks),
                decoder_input_ids=pairs.decoder_inputs.ids[:, :given].to(self.model.device),
                generation_config=settings,
                return_dict_in_generate=False,
            )
        prompts = (~pairs.scored & pairs.outputs.mask).sum(1).tolist()
        rows = zip(sequences.view(len(limits), options.nbest, -1).tolist(), limits.tolist(), prompts, strict=True)
        return [[self._generated(ids, given, limit, prompt) for ids in best] for best, limit, prompt in rows]

    def _generated(self, ids: list[int], given: int, limit: int, prompt: int) -> Generated:
        length = next((step for step in range(given, len(ids)) if ids[step] in self.ends), len(ids))
        kept = ids[1 : min(length, given + limit)]
        outputs = [
            *map(self.marker, kept[: given - 1]),
            *map(self._written, kept[given - 1 :]),
            self.marker(self.ends[0]),
        ]
        with quietly():
            text = self.tokenizer.decode([token.id for token in outputs if not token.special], skip_special_tokens=True)
        return Generated(Target(self.marker(ids[0]), outputs, prompt), text.strip(), length >= given + limit)

    def _written(self, token: int) -> Token:
        return Token(token, label_of(self.tokenizer, token), special=token in self._special)

    def _hooked(self, pairs: TokenBatch, hooks: Hooks) -> Any:
        unread = pairs.tokens_seen._replace(decoder_inputs=pairs.decoder_inputs.ids[:, :0])
        return hooked(self.model, hooks.with_tokens_seen(unread))

    def _memory(self, pairs: TokenBatch, hooks: Hooks) -> dict[str, Any]:
        is_untouched = hooks.hook is None or "encoder" not in hooks.sites
        states = self.encoded(pairs) if is_untouched else self._encode(pairs)
        mask = None if self.frame_seconds else pairs.source.mask.to(self.model.device, torch.long)
        return {"encoder_outputs": BaseModelOutput(states), "attention_mask": mask}

    def encoded(self, pairs: TokenBatch) -> Float[Tensor, "batch source width"]:
        """The states of the untouched encoder."""
        if not all(source in self._encoded for source in pairs.extra):
            # A sound's padding is part of what the decoder reads.
            lengths = [None if self.frame_seconds else length for length in pairs.source.mask.sum(1).tolist()]
            for source, states, length in zip(pairs.extra, self._encode(pairs), lengths, strict=True):
                self._encoded[source] = states[:length].clone()
        for source in pairs.extra:
            self._encoded.move_to_end(source)
        states = pad_sequence([self._encoded[source] for source in pairs.extra], batch_first=True)
        excess = sum(each.nbytes for each in self._encoded.values()) - _CACHED_BYTES
        while excess > 0 or len(self._encoded) > _CACHED_SOURCES:
            excess -= self._encoded.popitem(last=False)[1].nbytes
        return states

    def _encode(self, pairs: TokenBatch) -> Float[Tensor, "batch source width"]:
        inputs = {name: tensor.to(self.model.device) for name, tensor in self.encoder_inputs(pairs).items()}
        return self.model.get_encoder()(**inputs).last_hidden_state
