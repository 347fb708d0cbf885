"""The settings of the kinds of tokens for text, and how each learns from the training data."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from pydantic import PositiveInt

from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import reading_option
from seqlens.core.predictor import Units
from seqlens.core.registry import Part
from seqlens.data.tokens.bpe import Subwords, learn_subwords
from seqlens.data.tokens.segmenters import Segmenter
from seqlens.data.tokens.spaced import split_at_spaces
from seqlens.data.tokens.stored import text_segmenter

_MANY_LABELS = 20
_MIN_SUBWORDS_PER_CHARACTER = 4  # with fewer, the old subwords and the new letters cut a word as well


class SegmenterConfig(Part, ABC):
    """The settings of one kind of tokens. Training calls `check`, `learn` and `build`. Loading calls only `build`."""

    units: ClassVar[Units]  # what the tokens count as, for choosing metrics and wording
    sides: ClassVar[tuple[str, ...]] = ("source", "target")  # where this kind may be used
    max_vocabulary: PositiveInt = 50_000
    """Only this many of the commonest tokens are kept. The rest are unknown."""
    min_count: PositiveInt = 1
    """A token that training shows less often than this is unknown."""

    def check(self, sets: Mapping[str, Iterable[Example]], learned: str = "") -> None:
        """Raise an error, or warn, about data that these tokens cannot be made from.

        Args:
            sets: The examples of each data set, by its name. The first is the one to train on.
            learned: What `learn` returned, if the tokens come from another model. Otherwise it is empty.
        """

    def learn(self, texts: Sequence[str]) -> str:
        """Learn from a sample of the training texts, and return the result as a string, which is saved in JSON."""
        return ""

    def learn_more(self, learned: str, texts: Sequence[str]) -> str:
        """Add to what `learn` returned, for fine-tuning. Text that was known before must be cut as it was."""
        return learned

    @abstractmethod
    def build(self, learned: str) -> Segmenter:
        """Return the segmenter, given what `learn` returned."""

    def describe(self) -> str:
        """Return a few words that name these tokens to the user."""
        return self.kind


class TextConfig(SegmenterConfig):
    """A kind of tokens that `text_segmenter` builds, and that an exported model can therefore have."""

    def build(self, learned: str) -> Segmenter:
        return text_segmenter(self.model_dump(), learned)


class CharactersConfig(TextConfig):
    """Each character is a token, spaces included."""

    kind: str = "characters"
    units: ClassVar[Units] = "characters"
    decompose: bool = False
    """Take accents off their letters and Hangul syllables apart (NFD). Outputs are put together again."""

    def describe(self) -> str:
        if self.decompose:
            return "decomposed characters"
        return "characters"


class LabelsConfig(TextConfig):
    """The whole target is one token, whatever it holds."""

    kind: str = "labels"
    units: ClassVar[Units] = "labels"
    sides: ClassVar[tuple[str, ...]] = ("target",)

    def check(self, sets: Mapping[str, Iterable[Example]], learned: str = "") -> None:
        """Warn if most training examples have a label of their own, since the column is then likely the wrong one."""
        name, examples = next(iter(sets.items()))
        counts = Counter(example.target for example in examples)
        if len(counts) > max(_MANY_LABELS, counts.total() / 2):
            log.warning(
                f"{name} has {len(counts):,} distinct labels in {counts.total():,} examples. "
                f"If its labels are in another column, choose that with {reading_option('target')}."
            )


class SpacedConfig(TextConfig):
    """The settings that the kinds of tokens that are cut at spaces have in common."""

    keep_spaces: bool = False
    """Keep runs of spaces, such as indentation, which are otherwise read as one."""
    split_digits: bool = False
    """Make each digit a token of its own."""

    def describe(self) -> str:
        if self.split_digits:
            return f"{self.token_name} and digits"
        return self.token_name

    @property
    def token_name(self) -> str:
        """What the user is told that the tokens are, apart from any digits."""
        return self.kind


class SymbolsConfig(SpacedConfig):
    """A token is whatever stands between spaces: phones, actions, or text that is tokenised already."""

    kind: str = "symbols"
    units: ClassVar[Units] = "symbols"


class WordsConfig(SpacedConfig):
    """Each word and each punctuation mark is a token."""

    kind: str = "words"
    units: ClassVar[Units] = "words"
    lowercase: bool = False
    """Put the text in lower case. For a target, `evaluate` then compares with the references in lower case too."""


class BPEConfig(SpacedConfig):
    """The tokens are subwords, learned from the training text by byte-pair encoding."""

    kind: str = "bpe"
    units: ClassVar[Units] = "words"
    size: PositiveInt = 4000
    """The number of subwords to learn. There are more if the text has more characters, and fewer if it is too short."""

    def learn(self, texts: Sequence[str]) -> str:
        return learn_subwords(texts, self.size, self.split_digits)

    def learn_more(self, learned: str, texts: Sequence[str]) -> str:
        """Add subwords for the words with new characters, as many as their share of the text calls for."""
        segmenter = Subwords(learned, self.keep_spaces, self.split_digits)
        words = [word for text in texts for word in split_at_spaces(text)]
        new_words = [word for word in words if not segmenter.has_subwords_for(word)]
        new_text = "".join(new_words)
        size = self.size * len(new_text) // max(1, sum(map(len, words)))
        if size <= _MIN_SUBWORDS_PER_CHARACTER * len(set(new_text)):
            return learned
        return f"{learned}\n{learn_subwords(new_words, size, self.split_digits)}"

    @property
    def token_name(self) -> str:
        return "BPE subwords"
