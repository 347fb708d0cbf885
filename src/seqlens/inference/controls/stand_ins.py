"""Carrying text through a model that cannot write it: the model reads a stand-in, and the text takes its place after.

No stand-in suits every model and sentence, so several are tried, and the best output that has them is taken.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from seqlens.core.examples import Example, Prediction
from seqlens.inference.controls.edits import Edit, Rewrite
from seqlens.inference.controls.tasks import Task, Term, ask, together
from seqlens.inference.controls.words import Place, is_unspaced, occurrences, words_and_marks

_NUMBERS = ("3", "4", "5", "25", "12", "2", "6", "8", "10", "20", "30", "7", "9")
# Some are numbers, since a small model may copy no name at all.
_NAMES = ("Paul", "25", "12", "David", "John", "Tom", "Anna", "Martin", "Robert", "Peter", "Sarah", "Daniel")
_TRIALS = 5
_FORCED_TRIALS = 2  # each takes as long as twenty plain searches
_MIN_CONTRASTS = 3  # outputs that differ in one word alone; two might do so by chance

Search = Callable[[Example, Sequence[Term]], Task[Prediction]]


class Slot(NamedTuple):
    """A place in a source, with the text that must stand for it in the output."""

    place: Place
    text: str
    is_number: bool = False


class Trial(NamedTuple):
    """A source with a stand-in for each slot, and the model's answer to it."""

    stand_ins: tuple[str, ...]  # as the output should have them
    rewrite: Rewrite
    prediction: Prediction


@dataclass(frozen=True)
class StandIns:
    """The trials for one input.

    Attributes:
        example: The input, without the prefix.
        prediction: The model's plain answer to it.
        prefix: What the model reads before each source.
        names: Names that this model is likely to copy.
        can_force: Whether the model's search can be made to write terms.
        search: What searches for a rewritten source.
        is_strict: Whether only a name may stand in for a name.
    """

    example: Example
    prediction: Prediction
    prefix: str
    names: Sequence[str]
    can_force: bool
    search: Search = ask
    is_strict: bool = False

    def carry(
        self, slots: Sequence[Slot], is_good: Callable[[str], bool], kept: Sequence[Term] = ()
    ) -> Task[Prediction | None]:
        """Return a prediction whose outputs have the text of each slot, or None if no trial gives one.

        Args:
            slots: What is to be carried.
            is_good: Whether an output has all that it should, once the stand-ins are replaced.
            kept: The terms beside the slots that `is_good` looks for.
        """
        choices = self.choices(slots)[:_TRIALS]
        trials = yield from self.try_each(slots, choices)
        good = _good([*trials, *_by_contrast(trials, slots)], slots, is_good)
        # A stand-in may bring words of its own along, such as a surname. The other outputs do not have those.
        others = [self.prediction.text, *(trial.prediction.text for trial in trials)]
        given = " ".join([self.example.source, self.prediction.text, *(slot.text for slot in slots)])
        if all(_count_invented_names(found.text, given, others) for found in good) and self.can_force:
            # The stand-ins that the model likes best disturb the rest of its output least.
            liked = sorted(trials, key=lambda trial: -_score(trial.prediction))[:_FORCED_TRIALS]
            forced = yield from together([self._trial(slots, trial.stand_ins, kept) for trial in liked])
            good += _good(forced, slots, is_good)
        # Of those that have one output, the first counts. Rounding would otherwise choose, and differently in a batch.
        distinct = {found.text: found for found in reversed(good)}

        def merit(found: Prediction) -> tuple[int, float]:
            return -_count_invented_names(found.text, given, others), _likeness(found.text, others) + _sureness(found)

        return max(reversed(distinct.values()), key=merit, default=None)

    def carry_as_typed(self, slots: Sequence[Slot], is_good: Callable[[str], bool]) -> Task[Prediction | None]:
        """Do the same with each slot's text as its own stand-in."""
        trial = yield from self._trial(slots, tuple(slot.text for slot in slots))
        return next(iter(_good([trial], slots, is_good)), None)

    def choices(self, slots: Sequence[Slot]) -> list[tuple[str, ...]]:
        """Return ways of giving each slot a stand-in of its own, none of which the input or its output has already."""
        taken = f"{self.prefix} {self.example.source} {self.prediction.text}"
        spare = [str(number) for number in range(40, 40 + len(slots) + _TRIALS)]
        numbers, names = (
            [word for word in dict.fromkeys([*listed, *spare]) if not any(occurrences(word, taken, ignore_case=True))]
            for listed in (_NUMBERS, [*self.names, *_NAMES])
        )
        if self.is_strict:
            names = [name for name in names if not name.isdecimal()]
        choices = []
        for shift in range(_TRIALS):
            chosen: list[str] = []
            for slot in slots:
                listed = numbers if slot.is_number else names
                chosen += [word for word in [*listed[shift:], *listed] if word not in chosen][:1]
            if len(chosen) == len(slots):
                choices.append(tuple(chosen))
        return choices

    def try_each(self, slots: Sequence[Slot], choices: Sequence[tuple[str, ...]]) -> Task[list[Trial]]:
        return together([self._trial(slots, stand_ins) for stand_ins in choices])

    def _trial(
        self, slots: Sequence[Slot], stand_ins: tuple[str, ...], forced: Sequence[Term] | None = None
    ) -> Task[Trial]:
        source = self.example.source
        edits = [_standing_in(word, source, slot.place) for slot, word in zip(slots, stand_ins, strict=True)]
        rewrite = Rewrite(self.example, self.prediction, self.prefix, edits)
        terms = []
        if forced is not None:
            terms = [Term((word,), next(occurrences(word, rewrite.example.source), None)) for word in stand_ins]
            terms += forced
        return Trial(stand_ins, rewrite, (yield from self.search(rewrite.example, terms)))


