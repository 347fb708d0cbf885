"""Word alignments from cross-attention, with the heads chosen without gold alignments.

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

from seqlens.analysis.geometry import EPSILON
from seqlens.analysis.heads.head import HeadId
from seqlens.analysis.heads.word_pairs import STEPS, Step
from seqlens.analysis.layers import CROSS, attention_layers
from seqlens.core.examples import Example
from seqlens.core.links import Link
from seqlens.core.trace import Trace
from seqlens.core.words import prefix_words

_MIN_SENTENCE_WORDS = 3

# These three were chosen on the 37 trial pairs of the Hansards' gold links.
_MAX_HEADS = 8
_MIN_FRACTION_OF_BEST = 0.6  # of the best head's score, for another head to be chosen too
_LINK_THRESHOLD = 0.2  # of the one-to-one weight

_COGNATE_SIMILARITY = 0.6
_MIN_COGNATE_LENGTH = 4
_MIN_ASSOCIATION = 0.01  # where the words say nothing, the head that is nearest to one-to-one wins


@dataclass(frozen=True)
class AlignmentHead:
    """A head whose attention aligns words, and the kind of decoder step at which it does."""

    head: HeadId
    step: Step
    score: float  # the mean, over target words, of its one-to-one weight on associated source words


def are_sentences(pairs: Sequence[Example], prefix: str = "") -> bool:
    """Return whether the median pair has enough words on each side for an alignment to mean something."""
    lengths = []
    for pair in pairs:
        source_words = pair.source.removeprefix(prefix).split()
        target_words = (pair.target or "").split()
        lengths.append(min(len(source_words), len(target_words)))
    return sorted(lengths)[len(lengths) // 2] >= _MIN_SENTENCE_WORDS


def choose_aligners(traces: Iterable[Trace], pairs: Sequence[Example], prefix: str = "") -> list[AlignmentHead]:
    """Find the cross-attention heads that align words best, and return them with the best first.

    A head scores highly if its attention is close to one-to-one and falls on words that the text itself associates.

    Args:
        traces: The model's traces on `pairs`.
        pairs: The traced examples.
        prefix: The text that stands before every source. It is not aligned.
    """
    association = _WordAssociation([_normalized_pair(pair, prefix) for pair in pairs])
    candidates = []
    total_scores = torch.zeros(())
    num_target_words = 0
    for trace in traces:
        candidates = _candidates(trace)
        for index, attention in _word_attention(trace, pairs, prefix):
            total_scores = total_scores + (_one_to_one(attention) * association.scores(index)).sum((1, 2))
            num_target_words += attention.shape[1]
    if not num_target_words:
        return []

    scores, rows = (total_scores / num_target_words).topk(min(_MAX_HEADS, len(candidates)))
    is_chosen = scores >= _MIN_FRACTION_OF_BEST * scores[0]
    aligners = []
    for row, score in zip(rows[is_chosen].tolist(), scores[is_chosen].tolist(), strict=True):
        head, step = candidates[row]
        aligners.append(AlignmentHead(head, step, score))
    return aligners


def word_links(
    traces: Iterable[Trace], pairs: Sequence[Example], aligners: Sequence[AlignmentHead], prefix: str = ""
) -> Iterator[tuple[int, set[Link]]]:
    """Yield the index of each traced pair and its (source word, target word) links.

    The attention of the `aligners` is averaged. Two words are linked if each is the other's best, or if their
    one-to-one weight is high.
    """
    for trace in traces:
        candidates = _candidates(trace)
        rows = [candidates.index((aligner.head, aligner.step)) for aligner in aligners]
        for index, candidate_attention in _word_attention(trace, pairs, prefix):
            attention = candidate_attention[rows].mean(0)
            is_best_target = attention == attention.amax(0, keepdim=True)
            is_best_source = attention == attention.amax(1, keepdim=True)
            is_mutual_best = is_best_target & is_best_source & (attention > 0)
            is_linked = is_mutual_best | (_one_to_one(attention) > _LINK_THRESHOLD)
            yield index, {(source, target) for target, source in is_linked.nonzero().tolist()}


def _candidates(trace: Trace) -> list[tuple[HeadId, Step]]:
    """List every cross-attention head at both kinds of step, in the order of `_word_attention`."""
    heads = []
    for layer in attention_layers(trace, CROSS):
        heads += [HeadId(*layer.layer_id, head) for head in range(layer.num_heads)]
    return [(head, step) for step, head in product(STEPS, heads)]


def _word_attention(
    trace: Trace, pairs: Sequence[Example], prefix: str
) -> Iterator[tuple[int, Float[Tensor, "candidate target source"]]]:
    """Yield the index of each pair that has words on both sides, and every candidate's attention between them.

    Weights are summed over the tokens of a source word, and averaged over those of a target word.
    """
    layer_weights = [layer.weights for layer in attention_layers(trace, CROSS)]
    if not layer_weights:
        return
    for row, index in enumerate(trace.indices):
        source_words, target_words = _normalized_pair(pairs[index], prefix)
        if not source_words or not target_words:
            continue
        source_membership = _membership(trace.source.words[row], prefix_words(prefix), len(source_words))
        num_source_tokens = source_membership.shape[1]
        token_weights = torch.cat([weights[row, :, :, :num_source_tokens] for weights in layer_weights])
        by_source_word = token_weights @ source_membership.T
        by_step = []
        for tokens in (trace.outputs, trace.decoder_inputs):  # writing, then reading
            membership = _membership(tokens.words[row], 0, len(target_words))
            averaging = membership / membership.sum(1, keepdim=True).clamp(min=1)
            by_step.append(averaging @ by_source_word[:, : membership.shape[1]])
        yield index, torch.cat(by_step)


def _membership(word_of_token: list[int], first_word: int, num_words: int) -> Float[Tensor, "word token"]:
    """Return a matrix that is 1 where a token belongs to a word."""
    words = torch.arange(first_word, first_word + num_words)
    return (words[:, None] == torch.tensor(word_of_token)).float()


def _one_to_one(attention: Float[Tensor, "*candidates target source"]) -> Float[Tensor, "*candidates target source"]:
    """Return the one-to-one weight, p(source word | target word) × p(target word | source word)."""
    normalizer = attention.sum(-1, keepdim=True) * attention.sum(-2, keepdim=True)
    return attention.square() / normalizer.clamp(min=EPSILON)


def _normalized_pair(pair: Example, prefix: str) -> tuple[list[str], list[str]]:
    return _normalized_words(pair.source.removeprefix(prefix)), _normalized_words(pair.target or "")


def _normalized_words(text: str) -> list[str]:
    """Split a text into words, in lower case and without accents."""
    words = []
    for word in text.split():
        decomposed = unicodedata.normalize("NFKD", word.lower())
        words.append("".join(letter for letter in decomposed if not unicodedata.combining(letter)))
    return words


class _WordAssociation:
    """How well two words go together by the text alone: they co-occur in other pairs too, or they are spelled alike."""

    def __init__(self, pairs: list[tuple[list[str], list[str]]]) -> None:
        self._pairs = pairs
        self._source_counts = Counter[str]()
        self._target_counts = Counter[str]()
        self._joint_counts = Counter[tuple[str, str]]()
        for source, target in pairs:
            self._source_counts.update(set(source))
            self._target_counts.update(set(target))
        for source, target in pairs:
            # A word that is in one pair alone co-occurs with nothing elsewhere, and most words are such.
            repeated_sources = {word for word in source if self._source_counts[word] > 1}
            repeated_targets = {word for word in target if self._target_counts[word] > 1}
            self._joint_counts.update(product(repeated_sources, repeated_targets))

    def scores(self, index: int) -> Float[Tensor, "target source"]:
        """Return the association, up to 1, of each target word with each source word of one pair."""
        source, target = self._pairs[index]
        dice = []
        for target_word in target:
            dice.append([self._dice(source_word, target_word) for source_word in source])
        return torch.tensor(dice).maximum(_cognate_scores(source, target)).clamp(min=_MIN_ASSOCIATION)

    def _dice(self, source_word: str, target_word: str) -> float:
        """Return Dice's coefficient of two words, not counting their meeting in the pair that is being scored."""
        joint_count = max(self._joint_counts[source_word, target_word] - 1, 0)
        return 2 * joint_count / (self._source_counts[source_word] + self._target_counts[target_word] - 1)


def _cognate_scores(source: list[str], target: list[str]) -> Float[Tensor, "target source"]:
    """Return the similarity in spelling of words that are equal, or long and alike. All other words get 0."""
    similarity = torch.from_numpy(cdist(target, source, scorer=LCSseq.normalized_similarity))
    is_long_target = torch.tensor([len(word) >= _MIN_COGNATE_LENGTH for word in target])
    is_long_source = torch.tensor([len(word) >= _MIN_COGNATE_LENGTH for word in source])
    is_cognate = (similarity > _COGNATE_SIMILARITY) & is_long_target[:, None] & is_long_source
    return similarity * ((similarity == 1) | is_cognate)
