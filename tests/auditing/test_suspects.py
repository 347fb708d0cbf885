"""Each kind of fault is found, named and mended."""

import pytest
from auditing.spelling import RuleNetworks, lexicon, pronounce

from seqlens.auditing.judge import Judge, Lessons
from seqlens.auditing.rows import as_pairs
from seqlens.auditing.suspects import find_suspects
from seqlens.auditing.units import TextUnits
from seqlens.core.examples import Example
from seqlens.data.readers import Columns
from seqlens.data.tokens.segmenters import Characters
from seqlens.data.tokens.spaced import Symbols
from seqlens.report.audit_data import AuditData, audit_findings

CLEAN = lexicon(500)


def audited(examples):
    rows = as_pairs(examples, folds=2)
    lessons = Lessons(rows, TextUnits(Characters(False), False), TextUnits(Symbols(), True))
    return find_suspects(rows, Judge(lessons, RuleNetworks()))


def numbered(pairs):
    return [Example(*pair, line=line) for line, pair in enumerate(pairs, 1)]


def findings(suspects):
    data = AuditData("pairs.tsv", "line", Columns(), len(CLEAN), suspects, by_words=True)
    return [finding.headline for finding in audit_findings(data)]


def test_each_fault_gets_its_reason_and_the_right_suggestion():
    pairs = list(CLEAN)
    pairs[10] = CLEAN[10][::-1]
    pairs[20] = (CLEAN[20][0], CLEAN[21][1])
    pairs[30] = (CLEAN[30][0], CLEAN[300][1])
    pairs[40] = ("abcdef", "ɑ β ħ δ ε ɸ")
    pairs[50] = (CLEAN[50][0], CLEAN[50][0])
    pairs[60] = (CLEAN[400][0], CLEAN[400][1] + " ɑ")
    suspects = audited(numbered(pairs))
    assert {suspect.example.line: (suspect.reason, suspect.suggestion) for suspect in suspects[:6]} == {
        11: ("swapped columns", CLEAN[10][1]),
        21: ("shifted rows", CLEAN[20][1]),
        31: ("unrelated target", CLEAN[30][1]),
        41: ("odd token", pronounce("abcdef")),
        51: ("untranslated copy", CLEAN[50][1]),
        61: ("conflicting duplicates", CLEAN[400][1]),
    }
    assert [suspect.odd_unit for suspect in suspects if suspect.example.line == 41] == ["ħ"]
    assert [suspect.score for suspect in suspects] == sorted((suspect.score for suspect in suspects), reverse=True)
    assert [suspect.reason for suspect in suspects].count("swapped columns") == 1
    assert [suspect.reason for suspect in suspects].count("shifted rows") == 1
    assert findings(suspects) == ["6 of the 500 pairs are likely to be wrong."]


@pytest.mark.parametrize("target", [pronounce, str, lambda word: "ɑ"], ids=["sounds", "copies", "constant"])
def test_clean_data_raises_no_alarm(target):
    assert findings(audited(numbered((word, target(word)) for word, _ in CLEAN))) == [
        "None of the 500 pairs is likely to be wrong."
    ]


def test_a_missing_line_is_found_though_it_spoils_a_third_of_the_file():
    sources, targets = zip(*CLEAN, strict=True)
    suspects = audited(numbered(zip(sources, targets[:330] + targets[331:], strict=False)))
    likely = [suspect for suspect in suspects if suspect.score > 0.5]
    assert len(likely) >= 160 and min(suspect.example.line for suspect in likely) == 331
    assert findings(suspects)[1].startswith("The targets are out of step from line 331 to 49")
    assert all(suspect.suggestion == pronounce(suspect.example.source) for suspect in likely)


@pytest.mark.parametrize("on_one_line", [True, False])
def test_targets_that_are_meant_to_differ_are_no_conflict(on_one_line):
    """They are meant to if one row gives them, or if many inputs have several."""
    varied = CLEAN[:1] if on_one_line else CLEAN[:150]
    lines = [1] if on_one_line else range(501, 651)
    variants = [Example(source, f"{target} ɑ", line=line) for (source, target), line in zip(varied, lines, strict=True)]
    suspects = audited([*numbered(CLEAN), *variants])
    assert not [suspect for suspect in suspects if suspect.reason == "conflicting duplicates" and suspect.score > 0.5]
