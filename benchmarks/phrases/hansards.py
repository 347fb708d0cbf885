"""The Hansards and their gold links, normalised alike: lower case, no accents, tokenised, French elisions undone."""

import re
import unicodedata
from functools import cache
from pathlib import Path

from benchmarks.common.files import find, read_lines, write_lines

_TOKEN = re.compile(
    r"""
    (?:mrs?|ms|hon|no|m)\.(?=\ \w)  # an abbreviation
    | \d+(?:[.,]\d+)+               # a number with separators
    | 's\b                          # the English possessive
    | \w+'(?=\w)(?!s\b)             # a French elision
    | \w+
    | \S
    """,
    re.VERBOSE,
)
_ELIDED = ("c", "d", "j", "l", "m", "n", "s", "t", "qu", "jusqu", "lorsqu", "puisqu")
# French elisions and contractions, as the gold text spells them out.
_SPELLED_OUT = {f"{start}'": f"{start}e" for start in _ELIDED}
_SPELLED_OUT |= {"du": "de le", "des": "de les", "au": "a le", "aux": "a les"}
_SENTENCE_TAG = re.compile(r"</?s\b.*?>")
_TRIAL_LINK = re.compile(r"(\d+)-(\d+)(-P)?")  # 0-based, French first; -P marks a possible link


@cache
def write_hansards(data: Path, folder: Path, split: str) -> tuple[Path, Path, Path]:
    """Write the English text, the French text and the gold links of `split`, `test` or `trial`, and return the files.

    The texts hold the gold pairs and then the training pairs. The links are 1-based, English first.
    """
    read_gold = {"test": _read_test_gold, "trial": _read_trial_gold}[split]
    english, french, links = read_gold(data)
    write_lines(folder / f"{split}.gold", links)
    for language, gold_text, spelled_out in (("en", english, {}), ("fr", french, _SPELLED_OUT)):
        lines = [" ".join(_fold(line).split()) for line in gold_text]
        for line in read_lines(find(data, f"hansards/train.{language}")):
            tokens = _TOKEN.findall(_fold(line))
            lines.append(" ".join(spelled_out.get(token, token) for token in tokens))
        write_lines(folder / f"{split}.{language}", lines)
    return folder / f"{split}.en", folder / f"{split}.fr", folder / f"{split}.gold"


def _read_test_gold(data: Path) -> tuple[list[str], list[str], list[str]]:
    pairs = [line.split("|||") for line in read_lines(find(data, "hansards-gold/test.src-tgt"))]
    english = [source for source, _ in pairs]
    french = [target for _, target in pairs]
    return english, french, read_lines(find(data, "hansards-gold/test.gold"))


def _read_trial_gold(data: Path) -> tuple[list[str], list[str], list[str]]:
    def read_text(language: str) -> list[str]:
        return [_SENTENCE_TAG.sub("", line) for line in read_lines(find(data, f"hansards-gold/trial.{language}"))]

    links = [_convert_trial_links(line) for line in read_lines(find(data, "hansards-gold/trial.align"))]
    return read_text("en"), read_text("fr"), links


def _convert_trial_links(line: str) -> str:
    """Rewrite one pair's trial links in the notation of the test set."""
    links = []
    for french, english, possible in _TRIAL_LINK.findall(line):
        separator = "p" if possible else "-"
        links.append(f"{int(english) + 1}{separator}{int(french) + 1}")
    return " ".join(links)


def _fold(text: str) -> str:
    """Return the text in lower case, without accents or any other character outside ASCII."""
    return unicodedata.normalize("NFD", text.lower()).encode("ascii", "ignore").decode()
