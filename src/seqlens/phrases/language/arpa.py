"""Language models in the ARPA text format, which KenLM, SRILM and Moses read and write."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from seqlens.core.errors import SeqlensError
from seqlens.phrases.escaping import escape, unescape
from seqlens.phrases.language.model import END, RESERVED, START, UNKNOWN, LanguageModel
from seqlens.phrases.sentences import Vocabulary, look_up, pair_keys, starts_of, unpair

_LN10 = math.log(10)
_LINES_AT_ONCE = 50_000
_UNLISTED_UNKNOWN = -100.0  # as in KenLM
_DECLARED = re.compile(r"ngram +([0-9]{1,2}) *= *([0-9]{1,12})")


def arpa_text(model: LanguageModel, words: Sequence[str]) -> Iterator[str]:
    """The file, in pieces."""
    spellings = np.array([escape(word) for word in words], object)
    yield "\\data\\\n" + "".join(f"ngram {order}={size}\n" for order, size in enumerate(model.sizes, 1))
    bounds = 1 + starts_of(model.sizes)
    for order in range(1, len(bounds)):
        yield f"\n\\{order}-grams:\n"
        for first in range(bounds[order - 1], bounds[order], _LINES_AT_ONCE):
            ngrams = part = np.arange(first, min(first + _LINES_AT_ONCE, bounds[order]))
            columns = [(model.backoff[ngrams] / _LN10).tolist()] if order < len(model.sizes) else []
            line = "%.7g\t" + " ".join(["%s"] * order) + "\t%.7g" * len(columns) + "\n"
            for _ in range(order):
                columns.insert(0, spellings[model.word[part]].tolist())
                part = model.context[part]
            yield "".join([line % row for row in zip((model.log_prob[ngrams] / _LN10).tolist(), *columns, strict=True)])
    yield "\n\\end\\\n"


def read_arpa(lines: Iterable[str], name: str, vocabulary: Vocabulary) -> LanguageModel:
    """New words are added to the vocabulary."""
    keys, values = [np.zeros(1, np.int64)], [np.zeros((1, 2))]
    for section in _sections(lines, name, vocabulary):
        order = len(keys)
        words = np.array(section.words, np.int32).reshape(-1, order)
        context = np.zeros(len(words), np.int64)
        for length in range(1, order):
            found = look_up(keys[length], pair_keys(context, words[:, length - 1]))
            if (found < 0).any():
                line = section.lines[int(np.argmax(found < 0))]
                raise _damaged(f"{name}, line {line}", f"the start of this n-gram is not among the {length}-grams")
            context = found + sum(map(len, keys[:length]))
        level, rows = np.unique(pair_keys(context, words[:, -1]), return_index=True)
        keys.append(level)
        values.append(np.array(section.values).reshape(-1, 2)[rows])
    for word in (START, END):
        if word not in keys[1]:
            raise _damaged(name, f"it has no 1-gram{RESERVED[word]}")
    values[-1][:, 1] = 0  # nothing backs off from the top order
    log_prob, backoff = np.ascontiguousarray(_LN10 * np.concatenate(values).T, np.float32)
    return LanguageModel(*unpair(np.concatenate(keys)), log_prob, backoff, np.array([len(level) for level in keys[1:]]))


class _Section:
    def __init__(self) -> None:
        self.words, self.values, self.lines = array("i"), array("d"), array("q")


def _sections(lines: Iterable[str], name: str, vocabulary: Vocabulary) -> Iterator[_Section]:
    number_of = cache(lambda spelling: vocabulary[unescape("<unk>" if spelling == "<UNK>" else spelling)])
    numbered = ((number, text) for number, line in enumerate(lines, 1) if (text := line.strip(" \t\r\n")))
    if not any(line == "\\data\\" for _, line in numbered):
        raise _damaged(name, "it has no line \\data\\")
    declared: dict[int, int] = {}
    order, section = 0, _Section()
    for number, line in numbered:
        if line in ("\\end\\", f"\\{order + 1}-grams:"):
            if order and len(section.lines) != declared.get(order):
                raise _damaged(
                    name, f"it has {len(section.lines):,} {order}-grams and declares {declared.get(order, 0):,}"
                )
            if order == 1 and UNKNOWN not in section.words:
                section.words.append(UNKNOWN)
                section.values.extend((_UNLISTED_UNKNOWN, 0))
            if order:
                yield section
            if line == "\\end\\" and order == len(declared) > 0:
                return
            order, section = order + 1, _Section()
        elif not order:
            if not (match := _DECLARED.fullmatch(line)):
                raise _damaged(f"{name}, line {number}", "a line such as ngram 1=100 should be here")
            declared[int(match[1])] = int(match[2])
        else:
            fields = [field for field in line.replace("\t", " ").split(" ") if field]
            if not (values := _values(fields, order)):
                raise _damaged(f"{name}, line {number}", f"this is not a log-probability with a {order}-gram")
            section.words.extend(map(number_of, fields[1 : order + 1]))
            section.values.extend(values)
            section.lines.append(number)
    raise _damaged(name, "it ends too soon")


def _values(fields: list[str], order: int) -> tuple[float, float] | None:
    try:
        log_prob, backoff = float(fields[0]), float(fields[-1]) if len(fields) == order + 2 else 0.0
    except ValueError:
        return None
    sound = len(fields) - order in (1, 2) and log_prob <= 0 and backoff < 1000
    return (max(log_prob, _UNLISTED_UNKNOWN), max(backoff, _UNLISTED_UNKNOWN)) if sound else None


def _damaged(place: str, fault: str) -> SeqlensError:
    return SeqlensError(f"{place}: {fault}. Give a whole language model in the ARPA text format.")
