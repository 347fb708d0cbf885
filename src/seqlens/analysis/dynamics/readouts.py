"""Input components against the readouts: the dictionary that a model has learned."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from seqlens.analysis.dynamics.results import Clouds, Cluster, Entry, TwoReadouts
from seqlens.analysis.dynamics.states import TINY, Observation, States, degrees
from seqlens.analysis.geometry import principal_plane
from seqlens.core.trace import Readouts

_WORDS = 500
_WORDS_DRAWN, _POINTS_A_WORD = 8, 60
_COMPARED = 100  # outputs; the vocabulary starts with the commonest
_STEPS_AT_ONCE = 500


def implied_dictionary(values: States, readouts: Readouts) -> list[Entry]:
    """For the commonest source tokens: what attending to each would output, whatever its position and context."""
    if readouts.of_context is None or not (words := values.text.commonest[:_WORDS]):
        return []
    components, vectors = values.input_components([word for word, _ in words]), _centred(readouts.of_context)
    logits = components @ vectors.T
    nearest = (logits / vectors.norm(dim=1).clamp(min=TINY)).argmax(1)
    rows = zip(words, logits.argmax(1), nearest, degrees(components, vectors[nearest]).tolist(), strict=True)
    return [
        Entry(
            word=values.text.labels[word],
            count=count,
            translation=readouts.labels[top],
            nearest=readouts.labels[near],
            degrees=angle,
        )
        for (word, count), top, near, angle in rows
    ]


def distinctive_partners(pairs: Iterable[tuple[str, str]], count: int) -> dict[str, str]:
    """For the commonest source words, the target word with which each has the highest Dice coefficient over pairs.

    The texts are split at spaces, and a word has a letter or a digit in it.
    """
    sides = [(_words(source), set(_words(target))) for source, target in pairs]
    commonest = dict(Counter(word for source, _ in sides for word in source).most_common(count))
    with_source, with_target = Counter[str](), Counter[str]()
    together: dict[str, Counter[str]] = defaultdict(Counter)
    for source, target in sides:
        with_target.update(target)
        for word in commonest.keys() & source:
            with_source[word] += 1
            together[word].update(target)
    return {
        word: max(sorted(met), key=lambda other: met[other] / (with_source[word] + with_target[other]))
        for word in commonest
        if (met := together[word])
    }


def clouds(
    seen: Observation, readouts: Readouts, dictionary: Sequence[Entry], from_side: bool = False
) -> Clouds | None:
    """Without attention, the encoder's states are drawn against the readouts of the decoder's.

    `from_side` turns the plane, so that its second axis is the way in which the state's readouts leave it.
    """
    values = seen.encoder if seen.looking is None else seen.looking.values
    main = readouts.of_state if seen.looking is None else readouts.of_context
    words = [word for word, _ in values.text.commonest[:_WORDS_DRAWN]]
    if main is None or main.shape[1] != values.width or len(words) < 2:
        return None
    words.sort(key=values.text.labels.__getitem__)
    plane = principal_plane(values.input_components(words)).axes
    one_space = seen.decoder.width == values.width and values.vectors.equal(seen.encoder.vectors)
    of_state = readouts.of_state if seen.looking and one_space else None
    if from_side:
        if of_state is None:
            return None
        mean = _centred(of_state)[readouts.ordinary].mean(0)
        plane = torch.stack([plane[:, 0], torch.nn.functional.normalize(mean - plane @ (mean @ plane), dim=0)], dim=1)
    meanings = {entry.word: entry.translation for entry in dictionary}
    encoder = [_cluster(values, word, plane, meanings.get(values.text.labels[word], "")) for word in words]
    written = {seen.outputs.labels[word] for word, _ in seen.outputs.commonest[:_WORDS_DRAWN]}
    shown = {each.meaning for each in encoder} | (written if len(seen.outputs.commonest) <= _WORDS_DRAWN else set())
    shown = (shown - {""} or written) & set(readouts.labels)

    def rays(vectors: Tensor | None) -> dict[str, list[float]]:
        rows = [] if vectors is None else zip(readouts.labels, (_centred(vectors) @ plane).tolist(), strict=True)
        return {label: row for label, row in sorted(rows) if label in shown}

    read = [(word, label) for word, label in seen.decoder.text.labels.items() if label in shown and one_space]
    _, of_input, delta = values.parts(values.text.ordinary.nonzero()[:, 0]).square().sum((0, 2)).sqrt().tolist()
    return Clouds(
        encoder=encoder,
        decoder=[_cluster(seen.decoder, word, plane, label) for word, label in read],
        readouts=rays(main),
        state_readouts=rays(of_state),
        scatter=delta / max(of_input, TINY),
    )


def _cluster(states: States, word: int, plane: Tensor, meaning: str) -> Cluster:
    rows = (states.text.ids == word).nonzero()[:, 0]
    rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:_POINTS_A_WORD]]
    _, of_input, delta = (states.parts(rows) @ plane).unbind(1)
    points = (of_input + delta).tolist()
    return Cluster(word=states.text.labels[word], meaning=meaning, centre=of_input[0].tolist(), points=points)


def _centred(readouts: Tensor) -> Tensor:
    """A vector that is added to every readout changes no probability."""
    return readouts - readouts.mean(0)


def _words(text: str) -> list[str]:
    return [word for word in text.split() if any(map(str.isalnum, word))]


def two_readouts(seen: Observation, readouts: Readouts) -> TwoReadouts | None:
    if seen.looking is None or readouts.of_context is None or readouts.of_state is None:
        return None
    of_context, of_state = readouts.of_context[readouts.ordinary], readouts.of_state[readouts.ordinary]
    steps = seen.outputs.ordinary
    if len(of_context) < 2 or not steps.any():
        return None
    comparable = of_context.shape == of_state.shape
    return TwoReadouts(
        degrees_between=float(degrees(of_context, of_state)[:_COMPARED].mean()) if comparable else None,
        degrees_among_context=_mean_angle(of_context[:_COMPARED]),
        degrees_among_state=_mean_angle(of_state[:_COMPARED]),
        context_margin=_margin(seen.looking.contexts[steps], of_context),
        state_margin=_margin(seen.decoder.vectors[steps], of_state),
    )


def _mean_angle(vectors: Tensor) -> float:
    first, second = torch.triu_indices(len(vectors), len(vectors), 1)
    return float(degrees(vectors[first], vectors[second]).mean())


def _margin(vectors: Tensor, readouts: Tensor) -> float:
    tops = torch.cat([(some @ readouts.T).topk(2).values for some in vectors.split(_STEPS_AT_ONCE)])
    return float((tops[:, 0] - tops[:, 1]).mean())
