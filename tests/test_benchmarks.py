"""How the benchmarks judge a row, and that every suite still fits the source. Nothing here depends on time."""

import ast
import math
import subprocess
import sys
from argparse import Namespace
from importlib import import_module

import numpy as np
import pytest
from helpers import ROOT, SMALL, reversal_pairs

import seqlens
from seqlens.core.examples import Example
from seqlens.training.updater import Updater

sys.path.insert(0, str(ROOT))  # the benchmarks are not installed with the package

from benchmarks import __main__ as entry_point
from benchmarks.common import training
from benchmarks.common.datasets import Splits
from benchmarks.common.errors import BenchmarkError
from benchmarks.common.processes import run
from benchmarks.common.rows import Baseline, Job, Row, Suite, at_least, at_most
from benchmarks.common.workspace import Workspace
from benchmarks.mechanisms import measures, vocabulary
from benchmarks.speed import fast_paths as paths
from benchmarks.speed import side_by_side, throughput, time_to_score
from benchmarks.speed.drivers import run_seqlens
from benchmarks.speed.systems import SYSTEMS
from seqlens.core import fast_paths

SOURCES = sorted((ROOT / "benchmarks").rglob("*.py"))


@pytest.fixture
def bench(tmp_path, capsys):
    """Runs `python -m benchmarks SUITE ...` in this process, and gives its status and standard output."""

    def command(suite, *arguments):
        capsys.readouterr()
        status = entry_point.main([suite, *arguments, "--work", str(tmp_path), "--data", str(tmp_path / "no-data")])
        return status, capsys.readouterr().out

    return command


@pytest.fixture
def judge(bench, monkeypatch):
    """Runs the command on a suite of the given rows."""

    def command(rows, *arguments, add_options=training.add_trial_options):
        monkeypatch.setattr(entry_point, "load_suite", lambda name: Suite(lambda options: rows, add_options))
        return bench("quality", *arguments)

    return command


def giving(**figures):
    return lambda job: figures


def raising(error):
    def measure(job):
        raise error

    return measure


@pytest.mark.parametrize(
    ("target", "value", "status", "verdict"),
    [
        (at_least("x", 2, aim=4), 1.9, 1, "floor missed"),
        (at_least("x", 2, aim=4), 2, 0, "floor met"),
        (at_least("x", 2, aim=4), np.float32(4), 0, "aim met"),
        (at_most("x", 4, aim=2), 4.1, 1, "floor missed"),
        (at_most("x", 4, aim=2), 4, 0, "floor met"),
        (at_most("x", 4, aim=0), 0, 0, "aim met"),
    ],
)
def test_a_figure_is_judged_by_its_floor_and_not_its_aim(judge, target, value, status, verdict):
    actual_status, output = judge([Row("a", giving(x=value), [target])])
    assert actual_status == status
    assert verdict in output


@pytest.mark.parametrize("target", [at_least("x", 1), at_most("x", 1)])
@pytest.mark.parametrize("figures", [{}, {"y": 1}, {"x": None}, {"x": math.nan}, {"x": math.inf}, {"x": -math.inf}])
def test_a_missing_or_non_finite_figure_fails_its_floor(judge, target, figures):
    rows = [Row("a", giving(**figures), [target])]
    for arguments in ([], ["--saved"], ["--resume"]):
        status, output = judge(rows, *arguments)
        assert status == 1
        assert "FAILED: a" in output


@pytest.mark.parametrize(("figures", "status"), [({"x": 1}, 0), ({"x": math.nan}, 1), ({}, 1)])
def test_a_row_without_floors_still_needs_finite_figures(judge, figures, status):
    assert judge([Row("a", giving(**figures))])[0] == status


@pytest.mark.parametrize("error", [BenchmarkError("no data"), AttributeError("renamed"), SystemExit(0)])
def test_a_row_that_crashes_fails_and_the_next_still_runs(judge, error):
    assert judge([Row("a", giving(x=1))])[0] == 0  # this older result must not stand in for the new one
    status, output = judge([Row("a", raising(error)), Row("b", giving(x=1))])
    assert status == 1
    assert str(error) in output
    assert "1 of 2 rows passed.\nFAILED: a\n" in output


def test_a_command_that_fails_raises_with_the_end_of_its_log(tmp_path):
    with pytest.raises(BenchmarkError, match=r"(?s)status 3.*last words"):
        run([sys.executable, "-c", "print('last words'); exit(3)"], tmp_path / "log")


