"""One thing has one name, and one mistake one message, in every command."""

import inspect
import math
import re
from pathlib import Path

import pytest
import torch

import seqlens
from seqlens.cli import app

REFERENCE = Path(__file__).parents[2] / "docs" / "reference"
COMMANDS = [name for name in app if not name.startswith("-")]
INTERNAL = {"self", "remembered"}


def flags_of(command):
    arguments = app[command].assemble_argument_collection(default_parameter=app.default_parameter)
    return {name for argument in arguments for name in argument.names if name.startswith("--")}


@pytest.fixture
def writers(trained, pairs_file):
    """Command lines that lack only the path of a file to write."""
    return [
        ["predict", trained.path, pairs_file, "--out"],
        ["predict", trained.path, pairs_file, "--min-confidence", 0.5, "--review"],
        ["evaluate", trained.path, pairs_file, "--out"],
        ["why", trained.path, "abc", "CBA", "--out"],
        ["embed", trained.path, pairs_file, "--out"],
        ["embed", trained.path, pairs_file, "--plot"],
        ["align", pairs_file, "--out"],
        ["data", "escan", "--out"],
    ]


def test_a_file_that_cannot_be_written_is_refused_alike_and_before_the_work(cli, writers, tmp_path):
    file = tmp_path / "file"
    file.touch()
    for line in writers:
        for path, reason in {tmp_path: "it is a folder", file / "below": f"{file} is a file"}.items():
            message = f"error: Cannot write {path}, since {reason}. Choose another {line[-1]}.\n"
            assert cli(*line, path) == (1, "", message)


def test_out_is_an_argument_too(trained, pairs_file, tmp_path):
    seqlens.why(trained, "abc", "CBA", out=tmp_path / "why.json")
    seqlens.diff(trained, trained, pairs_file, out=tmp_path, limit=5)
    assert {"why.json", "diff.json", "diff.html"} <= {path.name for path in tmp_path.iterdir()}


def test_a_table_is_not_written_under_the_name_of_another_format(cli, trained, pairs_file, tmp_path):
    status, _, errors = cli("evaluate", trained.path, pairs_file, "--json", "--out", tmp_path / "scores.json")
    assert status == 1 and ".jsonl" in errors and not list(tmp_path.iterdir())


def test_a_model_is_not_written_into_an_export_which_would_hide_it(trained, pairs_file, tmp_path):
    (tmp_path / "seqlens.json").write_text("{}")
    with pytest.raises(seqlens.SeqlensError, match=r"holds an exported model\. Choose another `out`"):
        seqlens.train(pairs_file, out=tmp_path, steps=1, overwrite=True)
    with pytest.raises(seqlens.SeqlensError, match=r"holds an exported model\. Choose another `folder`"):
        trained.save(tmp_path, overwrite=True)


def test_options_for_reading_of_a_wrong_type_are_refused(trained, pairs_file, tmp_path):
    calls = [
        lambda reading: trained.predict(["abc"], reading=reading),
        lambda reading: trained.evaluate(pairs_file, reading=reading),
        lambda reading: seqlens.train(pairs_file, out=tmp_path, steps=1, reading=reading),
        lambda reading: seqlens.align(pairs_file, reading=reading),
    ]
    for call in calls:
        with pytest.raises(seqlens.SeqlensError, match=r"must be a `seqlens\.ReadOptions"):
            call({"source": 1})
    with pytest.raises(seqlens.SeqlensError, match="must be True, False or None, not 'no'"):
        seqlens.ReadOptions(header="no")


def test_loose_types_that_release_0_1_read_rightly_are_still_taken(trained, pairs_file):
    assert seqlens.ReadOptions(header="yes", quoting="True") == seqlens.ReadOptions(header=True, quoting=True)
    assert trained.generate(text="abc", temperature=torch.tensor(0.0)) == trained.predict(["abc"], beam=1)
    assert seqlens.compare([trained, trained], [("abc", "CBA")], limit=math.inf)


def test_a_file_is_not_taken_for_an_input(trained, pairs_file):
    with pytest.raises(seqlens.SeqlensError, match="not a file"):
        trained.predict(pairs_file)


def test_the_review_file_never_replaces_the_lexicon(trained, write):
    lexicon = write("abc\tX\n", "lexicon.tsv")
    with pytest.raises(seqlens.SeqlensError, match="is an input file"):
        trained.predict(["abc"], lexicon=lexicon, min_confidence=0.5, review=lexicon)


@pytest.mark.parametrize("line", ["why m a b", "evaluate m d", "compare m --out o", "serve m", "presets"])
def test_an_unknown_flag_gets_one_message_that_offers_only_real_flags(cli, line):
    command = line.split()[0]
    status, _, errors = cli(*line.split(), "--zzz")
    problem, advice = errors.split(". ")
    assert status == 2 and problem == f"error: --zzz is not an option of seqlens {command}"
    assert set(re.findall(r"--[\w-]+", advice)) == flags_of(command)


@pytest.mark.parametrize(("limit", "fault"), [(0, "at least 1, not 0"), ("5", "a whole number, not '5'")])
def test_a_bad_count_gets_one_message(trained, pairs_file, limit, fault):
    calls = [
        lambda: seqlens.explain(trained, pairs_file, limit=limit),
        lambda: seqlens.diff(trained, trained, pairs_file, limit=limit),
        lambda: seqlens.compare([trained], pairs_file, limit=limit),
    ]
    for call in calls:
        with pytest.raises(seqlens.SeqlensError, match=f"`limit` must be {fault}"):
            call()


def test_the_reference_lists_each_shared_flag_with_the_commands_that_have_it():
    section = (REFERENCE / "commands.md").read_text().split("## Shared flags")[1].split("\n## ")[0]
    listed = set()
    for flags, commands in re.findall(r"^\| (`--.*?) \| (.*?) \|", section, re.MULTILINE):
        named = set(re.findall(r"`(\w+)", commands))
        if commands.startswith("All but"):
            listed = set(COMMANDS) - named
        elif commands.startswith(("The same", "Those")):
            listed |= named
        else:
            listed = named
        for flag in re.findall(r"--[\w-]+", flags):
            assert listed == {command for command in COMMANDS if flag in flags_of(command)}, flag


def test_the_reference_gives_each_function_its_real_arguments():
    rows = re.findall(r"^\| `([\w.]+)\(([^`.]*)\)`", (REFERENCE / "python.md").read_text(), re.MULTILINE)
    assert len(rows) > 30
    for name, listed in rows:
        # A bare name is a function of the package, a method of `Model`, or as `embed` both.
        owners = [seqlens, seqlens.Model]
        for part in name.split("."):
            owners = [getattr(owner, part) for owner in owners if hasattr(owner, part)]
        real = [inspect.signature(owner).parameters.keys() - INTERNAL for owner in owners]
        assert set(re.findall(r"\w+", listed)) in real, name
