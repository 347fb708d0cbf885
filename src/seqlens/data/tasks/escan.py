"""Extended SCAN (Aitken et al. 2021, section A.3): commands of SCAN (Lake and Baroni 2018), strung together."""

import random
from functools import cache
from itertools import product
from typing import NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from seqlens.core.errors import suggest
from seqlens.data.tasks.base import LONGEST, GeneratedTask, Pair

_ACTIONS = {"walk": ["WALK"], "look": ["LOOK"], "run": ["RUN"], "jump": ["JUMP"], "turn": []}
_TURNS = {"left": "LTURN", "right": "RTURN"}
_REPEATS = {"twice": 2, "thrice": 3}
WORDS = (*_ACTIONS, *_TURNS, "opposite", "around", *_REPEATS, "and", "after")
_STOP = "."


class _Command(NamedTuple):
    words: list[str]
    actions: list[str]


class _Sentence(NamedTuple):
    """A command and its actions as text, each ending in a stop. A pair is several of these in a row."""

    source: str
    target: str
    length: int  # of the target, in words


def _simple_commands(composed: bool) -> list[_Command]:
    """Return every command of SCAN's grammar that has no `and` or `after`. With `composed`, turns may be repeated."""
    plain = [_Command([verb], actions) for verb, actions in _ACTIONS.items() if actions]
    turning = []
    for (verb, actions), (side, turn) in product(_ACTIONS.items(), _TURNS.items()):
        turning += [
            _Command([verb, side], [turn, *actions]),
            _Command([verb, "opposite", side], [turn, turn, *actions]),
            _Command([verb, "around", side], [turn, *actions] * 4),
        ]
    repeatable = plain + turning if composed else plain
    repeated = []
    for command, (word, times) in product(repeatable, _REPEATS.items()):
        repeated.append(_Command([*command.words, word], command.actions * times))
    return plain + turning + repeated


@cache
def _all_sentences(words: tuple[str, ...], composed: bool, longest: int) -> list[_Sentence]:
    """Return every sentence that these words can make, and whose target has at most `longest` words."""
    simple = [command for command in _simple_commands(composed) if set(command.words) <= set(words)]
    commands = list(simple)
    conjunctions = sorted({"and", "after"} & set(words))
    for conjunction, first, second in product(conjunctions, simple, simple):
        actions = first.actions + second.actions
        if conjunction == "after":
            actions = second.actions + first.actions
        commands.append(_Command([*first.words, conjunction, *second.words], actions))

    sentences = []
    for command in commands:
        source = [*command.words, _STOP]
        target = [*command.actions, _STOP]
        if len(target) <= longest:
            sentences.append(_Sentence(" ".join(source), " ".join(target), len(target)))
    return sentences


class ExtendedScan(GeneratedTask):
    """Commands to actions: "run twice . jump left ." gives "RUN RUN . LTURN JUMP ."."""

    kind: str = "escan"
    words: tuple[str, ...] = ("run", "walk", "jump", "and", "left", "twice")
    composed: bool = False
    """Let a turn be repeated, as in "jump left twice"."""
    shortest: int = Field(10, ge=1, le=LONGEST)
    longest: int = Field(14, ge=1, le=LONGEST)

    @field_validator("words", mode="before")
    @classmethod
    def _split_words(cls, words: object) -> object:
        if isinstance(words, str):
            return words.replace(",", " ").split()
        return words

    @model_validator(mode="after")
    def _check_drawable(self) -> Self:
        for word in self.words:
            if word not in WORDS:
                raise ValueError(f"SCAN has no word {word!r}. {suggest(word, WORDS)}")
        # Sentences are added until the target is long enough. If that always overshoots, `_draw` would never end.
        sentence_lengths = {sentence.length for sentence in self._sentences}
        reachable = {0}
        for length in range(self.shortest):
            if length in reachable:
                reachable.update(length + added for added in sentence_lengths)
        if not any(self.shortest <= length <= self.longest for length in reachable):
            raise ValueError(
                f"these words make no target of {self.shortest} to {self.longest} words, stops included. "
                "Add a verb such as run, or widen the range."
            )
        return self

    @property
    def _sentences(self) -> list[_Sentence]:
        return _all_sentences(self.words, self.composed, self.longest)

    def pieces(self) -> list[Pair]:
        return [(sentence.source, sentence.target) for sentence in self._sentences]

    def _draw(self, rng: random.Random) -> Pair:
        sentences = self._sentences
        while True:
            drawn = []
            length = 0
            while length < self.shortest:
                sentence = rng.choice(sentences)
                drawn.append(sentence)
                length += sentence.length
            if length <= self.longest:
                source = " ".join([sentence.source for sentence in drawn])
                target = " ".join([sentence.target for sentence in drawn])
                return source, target
