import gzip
import json
import re
import shlex
import subprocess
import sys
import tomllib

import pytest
from helpers import SMALL, reversal_pairs, set_flags, write_pairs

import seqlens
from seqlens.cli import app
from seqlens.cli.demo import _next_commands
from seqlens.presets import list_presets
from seqlens.workflows import demo

PAIRS = reversal_pairs(120)
QUICK = ["--preset", "lstm", "--steps", "3", *set_flags(SMALL)]


def test_one_command_gives_a_model_a_score_and_a_report(cli, pairs_file, tmp_path):
    status, output, messages = cli("train", pairs_file, "--out", tmp_path, "--steps", 3)
    assert status == 0
    assert re.match(r"Validation: accuracy \d", output)
    assert str(tmp_path / "report" / "report.html") in output
    for choice in ("held out", "Tokens: source 8 characters", "Network:", "dropout", "batches of", "tokens/s"):
        assert choice in messages
    names = {str(file.relative_to(tmp_path)) for file in tmp_path.rglob("*")}
    assert names >= {"config.json", "model.safetensors", "metrics.jsonl", "checkpoint/state.safetensors"}
    heads = json.loads((tmp_path / "report" / "summary.json").read_text())["heads"]
    assert heads
    for head in heads:
        assert sum(sum(row.values()) for row in head["shares"].values()) + head["bias_share"] == pytest.approx(
            1, abs=1e-3
        )
        assert head["max_error"] < 1e-3


def test_a_preset_yields_to_the_file_that_to_settings_and_that_to_flags(cli, pairs_file, tmp_path):
    config = tmp_path / "my options.toml"
    text = "[model]\r\nwidth = 12\r\ndropout = 0.4\r\n[training]\r\nseed = 7\r\nminutes = 9\r\n"
    config.write_bytes(text.encode("utf-8-sig"))
    flags = ["--config", config, "--set", "model.dropout=0.2", "--set", "training.seed=8", "--seed", 9, "--steps", 1]
    assert cli("train", pairs_file, "--out", tmp_path / "m", "--preset", "lstm", "--no-report", *flags)[0] == 0
    saved = json.loads((tmp_path / "m" / "config.json").read_text())
    model, training = saved["model"], saved["training"]
    assert (model["encoder"]["hidden"], model["width"], model["dropout"]) == (256, 12, 0.2)
    assert (training["seed"], training["steps"], training["minutes"]) == (9, 1, None)
    assert not (tmp_path / "m" / "report").exists()


def test_parallel_files_serve_for_training_and_validation(cli, tmp_path):
    paths = [tmp_path / name for name in ("a.src.gz", "a.tgt.gz", "b.src.gz", "b.tgt.gz")]
    for path, lines in zip(paths, [*zip(*PAIRS[:100], strict=True), *zip(*PAIRS[100:], strict=True)], strict=True):
        path.write_bytes(gzip.compress("\n".join(lines).encode()))
    status, _, messages = cli("train", *paths[:2], "--valid", *paths[2:], "--out", tmp_path / "m", *QUICK)
    assert status == 0
    assert "100 to train on, 20 to validate" in messages


