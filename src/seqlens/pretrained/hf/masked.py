"""The predictor for encoders without a decoder, such as BERT and RoBERTa."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn, final

import torch

from seqlens.core.errors import SeqlensError, Unreadable
from seqlens.core.examples import BeamNode, Candidate, Example, Prediction
from seqlens.core.hooks import NO_HOOKS, Hooks
from seqlens.core.option_names import option
from seqlens.core.predictor import Objective, SearchOptions
from seqlens.core.trace import Tokens
from seqlens.core.words import Token
from seqlens.data.batching import bucket_by_length
from seqlens.inference.continuations import shared_length
from seqlens.inference.traceable import TokenBatch
from seqlens.pretrained.base import FORCED_BATCH_TOKENS
from seqlens.pretrained.hf.one_stack import OneStack

_MASKED_SHARE = 0.15  # of a text's tokens, as in BERT's training


class _Cloze(NamedTuple):
    """A text, and the positions at which the model must predict its tokens."""

    example: int  # its index
    tokens: Sequence[Token]
    masked: Sequence[int] = ()


@final
class MaskedModel(OneStack):
    """A model that predicts the masked tokens of a text.

    It is traced on the text as it is. Its loss is that of 15% of the tokens, which are masked together, and the
    log-probability of a single token is found by masking that one alone (Salazar et al. 2020).
    """

    objective: Objective = "masked"

    def __init__(self, model: Any, tokenizer: Any) -> None:
        stack = model.base_model
        unused_positions = 1 + getattr(stack.embeddings, "padding_idx", -1)  # RoBERTa counts on from its padding
        super().__init__(model, tokenizer, "encoder", stack, model.config.max_position_embeddings - unused_positions)
        if self.predicts_tokens and tokenizer.mask_token_id is None:
            raise SeqlensError("This model predicts masked tokens, but its tokenizer has no mask token.")

    def rejection_reason(self, example: Example) -> str | None:
        try:
            self._text_tokens(example.source)
        except Unreadable as reason:
            return str(reason)
        return None

    def model_inputs(self, batch: TokenBatch, hooks: Hooks) -> dict[str, Any]:
        device = self.model.device
        return {"input_ids": batch.source.ids.to(device), "attention_mask": batch.source.mask.to(device, torch.long)}

    def batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        for batch in self._cloze_batches([_Cloze(*text) for text in self._readable(examples).items()]):
            yield replace(batch, scored=batch.outputs.ordinary)

    def scoring_batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        clozes = []
        for index, tokens in self._readable(examples).items():
            positions = _ordinary_positions(tokens)
            count = min(len(positions), max(1, round(_MASKED_SHARE * len(positions))))
            chance = random.Random(examples[index].source.encode("utf-8", "replace"))  # the same in any batch
            clozes.append(_Cloze(index, tokens, chance.sample(positions, count)))
        return self._cloze_batches(clozes)

    def answer_batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        """Yield batches in which each target stands in the place of its source's mask token."""
        texts = self._readable(examples)
        return self._cloze_batches([self._answered(index, examples[index], texts[index]) for index in texts])

    @torch.no_grad()
    def token_log_probs(self, examples: Sequence[Example]) -> list[list[float] | None]:
        self._require_output_layer()
        texts = self._readable(examples)
        clozes = []
        for index, tokens in texts.items():
            clozes += [_Cloze(index, tokens, [position]) for position in _ordinary_positions(tokens)]
        found: dict[int, dict[int, float]] = {index: {} for index in texts}
        for batch in self._cloze_batches(clozes):
            log_probs = self.score_batch(batch, NO_HOOKS).log_probs
            for row, position in batch.scored.nonzero().tolist():
                found[batch.indices[row]][position] = float(log_probs[row, position])
        in_order = {index: [values[position] for position in sorted(values)] for index, values in found.items()}
        return [in_order.get(index) for index in range(len(examples))]

    @torch.no_grad()
    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        """Put the likeliest token in the place of each mask token. A text without any stays as it is."""
        self._require_output_layer()
        if options.nbest > 1:
            raise SeqlensError(f"This model gives one output for each input. Leave {option('nbest')} out.")
        clozes = [
            _Cloze(index, tokens, self._mask_positions(tokens)) for index, tokens in self._readable(examples).items()
        ]
        predictions = {}
        for batch in self._cloze_batches(clozes):
            best = self.step_log_probs(batch).cpu().max(1)
            counts = batch.scored.sum(1).tolist()
            rows = zip(
                batch.indices, batch.source.labels, best.indices.split(counts), best.values.split(counts), strict=True
            )
            for index, labels, ids, log_probs in rows:
                candidate = self._filled(examples[index], ids.tolist(), log_probs)
                predictions[index] = Prediction([candidate], labels, self.unknown(examples[index]))
        for index, example in enumerate(examples):
            if index not in predictions:
                predictions[index] = Prediction([], problem=self.rejection_reason(example))
        return [predictions[index] for index in range(len(examples))]

    def search_tree(self, example: Example, options: SearchOptions) -> list[BeamNode]:
        """Return no hypotheses, since all masks are filled in one step."""
        return []

    def _writes_nothing(self, *arguments: Any, **options: Any) -> NoReturn:
        raise SeqlensError("This model has no decoder, so it has no targets to read or to write.")

    source_tokens = target_tokens = generate = follow = _writes_nothing

    def _filled(self, example: Example, ids: list[int], log_probs: torch.Tensor) -> Candidate:
        text = example.source
        with self._lock:
            for token_id in ids:
                word = self.tokenizer.decode([token_id]).strip().removeprefix("##")
                text = text.replace(self.tokenizer.mask_token, word, 1)
        labels = [self.token_label(token_id, example) for token_id in ids]
        log_prob = float(log_probs.sum())
        return Candidate(text, log_prob, log_prob, labels, log_probs.exp().tolist(), None, truncated=False)

    def _answered(self, index: int, example: Example, tokens: Sequence[Token]) -> _Cloze:
        mask_token = self.tokenizer.mask_token
        positions = self._mask_positions(tokens)
        if len(positions) != 1:
            raise SeqlensError(f"Input {example.line} must hold {mask_token} once, where its answer goes.")
        answer = (example.target or "").strip()
        filled = self._text_tokens(example.source.replace(mask_token, answer))
        (position,) = positions
        shared = shared_length([token.id for token in tokens], [token.id for token in filled])
        if len(filled) != len(tokens) or shared != position or filled[position].id == self._unknown_id:
            raise SeqlensError(f"The answer {answer!r} of input {example.line} is not one token of this model.")
        return _Cloze(index, filled, positions)

    def _mask_positions(self, tokens: Sequence[Token]) -> list[int]:
        return [position for position, token in enumerate(tokens) if token.id == self.tokenizer.mask_token_id]

    def _readable(self, examples: Sequence[Example]) -> Mapping[int, list[Token]]:
        """Return the tokens of each example that the model can read, by its index."""
        readable = [index for index, example in enumerate(examples) if self.rejection_reason(example) is None]
        return {index: self._text_tokens(examples[index].source) for index in readable}

    def _cloze_batches(self, clozes: Sequence[_Cloze]) -> Iterator[TokenBatch]:
        texts = [cloze.tokens for cloze in clozes]
        for bucket in bucket_by_length(texts, texts, FORCED_BATCH_TOKENS, None):
            outputs = Tokens.of([texts[position] for position in bucket], self.padding_id)
            is_masked = torch.zeros_like(outputs.mask)
            for row, position in enumerate(bucket):
                is_masked[row, list(clozes[position].masked)] = True
            source = outputs
            if is_masked.any():
                source = replace(outputs, ids=outputs.ids.masked_fill(is_masked, self.tokenizer.mask_token_id))
            indices = [clozes[position].example for position in bucket]
            yield TokenBatch(indices, source, Tokens.of([[]] * len(bucket)), outputs, is_masked)


def _ordinary_positions(tokens: Sequence[Token]) -> list[int]:
    return [position for position, token in enumerate(tokens) if not token.special]
