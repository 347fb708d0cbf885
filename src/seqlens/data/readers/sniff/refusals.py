"""Refuse text that holds no pairs, though it could pass for a table or for one of two parallel files."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import reading_option
from seqlens.data.readers.sniff.json_sniff import has_message_a_line, is_one_object
from seqlens.data.readers.tables.preview import Preview, mostly, share
from seqlens.data.readers.tables.xml_stream import is_markup_document

_M2_EDIT = re.compile(r"A -?\d+ -?\d+\|\|\|")
_CONLL_ID = re.compile(r"\d{1,4}([-.]\d+)?")  # a word, the range of a contraction, or an empty node
_MIN_CONLL_COLUMNS = 8
_SPAN_TAG = re.compile(r"O|[BIESLU]-[\w.-]+")
_TIME = r"(\d+:)?\d\d?:\d\d[,.]\d+"
_CUE = re.compile(rf"\s*{_TIME} *--> *{_TIME}|{_TIME},{_TIME}$|Dialogue: *[^,]*,{_TIME},{_TIME},")
_SUBTITLE_HEADER = re.compile(r"WEBVTT( |$)|\[Script Info\]$")
_LINES_BEFORE_CUE = 3


@dataclass(frozen=True)
class _Refusal:
    """A format that is not read.

    Attributes:
        recognises: The test for it.
        what: Its name and what it holds, to follow "The file is".
        remedy: How to get pairs from it.
        fallback: The format that reads it as it stands.
    """

    recognises: Callable[[Preview], bool]
    what: str
    remedy: str
    fallback: str = "text"


def refuse_annotated(preview: Preview, *, parallel: bool = False) -> None:
    """Raise an error that names the format, if the file is in one that is not read.

    Args:
        preview: The start of the file.
        parallel: Whether the file is one of two that are to be parallel by line.
    """
    refusal = _find_refusal(preview)
    if refusal is not None:
        fallback = "text" if parallel else refusal.fallback
        raise SeqlensError(
            f"{preview.file.name} is {refusal.what}. {refusal.remedy}. "
            f"To read its lines as they stand, pass {reading_option('format', fallback)}."
        )


def annotated_format(preview: Preview) -> str | None:
    """Return the words that follow "The file is", if the file is in a format that is not read."""
    refusal = _find_refusal(preview)
    return None if refusal is None else refusal.what


def _find_refusal(preview: Preview) -> _Refusal | None:
    if not preview.lines:
        return None
    return next((refusal for refusal in _REFUSALS if refusal.recognises(preview)), None)


def _is_m2(preview: Preview) -> bool:
    lines = preview.lines
    return any(map(_M2_EDIT.match, lines)) and mostly(line.startswith("S ") or _M2_EDIT.match(line) for line in lines)


def _is_conll(preview: Preview) -> bool:
    """Return whether the lines are wide rows of annotation, numbered from 1 within each sentence."""
    if {"source", "target"} <= preview.options.columns.keys():
        return False  # The user wants a task on single words, such as form to lemma.
    sentences = [[line for line in paragraph if not line.startswith("#")] for paragraph in preview.paragraphs]
    sentences = [sentence for sentence in sentences if sentence]
    rows = [line.split() for sentence in sentences for line in sentence]
    if share(len(row) >= _MIN_CONLL_COLUMNS and _CONLL_ID.fullmatch(row[0]) for row in rows) < 0.9:
        return False
    start_at_one = mostly(re.match(r"1[-\s]", sentence[0]) for sentence in sentences)
    return start_at_one and mostly("_" in row for row in rows)


def _is_span_tagged(preview: Preview) -> bool:
    """Return whether the lines are words with tags such as B-PER and O, in sentences that blank lines set apart."""
    if {"source", "target"} <= preview.options.columns.keys() or len(preview.paragraphs) < 2:
        return False
    rows = [line.split() for line in preview.lines if not line.startswith("#")]
    # A row of a sentence and all its tags is an ordinary pair.
    tags = [row[-1] for row in rows if 2 <= len(row) <= 4 and _SPAN_TAG.fullmatch(row[-1])]
    has_long_sentences = len(rows) > 2 * len(preview.paragraphs)
    return has_long_sentences and len(tags) >= 0.95 * len(rows) and "O" in tags and len(set(tags)) > 1


def _are_subtitles(preview: Preview) -> bool:
    if _SUBTITLE_HEADER.match(preview.lines[0].strip()):
        return True
    has_early_cue = any(_CUE.match(line) and "\t" not in line for line in preview.lines[:_LINES_BEFORE_CUE])
    return has_early_cue and not mostly("\t" in line for line in preview.lines)


_REFUSALS = (
    _Refusal(
        _is_m2,
        "in the M2 format, which lists edits and not corrected sentences",
        "Apply one annotator's edits, and give each sentence, a tab and its correction",
    ),
    _Refusal(
        _is_conll,
        "in the CoNLL-U format or a like one, which has a line for each word and not for each example",
        "Write each sentence, a tab and its target on one line, or choose both the source's and the target's column "
        "for a task on single words",
        fallback="tsv",
    ),
    _Refusal(
        _is_span_tagged,
        "in a CoNLL format, which has a line for each word and its tag, and not for each example",
        "Write each sentence, a tab and its tags on one line",
        fallback="tsv",
    ),
    _Refusal(
        _are_subtitles,
        "a file of subtitles (SRT, WebVTT, ASS or the like), with times among its text",
        "The cues of two languages seldom match one to one, so align them first, and give each text, a tab and its "
        "translation",
    ),
    _Refusal(
        has_message_a_line,
        "a chat log, with one message on each line",
        'Put each exchange on one line, as {"messages": [...]}',
        fallback="jsonl",
    ),
    _Refusal(
        is_one_object,
        "one JSON object, and not a record for each example",
        'Write an array of objects or of pairs, as pandas does with `to_json(orient="records")`',
        fallback="json",
    ),
    _Refusal(
        is_markup_document,
        "an XML, SGML or HTML document, and of those only TMX and XLIFF are read",
        "Take its text out, and save the pairs as TSV, CSV or JSON Lines",
    ),
)
