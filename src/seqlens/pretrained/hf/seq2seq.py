"""Running an encoder-decoder of transformers with hooks inside it, forced along a target or generating freely."""

import threading
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationMixin
from transformers.modeling_outputs import BaseModelOutput

from seqlens.core.examples import Example
from seqlens.core.hooks import Hooks
from seqlens.core.predictor import SearchOptions
from seqlens.core.trace import Token
from seqlens.inference.traceable import TokenBatch
from seqlens.pretrained.base import ExternalPredictor, Generated, Target
from seqlens.pretrained.hf.hooks import hooked
from seqlens.pretrained.hf.quiet import quietly
from seqlens.pretrained.hf.tokens import label_of

# The limits of the encoder cache.
_CACHED_SOURCES = 1024
_CACHED_BYTES = 256 * 2**20


class Pretrained(ExternalPredictor):
    """The base class of the predictors for models of transformers. A subclass says how its sources are read.

    Threads take turns at one model. `_lock` must be held to use any of three things: the model, since a pass puts
    forward hooks on it; the encoder cache; and the tokenizer, which switches between a source and a target mode.
    """

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self._lock = threading.RLock()
        # The encoder's states by source, least recently used first. Most interventions leave the encoder alone, and
        # would run it on the same sources again and again.
        self._encoder_cache: OrderedDict[str, Tensor] = OrderedDict()

        generation_config = model.generation_config
        self.padding_id = model.config.pad_token_id or 0
        self.beam = generation_config.num_beams or 1
        if generation_config.length_penalty is not None:
            self.length_penalty = generation_config.length_penalty

        self._end_ids = _read_end_ids(model)
        self._unknown_id = tokenizer.unk_token_id
        self._special_ids = set(tokenizer.all_special_ids)
        self._special_ids.discard(self._unknown_id)  # it stands for text, unlike the others
        self._special_ids.update(self._end_ids)

    @abstractmethod
    def encoder_inputs(self, batch: TokenBatch) -> dict[str, Tensor]:
        """Return the keyword arguments with which the model's encoder reads the batch's sources."""

    @abstractmethod
    def output_limits(self, batch: TokenBatch) -> Int[Tensor, " batch"]:
        """Return the largest number of tokens that may be generated for each source."""

    @abstractmethod
    def given_steps(self, batch: TokenBatch) -> int:
        """Return how many of the decoder's inputs generation starts from, counting the start token."""

    def token_label(self, token: int, example: Example) -> str:
        with self._lock:
            return label_of(self.tokenizer, token)

    def run(
        self, batch: TokenBatch, hooks: Hooks, wanted: Bool[Tensor, "batch target"] | None
    ) -> Float[Tensor, "wanted vocabulary"] | None:
        def select_wanted_steps(output_layer: nn.Module, args: tuple[Tensor]) -> Tensor:
            # The output layer is a third of the work, so it is shown only the steps whose logits are wanted.
            (states,) = args
            if wanted is None:
                return states[:1, :0]
            return states[wanted][None]

        output_layer = self.model.get_output_embeddings()
        decoder_inputs = batch.decoder_inputs.ids.to(self.model.device)
        with self._lock, self._hooked(batch, hooks), output_layer.register_forward_pre_hook(select_wanted_steps):
            encoded = self._encoder_outputs(batch, hooks)
            logits = self.model(**encoded, decoder_input_ids=decoder_inputs, use_cache=False).logits
        if wanted is None:
            return None
        return logits[0]

    def generate(
        self, batch: TokenBatch, limits: Int[Tensor, " batch"] | None, options: SearchOptions, hooks: Hooks
    ) -> list[list[Generated]]:
        model_limits = self.output_limits(batch)
        limits = model_limits if limits is None else limits.minimum(model_limits)
        given_steps = self.given_steps(batch)
        prompt_lengths = (batch.outputs.mask & ~batch.scored).sum(1).tolist()

        generation_config = deepcopy(self.model.generation_config)
        generation_config.do_sample = False
        generation_config.num_beams = options.beam
        generation_config.num_return_sequences = options.nbest
        generation_config.length_penalty = options.length_penalty
        generation_config.max_new_tokens = int(limits.max()) + 1  # and the end token

        with self._lock, quietly():
            with self._hooked(batch, hooks):
                # Whisper's own `generate` adds a loop over 30-second windows, and takes no encoder states.
                sequences = GenerationMixin.generate(
                    self.model,
                    **self._encoder_outputs(batch, hooks),
                    decoder_input_ids=batch.decoder_inputs.ids[:, :given_steps].to(self.model.device),
                    generation_config=generation_config,
                    return_dict_in_generate=False,
                )
            nbest_lists = sequences.view(len(limits), options.nbest, -1).tolist()
            results = []
            for nbest, limit, prompt_length in zip(nbest_lists, limits.tolist(), prompt_lengths, strict=True):
                results.append([self._to_generated(ids, given_steps, limit, prompt_length) for ids in nbest])
            return results

    # The methods below are called with the lock held.

    def _special_token(self, token_id: int) -> Token:
        return Token(token_id, self.tokenizer.convert_ids_to_tokens(token_id), special=True)

    def _to_generated(self, ids: list[int], given_steps: int, limit: int, prompt_length: int) -> Generated:
        """Cut a generated sequence, which begins with the given steps, at its end token or at the limit."""
        new_ids = []
        for token_id in ids[given_steps:]:
            if token_id in self._end_ids:
                break
            new_ids.append(token_id)

        start, *outputs = [self._special_token(token_id) for token_id in ids[:given_steps]]
        for token_id in new_ids[:limit]:
            label = label_of(self.tokenizer, token_id)
            outputs.append(Token(token_id, label, special=token_id in self._special_ids))
        outputs.append(self._special_token(self._end_ids[0]))

        text_ids = [token.id for token in outputs if not token.special]
        text = self.tokenizer.decode(text_ids, skip_special_tokens=True).strip()
        return Generated(Target(start, outputs, prompt_length), text, truncated=len(new_ids) >= limit)

    @contextmanager
    def _hooked(self, batch: TokenBatch, hooks: Hooks) -> Iterator[None]:
        sources_only = batch.tokens_seen._replace(decoder_inputs=batch.decoder_inputs.ids[:, :0])
        with hooked(self.model, hooks.with_tokens_seen(sources_only)):
            yield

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


def _read_end_ids(model: Any) -> list[int]:
    """Return the ids of the tokens that end an output. A model may have one or several."""
    end_ids = model.generation_config.eos_token_id
    if end_ids is None:
        end_ids = model.config.eos_token_id
    if isinstance(end_ids, list):
        return end_ids
    return [end_ids]
