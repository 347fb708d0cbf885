"""Which terms move attention off the course that the temporal components set, and at which words."""

import torch

from seqlens.analysis.decomposition.terms import BIAS, TERMS
from seqlens.analysis.dynamics.results import Shift
from seqlens.analysis.dynamics.states import Looking, Text

_WORDS = 12
_FEWEST_STEPS = 10


def shifts(looking: Looking, outputs: Text) -> list[Shift]:
    """For the commonest source words, from the most frequent shift down."""
    if not looking.decomposes:
        return []
    queries, keys, source = looking.queries, looking.keys, looking.keys.text
    examples = queries.text.examples
    course = (queries.temporal @ keys.temporal.T)[queries.text.positions]
    expected = course.masked_fill(torch.arange(course.shape[1]) >= source.lengths[examples, None], -torch.inf).argmax(1)
    steps = (expected != looking.attended).nonzero()[:, 0]
    if len(steps) < _FEWEST_STEPS:
        return []
    to, past = (source.starts[examples[steps]] + position[steps] for position in (looking.attended, expected))
    terms = (queries.parts(steps) @ (keys.parts(to) - keys.parts(past)).mT).flatten(1)
    found = [
        Shift(
            word=source.labels[word],
            way="to" if rows is to else "past",
            per_occurrence=int(here.sum()) / count,
            writing=outputs.labels[int(outputs.ids[steps[here]].mode().values)],
            terms=dict(zip(TERMS[:BIAS], terms[here].mean(0).tolist(), strict=True)),
        )
        for word, count in source.commonest[:_WORDS]
        for rows in (to, past)
        if (here := source.ids[rows] == word).sum() >= _FEWEST_STEPS
    ]
    return sorted(found, key=lambda shift: -shift.per_occurrence)
