"""Map the tokens of one side to ids and back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any

from seqlens.core.constants import SPECIAL_LABELS, UNKNOWN
from seqlens.data.tokens.segmenters import Segmenter

if TYPE_CHECKING:
    from seqlens.data.tokens.kinds import SegmenterConfig


class Tokenizer:
    """The segmenter and the vocabulary of one side. The special tokens take the first ids.

    Args:
        config: The settings that the segmenter was built from.
        segmenter: What cuts text into tokens.
        tokens: The vocabulary without the special tokens, in the order of its ids.
        complete: Whether the vocabulary holds every token of the training data.
        foreign: The tokens of a joint vocabulary that only the other side had, and that are unknown on this one.

    Attributes:
        vocabulary: The tokens as they were given.
        tokens: Every token by its id, the special ones included.
    """

    def __init__(
        self,
        config: "SegmenterConfig",
        segmenter: Segmenter,
        tokens: Sequence[str],
        complete: bool,
        foreign: Sequence[str] = (),
    ) -> None:
        self.config = config
        self.segmenter = segmenter
        self.complete = complete
        self.vocabulary = list(tokens)
        self.tokens = [*SPECIAL_LABELS, *tokens]
        self._ids = {token: index for index, token in enumerate(tokens, len(SPECIAL_LABELS))}
        self._ids.update(segmenter.reserved)
        self._foreign = list(foreign)
        for token in foreign:
            del self._ids[token]

    @classmethod
    def from_counts(
        cls, config: "SegmenterConfig", segmenter: Segmenter, counts: Counter[str], base: "Tokenizer | None" = None
    ) -> "Tokenizer":
        """Build the vocabulary from the counts of the training tokens: the commonest first, within the limits.

        The tokens of `base` come before all others, and so keep their ids.
        """
        first = base.vocabulary if base else []
        counts.update(dict.fromkeys(segmenter.inventory(), 0))
        tokens = sorted(counts.keys() - {*segmenter.reserved, *first}, key=lambda token: (-counts[token], token))
        # A count of 0 marks a token of the inventory, which `min_count` does not apply to.
        frequent = [token for token in tokens if counts[token] >= config.min_count or counts[token] == 0]
        kept = [*first, *frequent][: config.max_vocabulary]
        left_out = set(tokens).difference(kept)
        complete = not any(counts[token] for token in left_out)
        return cls(config, segmenter, kept, complete and (base is None or base.complete))

    def segmenter_for(self, texts: Sequence[str]) -> Segmenter:
        """Return the segmenter for fine-tuning on these texts, which is this one's unless they have more to teach."""
        learned = self.config.learn_more(self.segmenter.learned, texts)
        if learned == self.segmenter.learned:
            return self.segmenter
        return self.config.build(learned)

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def known(self) -> list[str]:
        """The tokens that this side reads, the commonest first."""
        return list(self._ids)

    def ids(self, tokens: Iterable[str]) -> list[int]:
        """Return the id of each token, which is `UNKNOWN` for one outside the vocabulary."""
        return list(map(self._ids.get, tokens, repeat(UNKNOWN)))

    def encode(self, text: str) -> list[int]:
        """Return the ids of a text's tokens, without a start or end token."""
        return self.ids(self.segmenter.split(text))

    def decode(self, ids: Iterable[int]) -> str:
        """Return the text that these ids spell."""
        return self.segmenter.join([self.tokens[index] for index in ids])

    def labels(self, text: str) -> list[str]:
        """Return a text's tokens as a person should see them. Unknown ones keep their spelling."""
        return list(map(self.segmenter.label, self.segmenter.split(text)))

    @cached_property
    def token_labels(self) -> list[str]:
        """Every token by its id, as a person should see it."""
        return list(map(self.segmenter.label, self.tokens))

    def as_json(self) -> dict[str, Any]:
        saved = {"tokens": self.vocabulary, "complete": self.complete, "learned": self.segmenter.learned}
        if self._foreign:
            saved["foreign"] = self._foreign
        return saved

    @classmethod
    def from_json(cls, config: "SegmenterConfig", saved: dict[str, Any]) -> "Tokenizer":
        return cls(config, config.build(saved["learned"]), saved["tokens"], saved["complete"], saved.get("foreign", ()))
