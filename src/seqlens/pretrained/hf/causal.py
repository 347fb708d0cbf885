"""The predictor for decoders without an encoder, such as GPT-2 and Llama."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, final

import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.core.errors import Unreadable
from seqlens.core.examples import Example
from seqlens.core.hooks import HookPoint, Hooks, LayerId, TokensSeen
from seqlens.core.predictor import Objective, SearchOptions
from seqlens.core.trace import Tokens
from seqlens.core.words import Token
from seqlens.inference.continuations import shared_length, whole_text
from seqlens.inference.traceable import TokenBatch
from seqlens.pretrained.base import Generated, Target
from seqlens.pretrained.hf.hooks import EarlierSteps, hooked
from seqlens.pretrained.hf.limits import Limit, configured_limit, default_limit, position_limit
from seqlens.pretrained.hf.one_stack import OneStack
from seqlens.pretrained.hf.quiet import quietly

_NEW_TOKENS = 32  # that continue a text, unless the model's generation settings give another number
_NOTHING = Token(0, "", special=True)  # stands for what follows a text's last token


@final
class CausalModel(OneStack):
    """A model that continues a text. It reads just what its tokenizer gives, so the first token is never scored.

    A target that is not the source itself is read after it, and only that continuation is scored.
    """

    objective: Objective = "causal"

    def __init__(self, model: Any, tokenizer: Any) -> None:
        config = model.config
        max_tokens = min(config.max_position_embeddings, getattr(config, "sliding_window", None) or sys.maxsize)
        super().__init__(model, tokenizer, "decoder", model.get_decoder(), max_tokens)

    def source_tokens(self, source: str) -> list[Token]:
        return []

    def target_tokens(self, example: Example) -> Target:
        text = whole_text(example)
        first, *later = tokens = self._text_tokens(text)
        prompt = 0
        if text != example.source:
            prompt_ids = [token.id for token in self._text_tokens(example.source)]
            prompt = shared_length(prompt_ids, [token.id for token in tokens]) - 1
            if prompt < 0:
                raise Unreadable("its first token holds both the prompt and a part of its continuation")
        return Target(first, [*later, _NOTHING], prompt, is_open=True)

    def answer_batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        """Yield batches that do not read the answer's last token, so that answers of one token read the same."""
        for batch in self.batches(examples):
            decoder_inputs, outputs = (self._without_last(tokens) for tokens in (batch.decoder_inputs, batch.outputs))
            yield replace(batch, decoder_inputs=decoder_inputs, outputs=outputs, scored=batch.scored[:, :-1])

    def model_inputs(self, batch: TokenBatch, hooks: Hooks) -> dict[str, Any]:
        return self._inputs_of_steps(batch, slice(None))

    def run_each(
        self, batch: TokenBatch, edits: Sequence[Hooks], first_step: int = 0
    ) -> Iterator[Float[Tensor, "scored vocabulary"]]:
        if first_step == 0 or self.edits.hook is not None:  # those hooks would meet the earlier keys twice
            return super().run_each(batch, edits)
        earlier = self._read_earlier_steps(batch, first_step)
        inputs = self._inputs_of_steps(batch, slice(first_step, None))

        def run_later_steps(hooks: Hooks) -> Tensor | None:
            with hooked(self.stacks, hooks.with_tokens_seen(batch.tokens_seen), earlier):
                return self._logits(inputs, batch.scored[:, first_step:])

        return self._replay_each(run_later_steps, edits)

    def generate(
        self, batch: TokenBatch, limits: Int[Tensor, " batch"] | None, options: SearchOptions, hooks: Hooks
    ) -> list[list[Generated]]:
        """Continue the texts. Those of one length go together, so that no padding shifts their positions."""
        self._require_output_layer()
        rows_of_length = defaultdict(list)
        for row, labels in enumerate(batch.decoder_inputs.labels):
            rows_of_length[len(labels)].append(row)

        results = {}
        with self._lock, quietly():
            for length, rows in rows_of_length.items():
                prompts = batch.decoder_inputs.ids[rows, :length]
                for row, nbest in zip(rows, self._continue(prompts, options, hooks), strict=True):
                    results[row] = [self._to_generated(batch.extra[row], ids) for ids in nbest]
        return [results[row] for row in range(len(results))]

    def _limit(self, prompt_length: int) -> Limit:
        ceiling = position_limit(self._max_tokens - prompt_length + 1, self._max_tokens)
        if new_tokens := self.model.generation_config.max_new_tokens:
            return min(ceiling, configured_limit(new_tokens, "max_new_tokens", new_tokens))
        return min(ceiling, default_limit(_NEW_TOKENS, f"{_NEW_TOKENS} tokens"))

    def _continue(self, prompts: Int[Tensor, "batch step"], options: SearchOptions, hooks: Hooks) -> Any:
        """Return the ids of the new tokens, for each prompt and each of its best continuations."""
        rows, length = prompts.shape
        limit = self._limit(length).tokens
        no_source = prompts[:, :0]
        tokens_seen = TokensSeen(no_source, no_source.bool(), prompts)
        prompts = prompts.to(self.model.device)
        with hooked(self.stacks, self.edits.then(hooks).with_tokens_seen(tokens_seen)):
            inputs = {"input_ids": prompts, "attention_mask": torch.ones_like(prompts)}
            sequences = self._generate_ids(inputs, limit, options)
        return sequences[:, length:].view(rows, options.nbest, -1).tolist()

    def _to_generated(self, prompt: str, new_ids: list[int]) -> Generated:
        first, *later = tokens = self._text_tokens(prompt)
        text_ids = self._until_end(new_ids)
        outputs = [*later, *self._generated_tokens(new_ids[: len(text_ids) + 1])]
        # The new tokens are decoded after the prompt's, since some tokenizers drop a space at the start.
        prompt_ids = [token.id for token in tokens]
        before, whole = self.tokenizer.batch_decode([prompt_ids, prompt_ids + text_ids], skip_special_tokens=True)
        text = prompt + whole[shared_length(before, whole) :]
        truncated = len(text_ids) == len(new_ids)
        return Generated(Target(first, outputs, len(later)), text, truncated, self._limit(len(tokens)).reason)

    def _inputs_of_steps(self, batch: TokenBatch, steps: slice) -> dict[str, Any]:
        ids = batch.decoder_inputs.ids.to(self.model.device)
        positions = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        # The padding comes last, where no token sees it, so it needs no mask.
        inputs = {"input_ids": ids, "position_ids": positions, "attention_mask": torch.ones_like(ids)}
        return {name: tensor[:, steps] for name, tensor in inputs.items()} | {"use_cache": False}

    def _read_earlier_steps(self, batch: TokenBatch, first_step: int) -> EarlierSteps:
        tensors: dict[LayerId, list[Tensor]] = defaultdict(list)

        def keep(point: HookPoint, tensor: Tensor) -> Tensor:
            tensors[point.layer_id].append(tensor)
            return tensor

        with self._lock, hooked(self.stacks, Hooks(keep, names=["keys", "values"])):
            self._logits(self._inputs_of_steps(batch, slice(first_step)), None)
        return {layer_id: (keys, values) for layer_id, (keys, values) in tensors.items()}

    def _without_last(self, tokens: Tokens) -> Tokens:
        return Tokens.of([row[:-1] for row in tokens.rows()], self.padding_id)