def _score(prediction: Prediction) -> float:
    if not prediction.candidates:
        return -math.inf
    return prediction.candidates[0].score


def _sureness(prediction: Prediction) -> float:
    """Return the typical probability of a token of the best output."""
    best = prediction.candidates[0]
    if not best.confidences:  # CTranslate2 gives none
        return 0.0
    searched = sum(probability < 1 for probability in best.confidences)  # the others were put in
    return math.exp(best.log_prob / (searched + 1))


def _count_invented_names(text: str, given: str, others: Sequence[str]) -> int:
    """Count the capitalised words inside a text that were not given, and that at most one of some others has."""
    names = [word for place in words_and_marks(text)[1:] if (word := place.of(text)).istitle() and word not in given]
    return sum(sum(name in other for other in others) <= 1 for name in names)


def _likeness(text: str, others: Sequence[str]) -> float:
    """Return the share of their words that a text has in common with others, on average."""
    own, *rest = (Counter(word.of(each) for word in words_and_marks(each)) for each in (text, *others))
    return fmean(2 * (own & other).total() / (own.total() + other.total()) for other in rest)


def _good(trials: Sequence[Trial], slots: Sequence[Slot], is_good: Callable[[str], bool]) -> list[Prediction]:
    """Put the slots' texts into each trial's outputs, and return the predictions whose best output is then good."""
    good = []
    for stand_ins, rewrite, found in trials:
        outputs = [(each, _replacements(each.text, stand_ins, slots)) for each in found.candidates]
        if not outputs or outputs[0][1] is None:
            continue
        restored = rewrite.restored(found, [(each, edits) for each, edits in outputs if edits is not None])
        if is_good(restored.text):
            good.append(replace(restored, candidates=[each for each in restored.candidates if is_good(each.text)]))
    return good


def _standing_in(word: str, source: str, place: Place) -> Edit:
    """Return the edit that puts a stand-in in, with spaces where it would run into a neighbour, as in `{count}km`."""
    before = source[max(0, place.start - 1) : place.start]
    after = source[place.end : place.end + 1]
    if not word and after == " ":
        return Edit(Place(place.start, place.end + 1), "")
    if before.isalnum() and not is_unspaced(before):
        word = f" {word}"
    if after.isalnum() and not is_unspaced(after):
        word = f"{word} "
    return Edit(place, word)


def _replacements(output: str, stand_ins: Sequence[str], slots: Sequence[Slot]) -> list[Edit] | None:
    """Return the edits that put each slot's text in, or None unless the output has each stand-in exactly once."""
    edits: list[Edit] = []
    for stand_in, slot in zip(stand_ins, slots, strict=True):
        places = list(occurrences(stand_in, output, ignore_case=True))
        if len(places) != 1 or any(places[0].overlaps(edit.place) for edit in edits):
            return None
        edits.append(Edit(places[0], slot.text, slot.place.start))
    return edits


def _by_contrast(trials: Sequence[Trial], slots: Sequence[Slot]) -> Iterator[Trial]:
    """Yield the trials in which a stand-in was translated, as 3 into `trois`, with that word as their stand-in.

    The word is known by being all that differs between the outputs for several stand-ins.
    """
    if len(slots) > 1:
        return
    frames: dict[tuple[str, str], dict[str, Trial]] = defaultdict(dict)
    for trial in trials:
        output = trial.prediction.text
        for place in words_and_marks(output):
            if place.of(output).isalnum():
                frames[output[: place.start], output[place.end :]][place.of(output)] = trial
    for by_word in frames.values():
        if len(by_word) >= _MIN_CONTRASTS:
            yield from (trial._replace(stand_ins=(word,)) for word, trial in by_word.items())
