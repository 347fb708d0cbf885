import json
import math
import subprocess

import pytest
from helpers import SEQLENS, SMALL, reversal_pairs, write_pairs

import seqlens

LINES = ["abc", "", "  ", "hgf\u2028a", "null", "a" * 10_001, "fed", "b" * 1_000_001, "cab"]


@pytest.fixture
def inputs(tmp_path):
    def write(*lines):
        (tmp_path / "in.txt").write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / "in.txt"

    return write


def test_n_lines_in_give_n_lines_out_from_a_file_and_from_a_pipe(cli, trained, inputs):
    file = inputs(*LINES)
    status, output, messages = cli("predict", trained.path, file)
    lines = output.removesuffix("\n").split("\n")
    assert (status, len(lines)) == (0, len(LINES))
    assert [lines[n] for n in (0, 1, 2, 5, 6, 7, 8)] == ["CBA", "", "", "", "DEF", "", "BAC"]
    assert "line 6: it has 10,001 tokens" in messages
    assert "line 8:" in messages
    assert "unknown: 5 in all" in messages
    piped = subprocess.run([*SEQLENS, "predict", trained.path], input=file.read_bytes(), capture_output=True)
    assert piped.stdout.decode() == output


def test_a_pipe_is_answered_line_by_line_and_may_close_early(trained):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*SEQLENS, "predict", trained.path, "-"], **pipes, text=True) as process:
        for word in ("abc", "fed"):
            print(word, file=process.stdin, flush=True)
            assert process.stdout.readline() == word[::-1].upper() + "\n"
        process.stdout.close()
        print("cab", file=process.stdin, flush=True)
        process.stdin.close()
        assert process.stderr.read() == ""


def test_json_gives_confidences_positions_and_candidates(cli, trained, inputs):
    first, empty = map(json.loads, cli("predict", trained.path, inputs("abcd", " "), "--nbest", 3)[1].splitlines())
    assert (first["text"], first["tokens"], first["source_tokens"][:4]) == ("DCBA", list("DCBA"), list("abcd"))
    assert len(first["source_positions"]) == 4
    assert math.exp(first["log_prob"]) <= math.prod(first["confidences"]) <= 1
    scores = [candidate["score"] for candidate in first["nbest"]]
    assert (len(scores), scores) == (3, sorted(scores, reverse=True))
    assert (empty["text"], empty["nbest"]) == ("", [])
    assert trained.score([("abcd", "DCBA")]) == [pytest.approx(first["log_prob"], abs=1e-4)]


def test_output_goes_to_a_file_but_never_over_the_input(cli, trained, inputs, tmp_path):
    file = inputs("bc", "ed")
    assert cli("predict", trained.path, file, "--prefix", "a", "--output", tmp_path / "out.txt")[:2] == (0, "")
    assert (tmp_path / "out.txt").read_text() == "CBA\nDEA\n"
    assert cli("predict", trained.path, file, "--output", file)[0] == 1
    assert file.read_text() == "bc\ned"


@pytest.mark.parametrize(
    "flags", [["--beam", 0], ["--beam", 100_000], ["--nbest", 5, "--beam", 2], ["--batch-size", 0]]
)
def test_impossible_searches_are_refused(flags, cli, trained, inputs):
    status, output, messages = cli("predict", trained.path, inputs("abc"), *flags)
    assert (status, output) == (1, "")
    assert flags[0] in messages


def test_a_cut_off_output_is_reported(trained, caplog):
    model = seqlens.load(trained.path)
    model.predictor.config = model.predictor.config.model_copy(update={"max_ratio": 0, "max_extra": 4})
    assert model.predict(["abc", "abcdef"], beam=1) == ["CBA", "FEDC"]
    assert "cut off" in caplog.text
    assert "(input 2)" in caplog.text


def test_a_very_long_input_is_batched_alone(trained, monkeypatch):
    sizes = []
    make_batch = trained.predictor.make_batch

    def spy(examples, sources):
        batch = make_batch(examples, sources)
        sizes.append(batch.sources["source"].shape)
        return batch

    monkeypatch.setattr(trained.predictor, "make_batch", spy)
    monkeypatch.setattr(type(trained.predictor.config), "limit", lambda config, length: 10)
    assert trained.predict(["abc"] * 50 + ["ab" * 2500] + ["fed"] * 50)[-1] == "DEF"
    assert sorted(sizes) == [(1, 5001), (100, 4)]


def test_an_ensemble_needs_one_vocabulary(cli, trained, pairs_file, inputs, tmp_path):
    options = {"preset": "lstm", "settings": SMALL, "steps": 1, "report": False}
    weak = seqlens.train(pairs_file, out=tmp_path / "weak", **options)
    other = seqlens.train([("x", "y"), ("z", "y")], out=tmp_path / "other", **options)
    (alone,) = trained.search(["abc"])
    together = json.loads(cli("predict", trained.path, inputs("abc"), "--with", weak.path, "--json")[1])
    assert together["text"] == "CBA"
    assert together["log_prob"] < alone.candidates[0].log_prob - 1
    assert "different vocabularies" in cli("predict", trained.path, inputs("abc"), "--with", other.path)[2]


def test_evaluate_takes_repeated_rows_as_several_references(cli, trained, tmp_path):
    data = write_pairs(tmp_path / "test.tsv", [("abc", "AAA"), ("abc", "CBA"), ("fedc", "CDEF"), ("cab", "BAA")])
    scores = json.loads(cli("evaluate", trained.path, data, "--json")[1])
    assert scores == trained.evaluate(data)
    assert (scores["examples"], scores["accuracy"], scores["edit_error"]) == pytest.approx((3, 200 / 3, 10))
    assert [(row["min_length"], row["accuracy"]) for row in scores["by_length"]] == [(3, 50), (4, 100)]
    assert {"token_accuracy", "chrf", "perplexity"} <= set(scores)
    assert "66.67" in cli("evaluate", trained.path, data)[1]


def test_score_keeps_a_line_for_every_row(cli, trained, tmp_path):
    data = write_pairs(tmp_path / "test.tsv", [("abc", "CBA"), ("abc", ""), ("abc", "ABC")])
    right, skipped, wrong = cli("score", trained.path, data)[1].splitlines()
    assert (float(wrong) < -3 < float(right) < 0, skipped) == (True, "")


def test_explain_writes_its_files_with_the_users_text_first(cli, trained, tmp_path):
    data = write_pairs(tmp_path / "test.tsv", reversal_pairs(40, seed=9))
    assert cli("explain", trained.path, data, "--out", tmp_path / "r", "--limit", 30, "--text", "hahaha")[0] == 0
    assert "hahaha" in (tmp_path / "r" / "report.html").read_text()
    assert list((tmp_path / "r" / "figures").glob("*.svg"))
    saved = json.loads((tmp_path / "r" / "summary.json").read_text())["heads"]
    assert saved == seqlens.explain(trained, data, limit=30).heads
    assert [head["site"] for head in saved] == ["cross"]
