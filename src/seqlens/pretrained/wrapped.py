"""Anyone's PyTorch encoder-decoder, as a predictor."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import final

import torch
from torch import Tensor, nn

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.errors import SeqlensError, Unreadable
from seqlens.core.examples import Example
from seqlens.core.predictor import SearchOptions, Units
from seqlens.core.probe import Place, Probe
from seqlens.core.trace import Token
from seqlens.core.words import words_of_pieces
from seqlens.inference.traceable import Pairs
from seqlens.pretrained.foreign import Foreign, Generated, Target, check_length
from seqlens.pretrained.interception import intercepting

_LENGTH_RATIO, _SPARE_TOKENS = 2, 10


@dataclass(frozen=True)
class Vocabulary:
    """How a module's text becomes ids. `tokens[i]` is the token with the id i."""

    tokens: Sequence[str]
    padding: str = "<pad>"
    start: str = "<s>"
    end: str = "</s>"
    unknown: str | None = None  # without one, an example with an unknown token is left out
    split: Callable[[str], Sequence[str]] = str.split
    join: Callable[[Sequence[str]], str] = " ".join


class _Side:
    def __init__(self, vocabulary: Vocabulary, *needed: str) -> None:
        self.vocabulary = vocabulary
        self.ids = {token: index for index, token in enumerate(vocabulary.tokens)}
        for name in (*needed, *["unknown"] * (vocabulary.unknown is not None)):
            if (token := getattr(vocabulary, name)) not in self.ids:
                raise SeqlensError(f"wrap: the vocabulary has no {name} token {token!r}. Name yours with `{name}=`.")
        self.units: Units = "characters" if list(vocabulary.split("ab")) == ["a", "b"] else "words"

    def marker(self, token: str) -> Token:
        return Token(self.ids[token], token, special=True)

    def encode(self, text: str, side: str) -> list[Token]:
        pieces, unknown = list(self.vocabulary.split(text)), self.vocabulary.unknown
        check_length(len(pieces), MAX_TOKENS, side)
        if unknown is None and (lacking := [piece for piece in pieces if piece not in self.ids]):
            raise Unreadable(f"its {side} has the token {lacking[0]!r}, which is not in the vocabulary")
        ids = [self.ids.get(piece, self.ids.get(unknown or "", 0)) for piece in pieces]
        return [*map(Token, ids, pieces, words_of_pieces(text, pieces)), self.marker(self.vocabulary.end)]


@final
class Wrapped(Foreign):
    """`module(source, decoder_inputs)` gives logits. Both sides end with the end token."""

    def __init__(
        self, module: nn.Module, attention: Mapping[Place, nn.Module], source: Vocabulary, target: Vocabulary
    ) -> None:
        self._module, self._attention = module, attention
        self._source, self._target = _Side(source, "padding", "end"), _Side(target, "start", "end")
        self.source_units, self.target_units = self._source.units, self._target.units
        self.padding = self._source.ids[source.padding]

    def source_tokens(self, source: str) -> list[Token]:
        return self._source.encode(source, "source")

    def target_tokens(self, example: Example) -> Target:
        start = self._target.marker(self._target.vocabulary.start)
        return Target(start, self._target.encode(example.target or "", "target"))

    def run(self, pairs: Pairs, probe: Probe, wanted: Tensor | None) -> Tensor | None:
        logits = self._logits(pairs, pairs.decoder_inputs.ids, probe)
        return None if wanted is None else logits[wanted]

    def generate(
        self, pairs: Pairs, limits: Tensor | None, options: SearchOptions, probe: Probe
    ) -> list[list[Generated]]:
        """The module has no step of its own, so each token takes a whole pass."""
        if options.beam != 1:
            raise SeqlensError("A wrapped module decodes greedily. Leave the beam out.")
        limits = _LENGTH_RATIO * pairs.source.mask.sum(1) + _SPARE_TOKENS if limits is None else limits
        read, end = pairs.decoder_inputs.ids[:, :1], self._target.ids[self._target.vocabulary.end]
        while not ((read[:, 1:] == end).any(1) | (read.shape[1] > limits + 1)).all():
            read = torch.cat([read, self._logits(pairs, read, probe)[:, -1].argmax(-1, keepdim=True).cpu()], dim=1)
        rows = zip(read[:, 1:].tolist(), limits.tolist(), strict=True)
        return [[self._generated(ids[: [*ids, end].index(end)], limit)] for ids, limit in rows]

    def _generated(self, ids: list[int], limit: int) -> Generated:
        vocabulary = self._target.vocabulary
        tokens = [Token(token, vocabulary.tokens[token]) for token in ids[:limit]]
        target = Target(self._target.marker(vocabulary.start), [*tokens, self._target.marker(vocabulary.end)])
        return Generated(target, vocabulary.join([token.label for token in tokens]), len(ids) > limit)

    def _logits(self, pairs: Pairs, inputs: Tensor, probe: Probe) -> Tensor:
        device = next(self._module.parameters(), inputs).device
        with (
            _evaluating(self._module),
            intercepting(self._attention, probe, pairs.reading._replace(decoder_inputs=inputs)),
        ):
            logits = self._module(pairs.source.ids.to(device), inputs.to(device))
        expected = [*inputs.shape, len(self._target.vocabulary.tokens)]
        if not isinstance(logits, Tensor) or list(logits.shape) != expected:
            found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise SeqlensError(
                f"wrap: the module must return logits as [batch, step, token], here {expected}, not {found}."
            )
        return logits


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """The module may be in the middle of its training, and is left as it was found."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode
