"""The base class of the predictors for the encoder-decoders of transformers."""

from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.modeling_outputs import BaseModelOutput

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.hooks import Hooks
from seqlens.core.log import with_progress
from seqlens.core.option_names import option
from seqlens.core.predictor import SearchOptions
from seqlens.inference.traceable import TokenBatch, output_limits
from seqlens.pretrained.base import SEARCH_BATCH_TOKENS, Generated, Target
from seqlens.pretrained.hf.base import Pretrained
from seqlens.pretrained.hf.greedy import GreedySearch
from seqlens.pretrained.hf.hooks import hooked
from seqlens.pretrained.hf.limits import Limit, configured_limit
from seqlens.pretrained.hf.quiet import quietly
from seqlens.pretrained.hf.side_by_side import repeat_batch, side_by_side

# The limits of the encoder cache.
_CACHED_SOURCES = 1024
_CACHED_BYTES = 256 * 2**20

_EDITS_AT_ONCE = 16
_TOKENS_SIDE_BY_SIDE = 2 * SEARCH_BATCH_TOKENS


class EncoderDecoder(Pretrained):
    """An encoder-decoder of transformers. A subclass says how its sources are read."""

    # How many of the given steps `generate` forces by itself. Its beam search counts those in an output's length.
    forced_steps = 0

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model, tokenizer, {"encoder": model.get_encoder(), "decoder": model.get_decoder()})
        # The encoder's states by source, least recently used first. Most interventions leave the encoder alone, and
        # would run it on the same sources again and again. The lock guards it.
        self._encoder_cache: OrderedDict[str, Tensor] = OrderedDict()

    @abstractmethod
    def encoder_inputs(self, batch: TokenBatch) -> dict[str, Tensor]:
        """Return the keyword arguments with which the model's encoder reads the batch's sources."""

    @abstractmethod
    def output_limit(self, source_length: int, given_steps: int) -> Limit:
        """Return how many tokens of text may be generated for a source of this many tokens."""

    @abstractmethod
    def given_steps(self, batch: TokenBatch) -> int:
        """Return how many of the decoder's inputs generation starts from, counting the start token."""

    def model_inputs(self, batch: TokenBatch, hooks: Hooks) -> dict[str, Any]:
        decoder_inputs = batch.decoder_inputs.ids.to(self.model.device)
        return self._encoder_outputs(batch, hooks) | {"decoder_input_ids": decoder_inputs, "use_cache": False}

    def generate(
        self, batch: TokenBatch, limits: Int[Tensor, " batch"] | None, options: SearchOptions, hooks: Hooks
    ) -> list[list[Generated]]:
        given_steps = self.given_steps(batch)
        own_limits = [self.output_limit(length, given_steps) for length in batch.source.mask.sum(1).tolist()]
        model_limits = torch.tensor([limit.tokens for limit in own_limits])
        if options.min_length and options.min_length > model_limits.min():
            raise SeqlensError(
                f"This model writes at most {int(model_limits.min())} tokens for one of these inputs. "
                f"Lower {option('min_length')}."
            )
        limits = model_limits if limits is None else limits.minimum(model_limits)
        prompt_lengths = (batch.outputs.mask & ~batch.scored).sum(1).tolist()
        hooks = self.edits.then(hooks).with_tokens_seen(batch.tokens_seen)
        new_tokens = limits + self.forced_steps
        if options.min_length:
            options = replace(options, min_length=options.min_length + self.forced_steps)

        with self._lock, quietly():
            with hooked(self.stacks, hooks):
                given = batch.decoder_inputs.ids[:, : given_steps - self.forced_steps].to(self.model.device)
                inputs = self._encoder_outputs(batch, hooks) | {"decoder_input_ids": given}
                if options.beam == 1:
                    inputs["custom_generate"] = GreedySearch(new_tokens, self.end_ids)
                sequences = self._generate_ids(inputs, int(new_tokens.max()) + self._forced_ends, options)
            nbest_lists = sequences.view(len(limits), options.nbest, -1).tolist()
            results = []
            for row, nbest in enumerate(nbest_lists):
                limit = Limit(int(limits[row]), own_limits[row].reason)
                results.append([self._to_generated(ids, given_steps, limit, prompt_lengths[row]) for ids in nbest])
            return results

    @torch.no_grad()
    def decode_each(self, examples: Sequence[Example], edits: Sequence[Hooks]) -> list[list[str]]:
        """Decode a few examples of like length at a time, under many edits side by side."""
        if self.max_batch_size is not None:  # a few rows fill a batch already
            return super().decode_each(examples, edits)
        work = []
        for numbers in _groups_of_edits(edits):
            batches = self._batches(examples, _TOKENS_SIDE_BY_SIDE // len(numbers), None, problems={})
            work += [(numbers, batch) for batch in batches]

        outputs = [[""] * len(examples) for _ in edits]
        for numbers, batch in with_progress(work, "Decoding batches under interventions"):
            repeated = repeat_batch(batch, len(numbers))
            hooks = side_by_side([edits[number] for number in numbers], len(batch.indices))
            texts = self.greedy(repeated, hooks, output_limits(repeated, examples))
            for (number, index), text in zip(product(numbers, batch.indices), texts, strict=True):
                outputs[number][index] = text
        return outputs

    @property
    def _forced_ends(self) -> int:
        """1 if the generation config replaces the last token that it allows with an end token, and otherwise 0."""
        return int(self.model.generation_config.forced_eos_token_id is not None)

    def _configured_limit(self, key: str) -> Limit:
        """Return the limit of `max_new_tokens` or `max_length`. The library counts more than the text in those."""
        value = getattr(self.model.generation_config, key)
        tokens = value - self.forced_steps - self._forced_ends
        if key == "max_length":
            tokens -= 1  # the start token
        return configured_limit(max(1, tokens), key, value)

    # The methods below are called with the lock held.

    def _to_generated(self, ids: list[int], given_steps: int, limit: Limit, prompt_length: int) -> Generated:
        """Cut a generated sequence, which begins with the given steps, at its end token or at the limit."""
        new_ids = self._until_end(ids[given_steps:])
        start, *outputs = [self._special_token(token_id) for token_id in ids[:given_steps]]
        outputs += self._generated_tokens(new_ids[: limit.tokens])
        outputs.append(self._special_token(self.end_ids[0]))

        text_ids = [token.id for token in outputs if not token.special]
        text = self.tokenizer.decode(text_ids, skip_special_tokens=True).strip()
        truncated = len(new_ids) >= limit.tokens
        return Generated(Target(start, outputs, prompt_length), text, truncated, limit.reason)

    def _encoder_outputs(self, batch: TokenBatch, hooks: Hooks) -> dict[str, Any]:
        """Return the keyword arguments that give the model its encoded sources."""
        if hooks.hook is not None and "encoder" in hooks.sites:
            states = self._run_encoder(batch)
        else:
            states = self._cached_encoder_states(batch)

        mask = None  # a sound's padding is part of what the decoder reads
        if self.frame_seconds is None:
            mask = batch.source.mask.to(self.model.device, torch.long)
        return {"encoder_outputs": BaseModelOutput(states), "attention_mask": mask}

    def _run_encoder(self, batch: TokenBatch) -> Float[Tensor, "batch source width"]:
        inputs = {name: tensor.to(self.model.device) for name, tensor in self.encoder_inputs(batch).items()}
        encoder = self.model.get_encoder()
        return encoder(**inputs).last_hidden_state

    def _cached_encoder_states(self, batch: TokenBatch) -> Float[Tensor, "batch source width"]:
        """Return the states of the unedited encoder, and run it only if the cache lacks one of the sources."""
        cache = self._encoder_cache
        sources = batch.extra
        if any(source not in cache for source in sources):
            lengths = batch.source.mask.sum(1).tolist()
            for source, states, length in zip(sources, self._run_encoder(batch), lengths, strict=True):
                if self.frame_seconds is None:  # a sound keeps its padding
                    states = states[:length]
                cache[source] = states.clone()

        for source in sources:
            cache.move_to_end(source)
        padded_states = pad_sequence([cache[source] for source in sources], batch_first=True)

        cached_bytes = sum(states.nbytes for states in cache.values())
        while cached_bytes > _CACHED_BYTES or len(cache) > _CACHED_SOURCES:
            _, oldest = cache.popitem(last=False)
            cached_bytes -= oldest.nbytes
        return padded_states


def _groups_of_edits(edits: Sequence[Hooks]) -> list[list[int]]:
    """Group the edits' numbers. Those that leave the encoder alone stay apart, so that they use its cache."""
    groups = []
    for edits_encoder in (False, True):
        numbers = [number for number, hooks in enumerate(edits) if ("encoder" in hooks.sites) == edits_encoder]
        groups += [numbers[first : first + _EDITS_AT_ONCE] for first in range(0, len(numbers), _EDITS_AT_ONCE)]
    return groups
