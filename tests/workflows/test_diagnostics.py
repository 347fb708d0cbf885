"""The warnings about answers in which something was probably lost."""

import json
import shutil

import numpy as np
import pytest
from helpers import SMALL, reversal_pairs

import seqlens
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.lengths import ExpectedLengths
from seqlens.inference.diagnostics import Diagnostics
from seqlens.search.config import SearchConfig


def warnings_for(caplog, expected, *answers):
    """Each answer is a source and its output, in tokens of one character."""
    examples = [Example(source, line=line) for line, (source, _) in enumerate(answers, 1)]
    predictions = [
        Prediction([Candidate(output, 0, 0, list(output), [], None, False)], source_tokens=[*source, "</s>"])
        for source, output in answers
    ]
    diagnostics = Diagnostics("line")
    for part in zip(examples, predictions, strict=True):
        diagnostics.note_lengths([part], expected)
    diagnostics.warn()
    return caplog.messages


def test_each_kind_of_loss_names_its_lines(caplog):
    answers = [("abcd", "ABC"), ("abcd" * 9, "ABCD" * 9), ("abcd", ""), ("abcdabcdabc", "A"), ("ab", " ")]
    long, empty, short = warnings_for(caplog, ExpectedLengths(max_source=20, min_ratio=0.5), *answers)
    assert "far longer" in long and long.endswith("1 (line 2).")
    assert "Empty outputs" in empty and empty.endswith("2 (lines 3, 5).")
    assert "far too short" in short and short.endswith("1 (line 4).")


def test_an_empty_output_is_no_fault_where_training_had_empty_targets(caplog):
    assert not warnings_for(caplog, ExpectedLengths(20, 0.5, may_be_empty=True), ("abcdabcd", ""))


def test_the_bounds_let_nearly_all_training_pairs_through_but_not_a_stray_long_one():
    rng = np.random.default_rng(0)
    sources = np.append(rng.integers(5, 30, 5000), 900)
    targets = np.maximum(1, sources * rng.normal(1.1, 0.15, len(sources))).astype(int)
    config = SearchConfig().fitted(sources, targets)
    assert 30 <= config.warn_source_tokens < 70
    assert 0.4 < config.warn_ratio < 0.8
    assert np.mean(targets < config.warn_ratio * sources) < 0.002


def test_no_output_is_too_short_where_lengths_are_unrelated():
    rng = np.random.default_rng(0)
    assert SearchConfig().fitted(rng.integers(5, 300, 1000), rng.integers(5, 20, 1000)).warn_ratio == 0


def test_predict_names_the_line_of_a_long_input_and_of_an_unknown_symbol(cli, trained, write):
    status, output, messages = cli("predict", trained.path, write("abc\nab9\n" + "abcdefgh" * 4 + "\nfed\n", "in.txt"))
    assert status == 0
    assert len(output.splitlines()) == 4
    (long,) = [line for line in messages.splitlines() if "far longer" in line]
    (unknown,) = [line for line in messages.splitlines() if "unknown" in line]
    assert "(line 3)" in long
    assert "'9'" in unknown and "(line 2)" in unknown


def test_predict_mentions_what_it_read_as_a_twin(cli, trained, write):
    _, output, messages = cli("predict", trained.path, write("abc\nAbc\nabé\n", "in.txt"))
    assert output.splitlines()[0] == output.splitlines()[1]
    assert "'A' as 'a', 'é' as 'e' (lines 2, 3)" in messages
    assert "warning" not in messages


def test_inputs_like_those_in_training_get_no_warning(trained, caplog):
    trained.predict([source for source, _ in reversal_pairs(300, seed=5)])
    assert not caplog.messages


def test_a_folder_that_recorded_no_lengths_warns_beyond_its_training_limit(trained, tmp_path, caplog):
    folder = shutil.copytree(trained.path, tmp_path / "older")
    config = json.loads((folder / "config.json").read_text())
    del config["search"]["warn_source_tokens"], config["search"]["warn_ratio"]
    config["training"]["max_tokens"] = 40
    (folder / "config.json").write_text(json.dumps(config))
    seqlens.load(folder).predict(["a" * 40, "a" * 41])
    assert [message.endswith("1 (input 2).") for message in caplog.messages if "far longer" in message] == [True]


@pytest.mark.parametrize("repeats", [1, 5])
def test_a_fine_tuned_model_is_used_to_the_lengths_of_both_sets(tmp_path, caplog, repeats):
    pairs = reversal_pairs(60)
    first = [(source * repeats, target) for source, target in pairs]
    second = [(source * (6 - repeats), target) for source, target in pairs]
    settings = SMALL | {"tokens.source": "characters"}
    base = seqlens.train(first, out=tmp_path / "a", preset="lstm", settings=settings, steps=1, report=False)
    tuned = seqlens.train(second, out=tmp_path / "b", init=base.path, steps=1, report=False)
    caplog.clear()
    tuned.predict(["abcdef" * 5, "abcdef" * 9])
    assert [message.endswith("1 (input 2).") for message in caplog.messages if "far longer" in message] == [True]
