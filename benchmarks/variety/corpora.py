"""The pairs that the suite `variety` trains on."""

import ast
import random
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common.files import find, find_multi30k, read_lines

Pairs = list[tuple[str, str]]

_SENTENCES_IN_DOCUMENT = 25
_DOCUMENTS = 2400


def additions(count: int) -> Pairs:
    """Return distinct sums of two numbers below 1,000, such as `123 + 45` with `168`."""
    terms = [divmod(number, 1000) for number in random.Random(0).sample(range(1000**2), count)]
    return [(f"{first} + {second}", str(first + second)) for first, second in terms]


def python_functions(count: int) -> Pairs:
    """Return functions and methods of Python's own library, each after its name, exactly as their files have them."""
    return random.Random(0).sample(list(_library_functions()), count)


def _library_functions() -> Iterator[tuple[str, str]]:
    for file in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        code = file.read_text(encoding="utf-8")
        lines = code.split("\n")
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.FunctionDef):
                yield f"{file.stem}: {node.name}", "\n".join(lines[node.lineno - 1 : node.end_lineno])


def english_chinese(data: Path) -> Pairs:
    """Return Tatoeba's English and Chinese sentences."""
    rows = [line.split("\t") for line in read_lines(find(data, "tatoeba-en-zh/cmn.txt"))]
    return [(row[0], row[1]) for row in rows]


def hold_out_sources(pairs: Pairs, count: int) -> tuple[Pairs, Pairs]:
    """Draw `count` sources. Return the pairs without them, and one pair for each of them."""
    targets = dict(pairs)
    drawn = {source: targets[source] for source in random.Random(0).sample(sorted(targets), count)}
    return [pair for pair in pairs if pair[0] not in drawn], list(drawn.items())


def documents(data: Path) -> Pairs:
    """Return stretches of the Hansards in English and French, of about 200 words each."""
    english, french = (read_lines(find(data, f"hansards/train.{language}")) for language in ("en", "fr"))
    pairs = []
    for index in range(_DOCUMENTS):
        stretch = slice(index * _SENTENCES_IN_DOCUMENT, (index + 1) * _SENTENCES_IN_DOCUMENT)
        pairs.append((" ".join(english[stretch]), " ".join(french[stretch])))
    return pairs


def captions(data: Path) -> Pairs:
    """Return Multi30k's 29,000 training pairs in English and French."""
    english, french = map(read_lines, find_multi30k(data, "train"))
    return list(zip(english, french, strict=True))
