"""What a model knows by heart, beside its weights."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from seqlens.core.examples import Candidate, Example, InputKey, Prediction
from seqlens.inference.wordlist import Wordlist


@dataclass(frozen=True)
class Lexicon:
    """The texts that a search consults.

    Attributes:
        answers: The output for each input that is remembered.
        wordlist: The words that the outputs for other inputs should consist of.
    """

    answers: Mapping[InputKey, str] = field(default_factory=dict)
    wordlist: Wordlist | None = None

    def __bool__(self) -> bool:
        return bool(self.answers) or self.wordlist is not None


def commonest_targets(examples: Iterable[Example]) -> dict[InputKey, str]:
    """Return the target that each input has most often. Of equally common ones, that is the first."""
    counts: dict[InputKey, Counter[str]] = defaultdict(Counter)
    for example in examples:
        counts[example.input][example.target or ""] += 1
    return {key: targets.most_common(1)[0][0] for key, targets in counts.items()}


def with_answer_first(prediction: Prediction, answer: Candidate) -> Prediction:
    others = [candidate for candidate in prediction.candidates if candidate.text != answer.text]
    return replace(prediction, candidates=[answer, *others])
