"""The Hansards and their gold links, normalised alike: lower case, no accents, tokenised, French elisions undone."""

import re
import unicodedata
from pathlib import Path

from benchmarks.corpora import write_lines
from benchmarks.datasets import lines as read_lines

_TOKEN = re.compile(r"(?:mrs?|ms|hon|no|m)\.(?= \w)|\d+(?:[.,]\d+)+|'s\b|\w+'(?=\w)(?!s\b)|\w+|\S")
# As the gold text spells them.
_UNDONE = {
    f"{start}'": f"{start}e" for start in ("c", "d", "j", "l", "m", "n", "s", "t", "qu", "jusqu", "lorsqu", "puisqu")
}
_UNDONE |= {"du": "de le", "des": "de les", "au": "a le", "aux": "a les"}


def write_hansards(data: Path, folder: Path, split: str) -> None:
    """`split`.en and .fr hold the gold pairs and then the training pairs; `split`.gold is 1-based, English first."""
    if split == "test":
        sides = list(zip(*(line.split("|||") for line in read_lines(data, "hansards-gold/test.src-tgt")), strict=True))
        gold = read_lines(data, "hansards-gold/test.gold")
    else:
        sides = [
            tuple(re.sub(r"</?s\b.*?>", "", line) for line in read_lines(data, f"hansards-gold/trial.{language}"))
            for language in ("en", "fr")
        ]
        gold = [
            " ".join(
                f"{int(en) + 1}{'p' if p else '-'}{int(fr) + 1}" for fr, en, p in re.findall(r"(\d+)-(\d+)(-P)?", line)
            )
            for line in read_lines(data, "hansards-gold/trial.align")
        ]
    write_lines(folder / f"{split}.gold", gold)
    for language, gold_text in zip(("en", "fr"), sides, strict=True):
        undone = _UNDONE if language == "fr" else {}
        training = (
            " ".join(undone.get(token, token) for token in _TOKEN.findall(_folded(line)))
            for line in read_lines(data, f"hansards/train.{language}")
        )
        write_lines(
            folder / f"{split}.{language}", [*(" ".join(_folded(line).split()) for line in gold_text), *training]
        )


def _folded(text: str) -> str:
    return (
        unicodedata.normalize("NFD", text.lower()).encode("ascii", "ignore").decode()
        if not text.isascii()
        else text.lower()
    )
