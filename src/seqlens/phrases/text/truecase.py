"""Capitals owed to a word's place are taken off for training, and put back in the output (Lita et al. 2003)."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

Style = Literal["upper", "capital", "lower", "none"]
_STOPS = frozenset(".!?")
_LONGEST_ABBREVIATION = 4


def style_of(tokens: Sequence[str]) -> Style:
    text = "".join(tokens)
    if text.isupper() and sum(token[:2].isalpha() and len(token) > 1 for token in tokens) > 1:
        return "upper"
    first = next((character for character in text if character.isalnum()), "")
    return "capital" if first.isupper() else "lower" if first.islower() else "none"


def sentence_starts(tokens: Sequence[str], abbreviations: Container[str]) -> Iterator[int]:
    waiting = True
    for index, token in enumerate(tokens):
        if waiting and token[0].isalnum():
            yield index
            waiting = False
        elif token in _STOPS and index:
            waiting = token != "." or tokens[index - 1].lower() not in abbreviations


def _abbreviations(texts: Sequence[Sequence[str]]) -> list[str]:
    """Words that mostly have a full stop after them, where the text goes on. Short ones only: `hon`, `etc`, `u.s`."""
    dotted = Counter(text[at - 1].lower() for text in texts for at in range(1, len(text) - 1) if text[at] == ".")
    totals = Counter(map(str.lower, chain.from_iterable(texts)))
    return sorted(
        word for word, count in dotted.items() if 2 * count > totals[word] and len(word) <= _LONGEST_ABBREVIATION
    )


@dataclass(frozen=True)
class Casing:
    usual: dict[str, str]  # from lower case to how a word is mostly written inside a sentence
    styles: dict[Style, Style]  # the commonest style of a target, by that of its source
    after_stops: bool  # whether a later sentence of a target mostly starts with a capital
    abbreviations: list[str]

    @staticmethod
    def learn(source_styles: Sequence[Style], targets: Sequence[Sequence[str]]) -> "Casing":
        abbreviations = _abbreviations(targets)
        inside, later_starts = Counter[str](), Counter[bool]()
        styles: dict[Style, Counter[Style]] = defaultdict(Counter)
        for given, target in zip(source_styles, targets, strict=True):
            if (style := style_of(target)) != "none":
                styles[given][style] += 1
            if style != "upper":
                starts = list(sentence_starts(target, abbreviations))
                inside.update(target)
                inside.subtract(target[index] for index in starts)
                later_starts.update(target[index][0].isupper() for index in starts[1:])
        usual = {word.lower(): word for word, count in reversed(inside.most_common()) if count}
        commonest = {style: counts.most_common(1)[0][0] for style, counts in styles.items()}
        return Casing(usual, commonest, later_starts[True] >= later_starts[False], abbreviations)

    def remove(self, tokens: Sequence[str]) -> list[str]:
        plain = list(tokens)
        for index in range(len(tokens)) if style_of(tokens) == "upper" else sentence_starts(tokens, self.abbreviations):
            plain[index] = self.usual.get(tokens[index].lower(), tokens[index])
        return plain

    def restore(self, tokens: Sequence[str], source: Sequence[str], copied: Sequence[bool]) -> list[str]:
        """A word that was passed through gains a capital only if the source began with one."""
        given = style_of(source)
        style = self.styles.get(given, given)
        if style == "upper":
            return [token if copy else token.upper() for token, copy in zip(tokens, copied, strict=True)]
        cased = list(tokens)
        for number, index in enumerate(sentence_starts(tokens, self.abbreviations) if style == "capital" else ()):
            if (
                tokens[index].islower()
                and (self.after_stops or not number)
                and (given == "capital" or not copied[index])
            ):
                cased[index] = tokens[index][0].title() + tokens[index][1:]
        return cased
