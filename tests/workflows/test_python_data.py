"""The public functions on tables in Python, and `evaluate` with more references."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, reversal_pairs

import seqlens

PAIRS = reversal_pairs(12, seed=3)
WORDS = [word for word, _ in PAIRS]


def test_a_model_remembers_the_columns_of_a_data_frame(tmp_path):
    table = pd.DataFrame(reversal_pairs(60), columns=["plain", "mirror"])[["mirror", "plain"]]
    reading = seqlens.ReadOptions(source="plain", target="mirror")
    quick = {"preset": "lstm", "settings": SMALL, "steps": 2, "report": False}
    seqlens.train(table[:50], valid=table[50:], out=tmp_path, reading=reading, **quick)
    model = seqlens.load(tmp_path)
    assert ["".join(each.source_tokens[:-1]) for each in model.search(table[:2])] == list(table["plain"][:2])
    assert model.score(table[:2]) == model.score(reversal_pairs(2))


def test_a_table_gives_what_its_pairs_give(trained):
    table = pd.DataFrame([*PAIRS[:5], (None, "X"), *PAIRS[5:]], columns=["word", "mirror"])
    outputs = trained.predict(WORDS)
    assert trained.predict(table) == trained.predict(table["word"]) == [*outputs[:5], "", *outputs[5:]]
    assert trained.evaluate(table) == trained.evaluate(PAIRS)
    assert trained.score(table)[5] is None
    np.testing.assert_array_equal(trained.embed(table), seqlens.embed(trained, table["word"]).vectors)
    assert len(seqlens.align(table, model=trained).links) == len(table)


def test_every_reference_counts(trained, write, cli):
    outputs = trained.predict(WORDS)
    first = [*outputs[:6], *["wrong"] * 6]
    second = [*["wrong"] * 9, *outputs[9:]]
    assert trained.evaluate(WORDS, reference=[first])["accuracy"] == 50
    assert trained.evaluate(zip(WORDS, first, strict=True), reference=[second])["accuracy"] == 75

    columns = {"t.src": WORDS, "t.ref0": first, "t.ref1": second}
    source, *references = [write("\n".join(lines), name) for name, lines in columns.items()]
    assert trained.evaluate([source, *references])["accuracy"] == 75
    for arguments in (["--reference", *references], [references[0], "--reference", references[1]], references):
        scores = json.loads(cli("evaluate", trained.path, source, *arguments, "--json")[1])
        assert (scores["accuracy"], scores["examples"]) == (75, 12)


def test_references_for_each_row_are_refused(trained):
    with pytest.raises(seqlens.SeqlensError, match="has 2 values but the given data has 12 rows"):
        trained.evaluate(PAIRS, reference=[["a", "b"]] * 12)
