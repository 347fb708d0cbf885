"""A user's lexicon: whole inputs with their answers, which are given without asking the model."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import final

from seqlens.core.examples import Candidate, Example, InputKey, Prediction
from seqlens.data.readers import Columns, Data, open_data


@final
class UserLexicon:
    """Looks up inputs."""

    def __init__(self, entries: Iterable[Example]) -> None:
        self._answers: dict[InputKey, Counter[str]] = defaultdict(Counter)
        for entry in entries:
            self._answers[entry.input][entry.target or ""] += 1

    @classmethod
    def read(cls, data: Data, columns: Columns) -> "UserLexicon":
        return cls(open_data(data, remembered=columns))

    def look_up(self, example: Example) -> Prediction | None:
        answers = self._answers.get(example.input)
        if not answers:
            return None
        candidates = [Candidate(text, 0.0, 0.0, [text], [1.0], None, False) for text, _ in answers.most_common()]
        return Prediction(candidates, [example.source], confidence=1.0)