def test_features_decide_the_output_and_their_column_is_remembered(cli, tmp_path):
    rows = [(w, w + ending, tags) for w, _ in PAIRS for tags, ending in (("N;PL", "ler"), ("N;LOC", "de"))]
    data, model = write_pairs(tmp_path / "forms.tsv", rows), tmp_path / "m"
    assert (
        cli("train", data, "--features", 3, "--out", model, "--preset", "lstm", "--steps", 100, *set_flags(SMALL))[0]
        == 0
    )
    (tmp_path / "in.txt").write_text("abc\tN;PL\nabc\nabc\tN;LOC\n")
    _, output, messages = cli("predict", model, tmp_path / "in.txt")
    assert re.fullmatch(r"\w+ler\n\n\w+de\n", output)
    assert "line 2: no features" in messages
    assert seqlens.load(model).predict([("abc", "N;PL"), "abc\tN;LOC"]) == output.split()
    assert json.loads(cli("evaluate", model, data, "--json")[1])["examples"] == len(rows)
    with pytest.raises(seqlens.SeqlensError, match="features"):
        seqlens.load(model).predict(["abc"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.tsv"], "missing.tsv"),
        (["empty.tsv"], "empty"),
        (["three.txt", "two.txt"], "lines"),
        (["pairs.tsv", "--valid", "missing.tsv"], "missing.tsv"),
        (["pairs.tsv", "--set", "model.widht=3"], "Did you mean model.width?"),
        (["pairs.tsv", "--config", "three.txt"], "not valid TOML"),
        (["pairs.tsv", "--preset", "transfomer"], "Did you mean transformer?"),
        (["pairs.tsv", "--preset", "transformer", "--set", "model.width=30"], "heads"),
        (["pairs.tsv", "--preset", "lstm", "--set", "model.attention.score=dot"], "one width"),
        (["pairs.tsv", "--steps", "5", "--minutes", "1"], "only one"),
        (["pairs.tsv", "--minutes", "0"], "greater than 0"),
        (["pairs.tsv", "--steps", "many"], "--steps"),
        (["pairs.tsv", "--resume", "--overwrite"], "only one"),
        (["pairs.tsv", "--device", "tpu"], "Choose from"),
        (["pairs.tsv", "--minuts", "1"], "--minutes"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_folder(arguments, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pairs(tmp_path / "pairs.tsv", PAIRS)
    for name, text in {"empty.tsv": "", "three.txt": "a\nb\nc\n", "two.txt": "a\nb\n"}.items():
        (tmp_path / name).write_text(text)
    status, output, messages = cli("train", *arguments, "--out", "model")
    errors = [line for line in messages.splitlines() if line.startswith("error: ")]
    assert (status > 0, output, len(errors)) == (True, "", 1)
    assert message in errors[0]
    assert not (tmp_path / "model").exists()


def test_presets_are_listed_and_printed_as_toml(cli):
    assert [line.split()[0] for line in cli("presets")[1].splitlines()] == list(list_presets())
    assert tomllib.loads(cli("presets", "transformer")[1])["model"]["encoder"]["kind"] == "transformer"


def test_the_demo_shows_unseen_words_and_a_second_call_trains_nothing(cli, tmp_path, monkeypatch):
    splits = demo.cmudict_splits()
    assert [len(pairs) for pairs in splits.values()] == [105_745, 5874, 5874]
    assert len({word for pairs in splits.values() for word, _ in pairs}) == 117_493
    monkeypatch.setattr(demo, "cmudict_splits", lambda: {name: pairs[:50] for name, pairs in splits.items()})
    status, output, _ = cli("demo", "--out", tmp_path, "--minutes", 0.01)
    assert status == 0
    assert splits["test"][0][0] in output
    assert (tmp_path / "report" / "report.html").exists()
    _, again, messages = cli("demo", "--out", tmp_path, "--minutes", 0.01)
    assert (again, "finished already" in messages) == (output, True)

    suggested = [shlex.split(line) for line in output.partition("Try next:")[2].splitlines() if "seqlens " in line]
    commands = [words[words.index("seqlens") + 1 :] for words in suggested]
    assert [command[0] for command in commands] == ["predict", "why", "serve", "export", "train"]
    for command in commands:
        app.parse_args(command, exit_on_error=False)
    assert cli(*commands[1])[0] == 0


def test_the_demo_suggests_the_program_by_its_path_if_the_shell_would_not_find_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(sys, "argv", ["my env/bin/seqlens", "demo"])
    commands = [command for _, command in _next_commands("my runs", [])]
    assert commands[0] == "echo tokenizer | 'my env/bin/seqlens' predict 'my runs'"


def test_help_imports_no_torch():
    program = "import sys, seqlens.cli as c; c.run(['train', '--help']); "
    program += "print({'torch', 'numpy', 'pydantic'} & set(sys.modules))"
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "--minutes" in output
    assert output.endswith("set()\n")
