"""Truecasing (Lita et al. 2003): capitals that only start a sentence are taken off for training, and put back after."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

CaseStyle = Literal["upper", "capital", "lower", "none"]
_SENTENCE_ENDS = frozenset(".!?")
_MAX_ABBREVIATION_LENGTH = 4


@dataclass(frozen=True)
class Truecaser:
    """What the training targets say about case. The fields are stored in the model's folder under these names."""

    usual: dict[str, str]  # from a word in lower case to how it is mostly written inside a sentence
    styles: dict[CaseStyle, CaseStyle]  # the commonest style of a target, by the style of its source
    after_stops: bool  # whether the later sentences of a target mostly start with a capital
    abbreviations: list[str]  # words after which a full stop does not end a sentence

    @staticmethod
    def learn(source_styles: Sequence[CaseStyle], targets: Sequence[Sequence[str]]) -> "Truecaser":
        """Learn from tokenised targets, and from the case style of the source of each."""
        abbreviations = _find_abbreviations(targets)
        style_counts: dict[CaseStyle, Counter[CaseStyle]] = defaultdict(Counter)
        mid_sentence_counts = Counter[str]()
        later_start_is_capital = Counter[bool]()
        for source_style, target in zip(source_styles, targets, strict=True):
            target_style = case_style(target)
            if target_style != "none":
                style_counts[source_style][target_style] += 1
            if target_style == "upper":
                continue
            first_words = [target[position] for position in _sentence_starts(target, abbreviations)]
            mid_sentence_counts.update(target)
            mid_sentence_counts.subtract(first_words)
            later_start_is_capital.update(word[0].isupper() for word in first_words[1:])

        # The commonest spelling of a word comes last, and so overwrites the others.
        usual = {word.lower(): word for word, count in reversed(mid_sentence_counts.most_common()) if count}
        styles = {style: counts.most_common(1)[0][0] for style, counts in style_counts.items()}
        after_stops = later_start_is_capital[True] >= later_start_is_capital[False]
        return Truecaser(usual, styles, after_stops, abbreviations)

    def truecase(self, tokens: Sequence[str]) -> list[str]:
        """Give its usual case to the first word of each sentence, or to every word of a text that is all capitals."""
        positions: Iterable[int]
        if case_style(tokens) == "upper":
            positions = range(len(tokens))
        else:
            positions = _sentence_starts(tokens, self.abbreviations)
        truecased = list(tokens)
        for position in positions:
            token = tokens[position]
            truecased[position] = self.usual.get(token.lower(), token)
        return truecased

    def recase(self, tokens: Sequence[str], source_tokens: Sequence[str], is_copied: Sequence[bool]) -> list[str]:
        """Put capitals back into a translation, in the style that the targets had for such a source.

        A word that was copied from the source gains a capital only if the source began with one.
        """
        source_style = case_style(source_tokens)
        style = self.styles.get(source_style, source_style)
        if style == "upper":
            return [token if copied else token.upper() for token, copied in zip(tokens, is_copied, strict=True)]
        cased = list(tokens)
        if style != "capital":
            return cased

        starts = list(_sentence_starts(tokens, self.abbreviations))
        if not self.after_stops:
            starts = starts[:1]
        for position in starts:
            token = tokens[position]
            may_change = source_style == "capital" or not is_copied[position]
            if token.islower() and may_change:
                cased[position] = token[0].title() + token[1:]
        return cased


def case_style(tokens: Sequence[str]) -> CaseStyle:
    """Say whether a text is all capitals, or else whether it starts with a capital, a small letter or neither."""
    text = "".join(tokens)
    if text.isupper():
        # A single word in capitals may be an acronym.
        num_words = sum(len(token) > 1 and token[:2].isalpha() for token in tokens)
        if num_words > 1:
            return "upper"
    for character in text:
        if not character.isalnum():
            continue
        if character.isupper():
            return "capital"
        if character.islower():
            return "lower"
        break
    return "none"


def _sentence_starts(tokens: Sequence[str], abbreviations: Container[str]) -> Iterator[int]:
    """Yield the position of the first word of each sentence in a text."""
    expecting_start = True
    for position, token in enumerate(tokens):
        if expecting_start and token[0].isalnum():
            yield position
            expecting_start = False
        elif token in _SENTENCE_ENDS and position > 0:
            ends_abbreviation = token == "." and tokens[position - 1].lower() in abbreviations
            expecting_start = not ends_abbreviation


def _find_abbreviations(texts: Sequence[Sequence[str]]) -> list[str]:
    """Return the short words that are mostly followed by a full stop in the middle of a text: `hon`, `etc`, `u.s`."""
    word_counts = Counter[str]()
    counts_before_stop = Counter[str]()
    for tokens in texts:
        word_counts.update(map(str.lower, tokens))
        for position in range(1, len(tokens) - 1):
            if tokens[position] == ".":
                counts_before_stop[tokens[position - 1].lower()] += 1

    abbreviations = []
    for word, count in counts_before_stop.items():
        if 2 * count > word_counts[word] and len(word) <= _MAX_ABBREVIATION_LENGTH:
            abbreviations.append(word)
    return sorted(abbreviations)
