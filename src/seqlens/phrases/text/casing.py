"""Capitals owed to a word's place are taken off for training, and put back in the output (Lita et al. 2003)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

Style = Literal["upper", "capital", "lower", "none"]
_STOPS = frozenset(".!?")
_SHORTEST_SENTENCE_END = 3  # letters; a shorter word before a full stop is taken for an abbreviation


def style_of(tokens: Sequence[str]) -> Style:
    text = "".join(tokens)
    if text.isupper() and sum(token[:2].isalpha() and len(token) > 1 for token in tokens) > 1:
        return "upper"
    first = next((character for character in text if character.isalnum()), "")
    return "capital" if first.isupper() else "lower" if first.islower() else "none"


def sentence_starts(tokens: Sequence[str]) -> Iterator[int]:
    waiting = True
    for index, token in enumerate(tokens):
        if waiting and token[0].isalnum():
            yield index
            waiting = False
        elif token in _STOPS and index:
            before = tokens[index - 1]
            waiting = token != "." or (len(before) >= _SHORTEST_SENTENCE_END and before.islower() and "." not in before)


@dataclass(frozen=True)
class Casing:
    usual: dict[str, str]  # from lower case to how a word is mostly written inside a sentence
    styles: dict[Style, Style]  # the commonest style of a target, by that of its source
    after_stops: bool  # whether a later sentence of a target mostly starts with a capital

    @staticmethod
    def learn(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> "Casing":
        inside, later_starts = Counter[str](), Counter[bool]()
        styles: dict[Style, Counter[Style]] = defaultdict(Counter)
        for source, target in pairs:
            if (style := style_of(target)) != "none":
                styles[style_of(source)][style] += 1
            if style != "upper":
                starts = list(sentence_starts(target))
                inside.update(target)
                inside.subtract(target[index] for index in starts)
                later_starts.update(target[index][0].isupper() for index in starts[1:])
        usual = {word.lower(): word for word, count in reversed(inside.most_common()) if count}
        commonest = {style: counts.most_common(1)[0][0] for style, counts in styles.items()}
        return Casing(usual, commonest, later_starts[True] >= later_starts[False])

    def remove(self, tokens: Sequence[str]) -> list[str]:
        plain = list(tokens)
        for index in range(len(tokens)) if style_of(tokens) == "upper" else sentence_starts(tokens):
            plain[index] = self.usual.get(tokens[index].lower(), tokens[index])
        return plain

    def restore(self, tokens: Sequence[str], source: Sequence[str], copied: Sequence[bool]) -> list[str]:
        """A word that was passed through gains a capital only if the source began with one."""
        given = style_of(source)
        style = self.styles.get(given, given)
        if style == "upper":
            return [token if copy else token.upper() for token, copy in zip(tokens, copied, strict=True)]
        cased = list(tokens)
        for number, index in enumerate(sentence_starts(tokens) if style == "capital" else ()):
            if (
                tokens[index].islower()
                and (self.after_stops or not number)
                and (given == "capital" or not copied[index])
            ):
                cased[index] = tokens[index][0].title() + tokens[index][1:]
        return cased
