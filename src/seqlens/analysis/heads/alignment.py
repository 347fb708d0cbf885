"""Word links from cross-attention, with heads chosen without gold links.

Each head is a candidate twice: at the steps that write a target word, and at those that read it back (Chen, Liu, Chen,
Jiang and Liu 2020, "Accurate Word Alignment Induction from Neural Machine Translation").
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from jaxtyping import Float
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cdist
from torch import Tensor

from seqlens.analysis.heads.head import HeadId
from seqlens.analysis.heads.word_pairs import Step
from seqlens.analysis.layers import CROSS, layers
from seqlens.core.examples import Example
from seqlens.core.links import Link
from seqlens.core.trace import Trace
from seqlens.core.words import prefix_words

# These three were chosen on the 37 trial pairs of the Hansards' gold links.
_FEWEST_WORDS = 3
_MAX_HEADS = 8
_LEAST_OF_BEST = 0.6
_LINK_FROM = 0.2

_ALIKE_FROM, _SHORTEST_COGNATE = 0.6, 4
_LEAST_EVIDENCE = 0.01  # where the words say nothing, the head that is nearest to one-to-one wins
_STEPS: tuple[Step, ...] = ("writing", "reading")
_TINY = 1e-12


@dataclass(frozen=True)
class Aligner:
    head: HeadId
    step: Step
    score: float  # the mean, over target words, of its one-to-one weight on source words that go with them


def are_sentences(pairs: Sequence[Example], prefix: str = "") -> bool:
    """Whether a usual pair has words enough on each side for links to mean something."""
    words = [min(len(pair.source.removeprefix(prefix).split()), len((pair.target or "").split())) for pair in pairs]
    return sorted(words)[len(words) // 2] >= _FEWEST_WORDS


def choose_aligners(traces: Iterable[Trace], pairs: Sequence[Example], prefix: str = "") -> list[Aligner]:
    """The best first. `pairs` are the traced examples, whose sources start with `prefix`."""
    evidence = _Evidence([_words(pair, prefix) for pair in pairs])
    total, words, candidates = torch.zeros(()), 0, []
    for trace in traces:
        candidates = _candidates(trace)
        for index, attention in _word_attention(trace, pairs, prefix):
            total = total + (_one_to_one(attention) * evidence.of_pair(index)).sum((1, 2))
            words += attention.shape[1]
    if not words:
        return []
    scores, best = (total / words).topk(min(_MAX_HEADS, len(candidates)))
    chosen = [candidates[row] for row in best[scores >= _LEAST_OF_BEST * scores[0]].tolist()]
    return [Aligner(head, step, score) for (head, step), score in zip(chosen, scores.tolist(), strict=False)]


def word_links(
    traces: Iterable[Trace], pairs: Sequence[Example], aligners: Sequence[Aligner], prefix: str = ""
) -> Iterator[tuple[int, set[Link]]]:
    """Two words are linked if each is the other's best, or if they share most of their attention."""
    for trace in traces:
        rows = [_candidates(trace).index((aligner.head, aligner.step)) for aligner in aligners]
        for index, attention in _word_attention(trace, pairs, prefix):
            mean = attention[rows].mean(0)
            mutual = (mean == mean.amax(0, keepdim=True)) & (mean == mean.amax(1, keepdim=True)) & (mean > 0)
            linked = mutual | (_one_to_one(mean) > _LINK_FROM)
            yield index, {(source, target) for target, source in linked.nonzero().tolist()}


def _candidates(trace: Trace) -> list[tuple[HeadId, Step]]:
    heads = [HeadId(*layer.place, head) for layer in layers(trace, CROSS) for head in range(layer.heads)]
    return [(head, step) for step in _STEPS for head in heads]


def _word_attention(
    trace: Trace, pairs: Sequence[Example], prefix: str
) -> Iterator[tuple[int, Float[Tensor, "candidate target source"]]]:
    """Summed over a source word's tokens, and averaged over a target word's."""
    if not (weights := [layer.weights for layer in layers(trace, CROSS)]):
        return
    for row, index in enumerate(trace.indices):
        sources, targets = map(len, _words(pairs[index], prefix))
        if sources and targets:
            keys = _membership(trace.source.words[row], prefix_words(prefix), sources)
            by_word = torch.cat([layer[row, :, :, : keys.shape[1]] for layer in weights]) @ keys.T
            steps = [_membership(side.words[row], 0, targets) for side in (trace.outputs, trace.decoder_inputs)]
            means = [each / each.sum(1, keepdim=True).clamp(min=1) @ by_word[:, : each.shape[1]] for each in steps]
            yield index, torch.cat(means)


def _membership(word_of_token: list[int], first: int, count: int) -> Float[Tensor, "word token"]:
    return (torch.arange(first, first + count)[:, None] == torch.tensor(word_of_token)).float()


def _one_to_one(attention: Tensor) -> Tensor:
    """p(source word | target word) × p(target word | source word)."""
    return attention.square() / (attention.sum(-1, keepdim=True) * attention.sum(-2, keepdim=True)).clamp(min=_TINY)


def _words(pair: Example, prefix: str) -> tuple[list[str], list[str]]:
    def plain(text: str) -> list[str]:
        words = (unicodedata.normalize("NFKD", word.lower()) for word in text.split())
        return ["".join(letter for letter in word if not unicodedata.combining(letter)) for word in words]

    return plain(pair.source.removeprefix(prefix)), plain(pair.target or "")


class _Evidence:
    """Whether two words go together, by the text alone: they meet in other pairs too, or they are spelled alike."""

    def __init__(self, pairs: list[tuple[list[str], list[str]]]) -> None:
        self._pairs = pairs
        self._sources, self._targets, self._both = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
        for source, target in pairs:
            self._sources.update(set(source))
            self._targets.update(set(target))
        for source, target in pairs:
            # A word of one pair alone meets nothing elsewhere, and most words are such.
            sources = {word for word in source if self._sources[word] > 1}
            self._both.update(product(sources, {word for word in target if self._targets[word] > 1}))

    def of_pair(self, index: int) -> Float[Tensor, "target source"]:
        source, target = self._pairs[index]
        dice = torch.tensor([[self._dice(one, other) for one in source] for other in target])
        alike = torch.from_numpy(cdist(target, source, scorer=LCSseq.normalized_similarity))
        is_long = [torch.tensor([len(word) >= _SHORTEST_COGNATE for word in side]) for side in (target, source)]
        cognates = alike * ((alike == 1) | (alike > _ALIKE_FROM) & is_long[0][:, None] & is_long[1])
        return dice.maximum(cognates).clamp(min=_LEAST_EVIDENCE)

    def _dice(self, source: str, target: str) -> float:
        return 2 * max(self._both[source, target] - 1, 0) / (self._sources[source] + self._targets[target] - 1)
