"""Extended SCAN (Aitken et al. 2021, section A.3): commands of SCAN (Lake and Baroni 2018), strung together."""

import random
from functools import cache
from itertools import product
from typing import NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from seqlens.core.errors import suggest
from seqlens.data.tasks.base import LONGEST, Pair, Task

_ACTIONS = {"walk": ["WALK"], "look": ["LOOK"], "run": ["RUN"], "jump": ["JUMP"], "turn": []}
_TURNS = {"left": "LTURN", "right": "RTURN"}
_REPEATS = {"twice": 2, "thrice": 3}
WORDS = (*_ACTIONS, *_TURNS, "opposite", "around", *_REPEATS, "and", "after")
_STOP = "."


class _Phrase(NamedTuple):
    words: list[str]
    actions: list[str]


def _commands(composed: bool) -> list[_Phrase]:
    """SCAN's grammar, but for `and` and `after`."""
    plain = [_Phrase([verb], actions) for verb, actions in _ACTIONS.items() if actions]
    turning = []
    for (verb, actions), (side, turn) in product(_ACTIONS.items(), _TURNS.items()):
        turning += [
            _Phrase([verb, side], [turn, *actions]),
            _Phrase([verb, "opposite", side], [turn, turn, *actions]),
            _Phrase([verb, "around", side], [turn, *actions] * 4),
        ]
    repeatable = product(plain + turning * composed, _REPEATS.items())
    return plain + turning + [_Phrase([*each.words, word], each.actions * times) for each, (word, times) in repeatable]


@cache
def _subphrases(words: tuple[str, ...], composed: bool, longest: int) -> list[tuple[str, str, int]]:
    """Each with its stop, and the length of its target."""
    commands = [command for command in _commands(composed) if set(command.words) <= set(words)]
    phrases = list(commands)
    for link, first, second in product(sorted({"and", "after"} & set(words)), commands, commands):
        actions = first.actions + second.actions if link == "and" else second.actions + first.actions
        phrases.append(_Phrase([*first.words, link, *second.words], actions))
    return [
        (" ".join([*said, _STOP]), " ".join([*actions, _STOP]), len(actions) + 1)
        for said, actions in phrases
        if len(actions) < longest
    ]


class ExtendedScan(Task):
    """Commands to actions: "run twice . jump left ." gives "RUN RUN . LTURN JUMP ."."""

    kind: str = "escan"
    words: tuple[str, ...] = ("run", "walk", "jump", "and", "left", "twice")
    composed: bool = False
    """Let a turn be repeated, as in "jump left twice"."""
    shortest: int = Field(10, ge=1, le=LONGEST)
    longest: int = Field(14, ge=1, le=LONGEST)

    @field_validator("words", mode="before")
    @classmethod
    def _split(cls, words: object) -> object:
        return words.replace(",", " ").split() if isinstance(words, str) else words

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        for word in self.words:
            if word not in WORDS:
                raise ValueError(f"SCAN has no word {word!r}. {suggest(word, WORDS)}")
        steps, reached = {length for *_, length in self._subphrases}, {0}
        for length in range(self.shortest):
            reached |= {length + step for step in steps if length in reached}
        if not any(self.shortest <= length <= self.longest for length in reached):
            raise ValueError(
                f"these words make no target of {self.shortest} to {self.longest} words, stops included. "
                "Add a verb such as run, or widen the range."
            )
        return self

    @property
    def _subphrases(self) -> list[tuple[str, str, int]]:
        return _subphrases(self.words, self.composed, self.longest)

    def pieces(self) -> list[Pair]:
        return [(source, target) for source, target, _ in self._subphrases]

    def _draw(self, chance: random.Random) -> Pair:
        subphrases = self._subphrases
        while True:
            drawn, length = [], 0
            while length < self.shortest:
                drawn.append(chance.choice(subphrases))
                length += drawn[-1][2]
            if length <= self.longest:
                return " ".join([each[0] for each in drawn]), " ".join([each[1] for each in drawn])
