"""Running any model of transformers with hooks inside it, forced along a text or generating freely."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from transformers import GenerationMixin, LogitsProcessorList

from seqlens.core import locks
from seqlens.core.examples import BeamNode, Example
from seqlens.core.hooks import NO_HOOKS, Hooks, Site
from seqlens.core.predictor import SearchOptions
from seqlens.core.words import Token
from seqlens.data.tokens.hf_tokens import labels_of, tokenize
from seqlens.inference.traceable import TokenBatch
from seqlens.pretrained.base import ExternalPredictor
from seqlens.pretrained.hf.beam_watcher import BeamWatcher
from seqlens.pretrained.hf.hooks import following_generation, hooked, register_attention_layers
from seqlens.pretrained.hf.quiet import no_progress_bars, quietly
from seqlens.pretrained.hf.replay import Replay


class Pretrained(ExternalPredictor):
    """The base class of the predictors for models of transformers. A subclass says how a batch is read.

    Threads take turns at one model. `_lock` must be held to use the model, since a pass puts forward hooks on it, and
    the tokenizer, which switches between a source and a target mode.

    Args:
        model: The model, with the attention function of `hooks.py`.
        tokenizer: Its tokenizer.
        stacks: Its encoder, its decoder or both.
    """

    _watcher: BeamWatcher | None = None  # set only on the copy that `search_tree` makes

    def __init__(self, model: Any, tokenizer: Any, stacks: dict[Site, nn.Module]) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.stacks = stacks
        self.blocks = register_attention_layers(stacks)
        self._lock = threading.RLock()
        self.padding_id = getattr(model.config, "pad_token_id", None) or 0

        self.end_ids = _read_end_ids(model)
        self._unknown_id = tokenizer.unk_token_id
        self.special_ids = set(tokenizer.all_special_ids)
        self.special_ids.discard(self._unknown_id)  # it stands for text, unlike the others
        self.special_ids.update(self.end_ids)

        if model.can_generate():
            self.beam = model.generation_config.num_beams or 1
            if model.generation_config.length_penalty is not None:
                self.length_penalty = model.generation_config.length_penalty

    @abstractmethod
    def model_inputs(self, batch: TokenBatch, hooks: Hooks) -> dict[str, Any]:
        """Return the keyword arguments of a forced pass. This is called with the lock held and the hooks attached."""

    def token_label(self, token: int, example: Example) -> str:
        with self._lock:
            return labels_of(self.tokenizer, [token])[0]

    @torch.no_grad()
    def search_tree(self, example: Example, options: SearchOptions) -> list[BeamNode]:
        options = self._settled(options)
        assert options.beam is not None
        options = replace(options, nbest=options.beam)
        watcher = BeamWatcher(self.end_ids, gets_logits=options.beam == 1)
        watched = copy(self)
        watched._watcher = watcher
        for batch in self.decoding_batches([Example(example.source)]):
            (outputs,) = watched.generate(batch, None, options, NO_HOOKS)
            for output in outputs:
                tokens = [output.target.start, *output.target.outputs]
                watcher.add_ending([token.id for token in tokens], output.text)
        return watcher.nodes(lambda token: self.token_label(token, example))

    def save(self, folder: Path) -> None:
        """Write the model and its tokenizer as transformers does."""
        with self._lock, locks.model_building, quietly(), no_progress_bars():
            self.model.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)

    def run(
        self, batch: TokenBatch, hooks: Hooks, wanted: Bool[Tensor, "batch target"] | None
    ) -> Float[Tensor, "wanted vocabulary"] | None:
        hooks = self.edits.then(hooks).with_tokens_seen(batch.tokens_seen)
        with self._lock, hooked(self.stacks, hooks):
            return self._logits(self.model_inputs(batch, hooks), wanted)

    def run_each(
        self, batch: TokenBatch, edits: Sequence[Hooks], first_step: int = 0
    ) -> Iterator[Float[Tensor, "scored vocabulary"]]:
        return self._replay_each(partial(self.run, batch, wanted=batch.scored), edits)

    def _replay_each(self, run: Callable[[Hooks], Tensor | None], edits: Sequence[Hooks]) -> Iterator[Tensor]:
        """Yield what `run` gives without hooks and under each edit, for which only the blocks from that edit on run."""
        replay = Replay(self.blocks)
        # Hooks that only name the sites, so that a stack which will be edited runs and is recorded.
        unedited = NO_HOOKS
        if edits:
            unedited = Hooks(lambda point, tensor: tensor, {site for hooks in edits for site in hooks.sites}, names=())
        for hooks in (unedited, *edits):
            with self._lock, replay.recording() if hooks is unedited else replay.below(hooks.edited_layers):
                logits = run(hooks)
            assert logits is not None
            yield logits

    # The methods below are called with the lock held.

    def _logits(
        self, inputs: dict[str, Any], wanted: Bool[Tensor, "batch target"] | None
    ) -> Float[Tensor, "wanted vocabulary"] | None:
        def select_wanted_steps(output_layer: nn.Module, args: tuple[Tensor]) -> Tensor:
            # The output layer is a third of the work, so it is shown only the steps whose logits are wanted.
            (states,) = args
            if wanted is None:
                return states[:1, :0]
            return states[wanted][None]

        with self.model.get_output_embeddings().register_forward_pre_hook(select_wanted_steps):
            logits = self.model(**inputs).logits
        if wanted is None:
            return None
        return logits[0]

    def _generate_ids(self, inputs: dict[str, Any], limit: int, options: SearchOptions) -> Int[Tensor, "output step"]:
        """Call the library's `generate` with these arguments within `hooked`, for up to `limit` new tokens."""
        generation_config = deepcopy(self.model.generation_config)
        generation_config.do_sample = False
        generation_config.num_beams = options.beam
        generation_config.num_return_sequences = options.nbest
        generation_config.length_penalty = options.length_penalty
        generation_config.max_new_tokens = limit
        if options.no_repeat is not None:
            generation_config.no_repeat_ngram_size = options.no_repeat
        if options.min_length is not None:
            generation_config.min_length = 0
            generation_config.min_new_tokens = min(options.min_length, limit)
        if self._watcher is not None:
            inputs = inputs | {"logits_processor": LogitsProcessorList([self._watcher])}
        with following_generation(self.model):
            # Whisper's own `generate` adds a loop over 30-second windows, and takes no encoder states.
            return GenerationMixin.generate(
                self.model, **inputs, generation_config=generation_config, return_dict_in_generate=False
            )

    def _tokenize_text(self, text: str, is_target: bool = False) -> list[Token]:
        tokens = tokenize(self.tokenizer, text, is_target=is_target)
        # The text itself may spell a special token, such as T5's <extra_id_0>.
        return [self._special_token(token.id) if token.id in self.special_ids else token for token in tokens]

    def _special_token(self, token_id: int) -> Token:
        return Token(token_id, self.tokenizer.convert_ids_to_tokens(token_id), special=True)

    def _generated_tokens(self, ids: list[int]) -> list[Token]:
        labelled = zip(ids, labels_of(self.tokenizer, ids), strict=True)
        return [Token(token_id, label, special=token_id in self.special_ids) for token_id, label in labelled]

    def _until_end(self, ids: list[int]) -> list[int]:
        return list(takewhile(lambda token_id: token_id not in self.end_ids, ids))


def _read_end_ids(model: Any) -> list[int]:
    """Return the ids of the tokens that end an output. A model may have none, one or several."""
    for config in (getattr(model, "generation_config", None), model.config):
        end_ids = getattr(config, "eos_token_id", None)
        if end_ids is not None:
            return end_ids if isinstance(end_ids, list) else [end_ids]
    return []