def test_a_row_that_was_never_measured_fails(judge):
    status, output = judge([Row("a", giving(x=1))], "--saved")
    assert status == 1
    assert "a: It has not been measured." in output


def test_resuming_measures_only_the_unfinished_rows(judge):
    judge([Row("a", giving(x=111)), Row("b", raising(BenchmarkError("no data")))])
    rows = [Row("a", giving(x=222)), Row("b", giving(x=333))]
    status, output = judge(rows, "--resume")
    assert status == 0
    assert "111" in output
    assert "333" in output
    assert "222" in judge(rows)[1]


def test_resuming_an_interrupted_run_uses_nothing_older(judge):
    judge([Row("a", giving(x=1)), Row("b", giving(x=111))])
    with pytest.raises(KeyboardInterrupt):
        judge([Row("a", raising(KeyboardInterrupt())), Row("b", giving(x=222))])
    assert "222" in judge([Row("a", giving(x=1)), Row("b", giving(x=222))], "--resume")[1]


def test_a_trial_is_saved_apart(judge):
    rows = [Row("a", giving(x=1))]
    judge(rows, "--steps", "2")
    assert judge(rows, "--saved", "--steps", "2")[0] == 0
    assert judge(rows, "--saved")[0] == 1


@pytest.mark.parametrize(("pattern", "count"), [("g/a", 1), ("g", 2), ("*/a", 2)])
def test_rows_are_chosen_by_name_group_or_pattern(judge, pattern, count):
    rows = [Row(name, giving(x=1)) for name in ("g/a", "g/b", "gg/a")]
    assert f"{count} of {count} rows passed" in judge(rows, pattern)[1]


def test_an_unknown_row_or_suite_is_refused(bench):
    assert bench("no-such-suite")[0] == 2
    with pytest.raises(SystemExit, match="2"):
        bench("quality", "no-such-row")


@pytest.mark.parametrize(
    ("measure_base", "passed"),
    [(giving(x=2), 2), (giving(x=0), 1), (giving(x=math.nan), 0), (raising(BenchmarkError("no data")), 0)],
)
def test_a_row_brings_its_baseline_and_fails_without_it(judge, measure_base, passed):
    baseline = Baseline("base", lambda figures, base: {"Ratio": figures["x"] / base["x"]})
    rows = [Row("base", measure_base), Row("a", giving(x=6), [at_least("Ratio", 3)], baseline)]
    assert f"{passed} of 2 rows passed" in judge(rows, "a")[1]


def test_a_comparison_takes_the_best_peer_and_fails_without_its_peer(judge, monkeypatch):
    speeds = {"seqlens": 30, "eole": 10, "joeynmt": 20}
    for name in speeds:
        monkeypatch.setattr(SYSTEMS[name], "install", lambda self: "1.0")
    comparison = throughput.Comparison("a", lambda system, workspace: {"speed": speeds[system.name]}, "speed")

    def compare(*arguments):
        rows = [comparison.as_row(at_least("Ratio", 2))]
        return judge(rows, *arguments, add_options=side_by_side.add_systems_option)

    status, output = compare("--systems", "seqlens")
    assert status == 1
    assert "eole has not been measured" in output
    assert compare()[0] == 0
    assert compare("--systems", "seqlens")[0] == 0  # against Eole's last measurement
    assert compare("--systems", "joeynmt")[0] == 1
    del speeds["eole"]
    assert compare()[0] == 1


def test_a_comparison_takes_the_best_variant_of_a_peer(judge, monkeypatch):
    for name in ("seqlens", "eole"):
        monkeypatch.setattr(SYSTEMS[name], "install", lambda self: "1.0")
    monkeypatch.setattr(SYSTEMS["eole"], "variants", classmethod(lambda cls: ["slow", "fast", "slower"]))
    speeds = {"default": 30, "slow": 10, "fast": 20, "slower": 5}
    comparison = throughput.Comparison("a", lambda system, workspace: {"speed": speeds[system.variant]}, "speed")
    rows = [comparison.as_row(at_least("Ratio", 1.5), at_most("Ratio", 1.5))]
    assert judge(rows, add_options=side_by_side.add_systems_option)[0] == 0


