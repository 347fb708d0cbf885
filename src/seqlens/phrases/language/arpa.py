r"""Language models in the ARPA text format, which KenLM, SRILM and Moses read and write.

After `\data\`, a file declares how many n-grams it has of each order. A section for each order follows, with a line for
each n-gram: its log10 probability, its words, and perhaps its log10 back-off weight. `\end\` closes the file.
"""

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
from jaxtyping import Int32, Int64, Shaped

from seqlens.core.errors import SeqlensError
from seqlens.phrases.arrays import find_sorted, pack_pairs, starts_from_lengths, unpack_pairs
from seqlens.phrases.escaping import escape, unescape
from seqlens.phrases.language.model import END, RESERVED, START, UNKNOWN, LanguageModel
from seqlens.phrases.sentences import Vocabulary

_LN10 = math.log(10)
_LINES_PER_CHUNK = 50_000
_MIN_LOG10 = -100.0  # the floor of all values, and what KenLM gives the unknown word where a file leaves it out
_MAX_LOG10_BACKOFF = 1000
_DATA_MARKER = "\\data\\"
_END_MARKER = "\\end\\"
_COUNT_LINE = re.compile(r"ngram +([0-9]{1,2}) *= *([0-9]{1,12})")


def arpa_text(model: LanguageModel, words: Sequence[str]) -> Iterator[str]:
    """Yield the text of a model's ARPA file in chunks. `words` has the word of each id."""
    escaped_words = np.array([escape(word) for word in words], object)
    count_lines = [f"ngram {order}={size}\n" for order, size in enumerate(model.sizes, 1)]
    yield f"{_DATA_MARKER}\n" + "".join(count_lines)
    level_starts = 1 + starts_from_lengths(model.sizes)
    for order in range(1, len(level_starts)):
        yield f"\n\\{order}-grams:\n"
        level_end = level_starts[order]
        for start in range(level_starts[order - 1], level_end, _LINES_PER_CHUNK):
            rows = np.arange(start, min(start + _LINES_PER_CHUNK, level_end))
            yield _format_ngrams(model, rows, order, escaped_words)
    yield f"\n{_END_MARKER}\n"


def _format_ngrams(
    model: LanguageModel, rows: Int64[np.ndarray, " ngram"], order: int, escaped_words: Shaped[np.ndarray, " word"]
) -> str:
    """Return the lines of some n-grams of one order."""
    word_columns = []  # from the last word to the first
    prefixes = rows
    for _ in range(order):
        word_columns.append(escaped_words[model.word[prefixes]].tolist())
        prefixes = model.context[prefixes]

    columns = [(model.log_prob[rows] / _LN10).tolist(), *reversed(word_columns)]
    template = "%.7g\t" + " ".join(["%s"] * order)
    if order < len(model.sizes):
        columns.append((model.backoff[rows] / _LN10).tolist())
        template += "\t%.7g"
    template += "\n"
    return "".join([template % fields for fields in zip(*columns, strict=True)])


class _Section:
    """The n-grams of one order, as they are read."""

    def __init__(self) -> None:
        self.words = array("i")  # the ids of each n-gram's words
        self.values = array("d")  # each n-gram's log10 probability and log10 back-off weight
        self.line_numbers = array("q")


def read_arpa(lines: Iterable[str], name: str, vocabulary: Vocabulary) -> LanguageModel:
    """Read a language model from the lines of an ARPA file.

    Args:
        lines: The lines of the file.
        name: The file's name, for error messages.
        vocabulary: Gives the words their ids. Words that it lacks are added to it.
    """
    # Both lists have an array for each order, starting with the empty n-gram.
    keys = [np.zeros(1, np.int64)]
    values = [np.zeros((1, 2))]
    for order, section in enumerate(_read_sections(lines, name, vocabulary), 1):
        words = np.array(section.words, np.int32).reshape(-1, order)
        contexts = _context_rows(words, keys, section.line_numbers, name)
        level_keys, first_listed = np.unique(pack_pairs(contexts, words[:, -1]), return_index=True)
        keys.append(level_keys)
        values.append(np.array(section.values).reshape(-1, 2)[first_listed])

    for required in (START, END):
        if required not in keys[1]:
            raise _format_error(name, f"it has no 1-gram {RESERVED[required].lstrip()}")
    values[-1][:, 1] = 0  # nothing backs off from the top order

    context, word = unpack_pairs(np.concatenate(keys))
    log_prob, backoff = np.ascontiguousarray(_LN10 * np.concatenate(values).T, np.float32)
    sizes = np.array([len(level_keys) for level_keys in keys[1:]])
    return LanguageModel(context, word, log_prob, backoff, sizes)


