import json
import random
import signal
import subprocess

import pytest
from helpers import SEQLENS, write_pairs
from safetensors import safe_open

import seqlens
from seqlens.reproduction import job
from seqlens.reproduction.claims import Verdict, claims
from seqlens.reproduction.corpus import PreparedCorpus, tokenised
from seqlens.reproduction.experiments import EXPERIMENTS, runs_of, settings_of
from seqlens.reproduction.figures import PAPER_FIGURES
from seqlens.reproduction.measure import padded_accuracy
from seqlens.reproduction.results import Run
from seqlens.workflows.config import preset_layer, resolve, settings_layer

RUNS = runs_of(EXPERIMENTS)
FRENCH = {"cat": "chat", "dog": "chien", "sees": "voit", "one": "un", "red": "rouge", "small": "petit"}


@pytest.fixture
def small(monkeypatch):
    """Narrow models and few test pairs, for jobs that run in this process."""
    narrow = {"model.encoder.hidden": 32, "model.decoder.hidden": 32}
    monkeypatch.setattr(job, "settings_of", lambda run: settings_of(run) | narrow)
    monkeypatch.setattr(job, "TEST_PAIRS", 60)


def sentences(count, seed=0):
    rng = random.Random(seed)
    drawn = [rng.choices(list(FRENCH), k=rng.randint(3, 6)) for _ in range(count)]
    return [(" ".join(words).title() + "!", " ".join(map(FRENCH.get, words)) + "\u202f!") for words in drawn]


def test_every_claim_and_figure_has_an_experiment_that_trains_its_models():
    needed = [run for claim in claims() for run in claim.runs] + [
        run for figure in PAPER_FIGURES for run in figure.runs
    ]
    assert {run.name for run in needed} == {run.name for run in RUNS}
    assert {f"figure-{number}" for number in range(2, 11)} <= {figure.name for figure in PAPER_FIGURES}
    for run in RUNS:
        model = resolve(preset_layer(run.architecture), settings_layer(settings_of(run))).model
        if run.architecture != "ao" and run.cell == "gru":
            assert model.encoder.cell.reset == model.decoder.cell.reset == "before"


def test_one_seed_under_the_floor_is_a_miss():
    claim = next(each for each in claims() if each.run == Run("one-to-one", "aed"))
    verdicts = [Verdict(claim, values, []) for values in ([100, 100, 99.85], [100, 99.9], [])]
    assert [each.holds for each in verdicts] == [False, True, None]
    assert verdicts[0].measured == "99.95% (99.85% to 100.00%)"


def test_the_paper_s_accuracy_counts_padding_and_the_end():
    assert padded_accuracy(["1 2 3", "1 3", "2 2 2"], ["1 2 3", "1 2", "2"]) == pytest.approx(100 * 10 / 12)


def test_a_run_is_kept_extended_and_shown(small, cli, tmp_path, monkeypatch):
    flags = "reproduce", "tree", "--out", tmp_path, "--jobs", 1, "--device", "cpu", "--steps"
    status, output, _ = cli(*flags, 2)
    assert status == 0 and "Missed: Word accuracy (VED with GRU, one-to-one)" in output
    assert [job.Job(tmp_path, Run("one-to-one", "ved"), steps).is_done() for steps in (1, 2, 3)] == [True, True, False]
    monkeypatch.setattr(job, "settings_of", lambda run: {"training.clip": 3})  # as in another release
    assert "Resuming from step 2" in cli(*flags, 3)[2]

    (row,) = [each for each in json.loads((tmp_path / "reproduction.json").read_text())["claims"] if each["values"]][:1]
    assert (row["steps"], row["holds"], row["published"]) == ([3], False, "100%")
    page = (tmp_path / "reproduction.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("3 of 6,000", "not yet", "Not trained yet: AED with GRU", "Tree and mirror"))
    drawn = {file.name for file in (tmp_path / "figures").iterdir()}
    assert drawn == {f"{name}.{form}" for name in ("one-to-one", "figure-5", "figure-10") for form in ("svg", "png")}


def test_translation_learns_the_corpus_s_dictionary(small, tmp_path):
    corpus = write_pairs(tmp_path / "pairs.tsv", [*sentences(1200), ("cat " * 16, "chat")])
    found = seqlens.reproduce("translation", out=tmp_path, corpus=corpus, steps=120, jobs=1, device="cpu").summary
    measured = found["models"]["translation-ao-gru-1"]
    assert measured["partners"] == FRENCH
    assert found["claims"][-1]["values"] == [100] and found["models"]["translation-aed-gru-1"]["bleu"] > 20

    prepared = PreparedCorpus(tmp_path / "corpus")
    trained_on = prepared.train.read_text(encoding="utf-8")
    sources = [
        {json.loads(line)["source"] for line in file.read_text(encoding="utf-8").splitlines()}
        for file in (prepared.train, prepared.valid, prepared.test)
    ]
    assert len(set.union(*sources)) == sum(map(len, sources)) and "cat " * 16 not in trained_on
    with pytest.raises(seqlens.SeqlensError, match="models of another corpus"):
        seqlens.reproduce("translation", out=tmp_path, corpus=sentences(1200, seed=1))
    assert prepared.train.read_text(encoding="utf-8") == trained_on


def test_words_are_lower_case_and_apart_from_punctuation():
    assert tokenised("L'Été, dit-il\u202f: inter\xadnet!") == [
        "l",
        "'",
        "été",
        ",",
        "dit",
        "-",
        "il",
        ":",
        "internet",
        "!",
    ]


def test_workers_save_when_the_command_is_stopped(tmp_path):
    command = [*SEQLENS, "reproduce", "non-gated", "--out", tmp_path, "--jobs", "2", "--device", "cpu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        started = (line for line in process.stderr if "Device:" in line)
        names = {next(started).split(":")[0] for _ in range(2)}
        training = next(line for line in process.stderr if "valid: loss" in line).split(":")[0]
        process.send_signal(signal.SIGTERM)
        rest = process.stderr.read()
    assert process.returncode == 128 + signal.SIGTERM and "run the same command again" in rest
    assert names == {"one-to-one-ao-tanh-1", "escan-ao-tanh-1"}
    with safe_open(tmp_path / "models" / training / "checkpoint/state.safetensors", "pt") as checkpoint:
        progress = json.loads(checkpoint.metadata()["progress"])
    assert progress["step"] > progress["history"][0]["step"]  # the validation alone would have saved its own step


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trees"], "Did you mean tree?"),
        (["translation"], "--corpus DATA"),
        (["--steps", "0"], "at least 1"),
        (["translation", "--corpus", "missing.tsv"], "missing.tsv"),
    ],
)
def test_a_bad_request_trains_nothing(cli, tmp_path, arguments, message):
    status, _, error = cli("reproduce", *arguments, "--out", tmp_path / "out")
    assert status == 1 and message in error and not (tmp_path / "out").exists()


def test_a_model_s_report_has_the_analyses_that_apply(trained, pairs_file, tmp_path):
    explanation = seqlens.explain(trained, pairs_file, limit=100, held_out=20)
    states = explanation.summary["states"]
    assert sum(each["translation"] == each["word"].upper() for each in states["dictionary"]) >= 7
    assert states["blinding"]["usual"] > states["blinding"]["without_decoder_inputs"]
    assert states["tree"] is None and states["two_readouts"] is None
    assert "The dictionary that it implies" in explanation.save(tmp_path).read_text(encoding="utf-8")