def test_a_row_that_takes_ten_times_as_long_as_its_peer_is_stopped(judge, monkeypatch, tmp_path):
    for name in ("seqlens", "eole"):
        monkeypatch.setattr(SYSTEMS[name], "install", lambda self: "1.0")

    def measure(system, workspace):
        run(["sleep", "600" if system.name == "seqlens" else "0.01"], tmp_path / "log")
        return {"speed": 1}

    rows = [throughput.Comparison("a", measure, "speed").as_row()]
    status, output = judge(rows, add_options=side_by_side.add_systems_option)
    assert status == 1 and "had taken 10 times as long as its peer" in output


def test_a_crossing_must_hold_in_the_mean_of_all_seeds():
    def reaches(minutes, seeds):
        return minutes >= (3 if len(seeds) == 1 else 5)  # the first seed is lucky

    assert time_to_score.find_crossing([1, 2, 3, 4, 5, 6], reaches) == 5
    with pytest.raises(BenchmarkError, match="does not reach the score in 4 minutes"):
        time_to_score.find_crossing([1, 2, 3, 4], reaches)


@pytest.mark.parametrize(("plain_seconds", "speed_up"), [(6, 3), (1, 0.5)])
def test_a_fast_path_is_timed_against_its_plain_version(monkeypatch, plain_seconds, speed_up):
    monkeypatch.setattr(paths, "_seconds", lambda work: work())
    assert paths.speed_up(lambda: 2 if fast_paths.is_on("onednn") else plain_seconds, "onednn", rounds=3) == speed_up


def test_missing_data_fails_a_real_row(bench):
    status, output = bench("quality", "multi30k")
    assert status == 1
    assert "Found no multi30k/train.en" in output


def test_the_suites_are_listed(capsys):
    assert entry_point.main([]) == 0
    output = capsys.readouterr().out
    assert all(name in output for name in entry_point.SUITES)


@pytest.mark.parametrize("name", entry_point.SUITES)
def test_every_suite_imports_and_lists_its_rows(bench, name):
    suite = entry_point.load_suite(name)
    rows = suite.rows(entry_point.build_parser(name, suite).parse_args([]))
    names = [row.name for row in rows]
    assert names
    assert len(set(names)) == len(names)
    assert all(row.baseline.row in names for row in rows if row.baseline)

    status, output = bench(name, "--list")
    assert status == 0
    assert all(f"| {row_name} " in output for row_name in names)
    assert bench(name, "--saved")[0] == 1


def test_every_name_imported_from_seqlens_exists():
    """Listing the rows runs no import that is inside a function or a driver, so this reads them all."""
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "seqlens":
                for alias in node.names:
                    assert hasattr(import_module(node.module), alias.name), f"{path}: {node.module}.{alias.name}"


def test_the_suites_that_measure_the_memory_of_commands_do_not_load_torch():
    code = "import sys, benchmarks.__main__, benchmarks.phrases.suite, benchmarks.speed.scale; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "torch" not in modules.split()


def test_a_row_trains_and_scores_while_the_driver_records_its_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(Updater, "update", Updater.update)  # so that the driver's patch is undone
    monkeypatch.setattr(training, "tune_process", lambda: None)  # it would outlive the test
    examples = [Example(source, target) for source, target in reversal_pairs(60)]
    monkeypatch.setattr(training, "load_splits", lambda job, name: Splits(examples[10:], examples[:5], examples[5:10]))
    job = Job(Namespace(steps=None, split="test", set=[]), Workspace(tmp_path, tmp_path), tmp_path / "model")

    steps = run_seqlens.record_steps()
    figures = training.TrainAndScore("reversal", "lstm", {"steps": 2}, measures.word_error, SMALL)(job)
    assert set(figures) == {"Word error", "Tokens/s"}
    assert len(steps) == 2
    assert all(step["tokens"] > 0 and step["loss"] > 0 for step in steps)
    assert run_seqlens.count_parameters(job.folder) == seqlens.load(job.folder).info.parameters


@pytest.mark.parametrize("output", ["softmax", "sampled", "hierarchical"])
def test_the_training_step_that_is_built_by_hand_runs(tmp_path, output):
    words = 50
    corpus = vocabulary.write_random_corpus(np.full(words, 1 / words), 4, tmp_path)
    assert len(vocabulary.time_steps(output, corpus, words, steps=1)) == 1
