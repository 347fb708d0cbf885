"""Terms that an output must hold, from their text to the ids that the search follows."""

from collections.abc import Sequence
from typing import final

from seqlens.core.constants import SPECIAL_LABELS, UNKNOWN
from seqlens.core.examples import Example
from seqlens.core.unicode import unicode_pattern
from seqlens.data.tokens import Tokenizer, Tokenizers
from seqlens.search.terms import Term, WordEdges

LETTER = r"(?![\p{Unspaced}])[\p{Word}]"  # a character that forms one word with a like neighbour
_ANY_WORD = "a"
_ELIDED = "l'"  # after which a word has no space before it, and so may have other subwords


def word_edges(tokenizer: Tokenizer) -> WordEdges:
    """Find which tokens of a vocabulary would run together into one word."""
    is_letter = unicode_pattern(LETTER).match
    ends_in_letter = set()
    continues_word = set()
    for index, token in enumerate(tokenizer.vocabulary, len(SPECIAL_LABELS)):
        if is_letter(token[-1:]):
            ends_in_letter.add(index)
        joined = tokenizer.segmenter.join([_ANY_WORD, token])
        if len(joined) == 1 or is_letter(joined[1:]):  # an accent has merged with the letter
            continues_word.add(index)
    if tokenizer.segmenter.spells_out:  # then the unknown token is a character, and most of those are letters
        ends_in_letter.add(UNKNOWN)
        continues_word.add(UNKNOWN)
    return WordEdges(frozenset(ends_in_letter), frozenset(continues_word))


@final
class ExampleTerms:
    """The terms of one example as tokens.

    Attributes:
        terms: The ids of each term's spellings. A token that the model cannot write is the unknown one.
        room: The most tokens that the terms take together.
    """

    def __init__(
        self,
        terms: Sequence[Sequence[str]],
        example: Example,
        tokenizers: Tokenizers,
        positions: Sequence[Sequence[int]] | None = None,
    ) -> None:
        self.terms: list[Term] = []
        self._with_unknown: list[tuple[list[int], list[str]]] = []
        for spellings, attended in zip(terms, positions or [()] * len(terms), strict=True):
            cuts = [tokens for spelling in spellings for tokens in _cuts(spelling, tokenizers.target)]
            encoded = [(tokenizers.output_ids(tokens, example), tokens) for tokens in cuts]
            writable = [(ids, tokens) for ids, tokens in encoded if UNKNOWN not in ids]
            if not writable:
                writable = encoded[:1]
                self._with_unknown += writable
            if writable:
                self.terms.append(Term(tuple(dict.fromkeys(tuple(ids) for ids, _ in writable)), frozenset(attended)))
        self.room = sum(term.length for term in self.terms)

    def typed(self, output: list[int]) -> list[str | None]:
        """Return what stands for each token of an output that is a term's unknown one, and None for the others."""
        typed: list[str | None] = [None] * len(output)
        for ids, tokens in self._with_unknown:
            for start in range(len(output)):
                span = slice(start, start + len(ids))
                if output[span] == ids and not any(typed[span]):
                    typed[span] = tokens
                    break
        return typed


def _cuts(text: str, tokenizer: Tokenizer) -> list[list[str]]:
    """Return the tokens of a text on its own and, if those are others, as it is cut after an apostrophe."""
    segmenter = tokenizer.segmenter
    cuts = [segmenter.split(text)]
    before = segmenter.split(_ELIDED)
    together = segmenter.split(_ELIDED + text)
    if together[: len(before)] == before:
        cuts.append(together[len(before) :])
    return list(filter(None, cuts))
