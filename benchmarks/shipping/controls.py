"""What a glossary and sentence splitting do to the translations of Multi30k's test set."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from timeit import repeat

import sacrebleu

from benchmarks.common.files import find_multi30k, read_lines
from benchmarks.common.rows import Figures, Job

_MIN_LETTERS = 4  # of a term and its rendering; shorter words are mostly articles and prepositions
_WORD = re.compile(r"\w+(?:-\w+)*")
_TWO = re.compile(r"\b[Tt]wo\b")


def glossary(model_folder: Path, job: Job, split: str = "test") -> Figures:
    """Give each sentence one term from its own reference, and translate with and without it."""
    import seqlens
    from seqlens.core.log import only_errors

    sources, references = _read(job, split)
    terms = _terms(sources, references, _read(job, "train"))
    model = seqlens.load(model_folder)
    with only_errors():
        plain = model.predict(sources)
        guided = [
            model.predict([source], glossary=[term])[0] if term else output
            for source, term, output in zip(sources, terms, plain, strict=True)
        ]
    figures = {
        "Terms": sum(map(bool, terms)),
        "Terms that appear, %": _share_with_term(guided, terms),
        "Without the glossary, %": _share_with_term(plain, terms),
        "BLEU": _bleu(guided, references),
        "BLEU without": _bleu(plain, references),
    }
    return figures | {"BLEU gained": figures["BLEU"] - figures["BLEU without"]}


def split_sentences(model_folder: Path, job: Job, split: str = "test") -> Figures:
    """Translate lines of two neighbouring sentences as they come, also those whose first has no full stop."""
    import seqlens
    from seqlens.core.log import only_errors

    sources, references = _read(job, split)
    model = seqlens.load(model_folder)
    with only_errors():
        outputs = {
            "BLEU, one a line": _in_twos(model.predict(sources)),
            "BLEU, two a line": model.predict(_in_twos(sources)),
            "BLEU, two a line, split": model.predict(_in_twos(sources), split_sentences=True),
        }
    figures = {name: _bleu(lines, _in_twos(references)) for name, lines in outputs.items()}
    return figures | {"BLEU lost": figures["BLEU, one a line"] - figures["BLEU, two a line, split"]}


def copy_through(model_folder: Path, job: Job, split: str = "test") -> Figures:
    """Translate with and without copy-through, and with a number in the place of each sentence's first `two`."""
    import seqlens
    from seqlens.core.log import only_errors

    sources, references = _read(job, split)
    chance = random.Random(0)
    numbers = {source: str(chance.randint(31, 999)) for source in sources if _TWO.search(source)}
    with_numbers = [_TWO.sub(number, source, count=1) for source, number in numbers.items()]
    model = seqlens.load(model_folder)
    plain = seqlens.Model(model.predictor, replace(model.info, copied_kinds=frozenset()))
    figures: Figures = {"Sentences with a number": len(numbers)}
    with only_errors():
        for name, each in (("on", model), ("off", plain)):
            outputs = each.predict(sources)
            figures[f"BLEU, {name}"] = _bleu(outputs, references)
            figures[f"Sentences/s, {name}"] = len(sources) / min(
                repeat(partial(each.predict, sources), number=1, repeat=3)
            )
            kept = map(_count, numbers.values(), each.predict(with_numbers))
            figures[f"Numbers kept, {name}, %"] = 100 * sum(map(bool, kept)) / len(numbers)
    return figures


def _read(job: Job, split: str) -> list[list[str]]:
    return [[line.strip() for line in read_lines(file)] for file in find_multi30k(job.workspace.data, split)]


def _terms(
    sources: Sequence[str], references: Sequence[str], training: Sequence[Sequence[str]]
) -> list[tuple[str, str] | None]:
    """Draw a source word and its reference word for each pair, from the one-to-one links of a statistical aligner.

    The word must stand once in its source, since a glossary's term holds wherever it stands.
    """
    import seqlens

    def spaced(sides: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
        return [tuple(" ".join(_WORD.findall(text)) for text in pair) for pair in zip(*sides, strict=True)]

    pairs = spaced([sources, references])
    rng = random.Random(0)
    terms = []
    for (source, reference), links in zip(pairs, seqlens.align(pairs, extra=spaced(training)).links, strict=True):
        source_words = source.split()
        reference_words = reference.split()
        usable = []
        for i, j in links:
            term = (source_words[i], reference_words[j])
            is_one_to_one = sum(i == other_i or j == other_j for other_i, other_j in links) == 1
            if is_one_to_one and min(map(len, term)) >= _MIN_LETTERS and _count(term[0], source) == 1:
                usable.append(term)
        terms.append(rng.choice(usable) if usable else None)
    return terms


def _count(word: str, text: str) -> int:
    return len(re.findall(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE))


def _share_with_term(outputs: Sequence[str], terms: Sequence[tuple[str, str] | None]) -> float:
    appears = [_count(term[1], output) > 0 for output, term in zip(outputs, terms, strict=True) if term]
    return 100 * sum(appears) / len(appears)


def _in_twos(lines: Sequence[str]) -> list[str]:
    return [" ".join(lines[first : first + 2]) for first in range(0, len(lines), 2)]


def _bleu(outputs: Sequence[str], references: Sequence[str]) -> float:
    return sacrebleu.corpus_bleu(outputs, [references]).score