def _context_rows(
    words: Int32[np.ndarray, "ngram order"], keys: Sequence[np.ndarray], line_numbers: Sequence[int], name: str
) -> Int64[np.ndarray, " ngram"]:
    """Return the row of each n-gram without its last word. `keys` has the sorted keys of each lower order."""
    rows = np.zeros(len(words), np.int64)
    level_start = 0
    for length in range(1, words.shape[1]):
        level_start += len(keys[length - 1])
        indices = find_sorted(keys[length], pack_pairs(rows, words[:, length - 1]))
        missing = np.flatnonzero(indices < 0)
        if len(missing):
            place = f"{name}, line {line_numbers[missing[0]]}"
            raise _format_error(place, f"the start of this n-gram is not among the {length}-grams")
        rows = level_start + indices
    return rows


def _read_sections(lines: Iterable[str], name: str, vocabulary: Vocabulary) -> Iterator[_Section]:
    """Yield the n-grams of each order, from 1, checking them against the counts that the file declares."""

    @cache
    def word_id(escaped: str) -> int:
        if escaped == "<UNK>":
            escaped = "<unk>"
        return vocabulary[unescape(escaped)]

    declared_sizes: dict[int, int] = {}
    order = 0  # of the current section; 0 among the declarations
    section = _Section()
    for line_number, line in _data_lines(lines, name):
        if line in (_END_MARKER, f"\\{order + 1}-grams:"):
            if order > 0:
                yield _completed(section, order, declared_sizes, name)
                if line == _END_MARKER and order == len(declared_sizes):
                    return
            order += 1
            section = _Section()
        elif order == 0:
            match = _COUNT_LINE.fullmatch(line)
            if not match:
                raise _format_error(f"{name}, line {line_number}", "a line such as ngram 1=100 should be here")
            declared_sizes[int(match[1])] = int(match[2])
        else:
            fields = [field for field in line.replace("\t", " ").split(" ") if field]
            values = _parse_values(fields, order)
            if values is None:
                raise _format_error(f"{name}, line {line_number}", f"this is not a log-probability with a {order}-gram")
            section.words.extend(map(word_id, fields[1 : order + 1]))
            section.values.extend(values)
            section.line_numbers.append(line_number)
    raise _format_error(name, "it ends too soon")


def _data_lines(lines: Iterable[str], name: str) -> Iterator[tuple[int, str]]:
    r"""Yield the number and the text of each line after `\data\` that is not blank."""
    started = False
    for line_number, line in enumerate(lines, 1):
        text = line.strip(" \t\r\n")
        if not started:
            started = text == _DATA_MARKER
        elif text:
            yield line_number, text
    if not started:
        raise _format_error(name, f"it has no line {_DATA_MARKER}")


def _completed(section: _Section, order: int, declared_sizes: dict[int, int], name: str) -> _Section:
    """Check the size of a section that has ended, and add the unknown word to 1-grams that lack it."""
    size = len(section.line_numbers)
    if size != declared_sizes.get(order):
        raise _format_error(name, f"it has {size:,} {order}-grams and declares {declared_sizes.get(order, 0):,}")
    if order == 1 and UNKNOWN not in section.words:
        section.words.append(UNKNOWN)
        section.values.extend((_MIN_LOG10, 0))
    return section


def _parse_values(fields: list[str], order: int) -> tuple[float, float] | None:
    """Return the log10 probability and back-off weight on an n-gram's line, or None if the line is malformed."""
    has_backoff = len(fields) == order + 2
    if len(fields) != order + 1 and not has_backoff:
        return None
    try:
        log_prob = float(fields[0])
        backoff = float(fields[-1]) if has_backoff else 0.0
    except ValueError:
        return None
    if log_prob <= 0 and backoff < _MAX_LOG10_BACKOFF:  # NaN fails both tests
        return max(log_prob, _MIN_LOG10), max(backoff, _MIN_LOG10)
    return None


def _format_error(place: str, fault: str) -> SeqlensError:
    return SeqlensError(f"{place}: {fault}. Give a whole language model in the ARPA text format.")
