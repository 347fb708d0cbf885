import json
import shutil
from importlib.metadata import version

import pytest
import safetensors.torch
import torch
from compatibility.store import FOLDERS, WORDS
from helpers import SMALL, reversal_pairs

import seqlens
from seqlens import SeqlensError
from seqlens.workflows.config import flatten

PAIRS = reversal_pairs(600)
NAN = b"\x00\x00\xc0\x7f"
DAMAGES = {
    "cut": lambda content: content[:-100],
    "empty": lambda content: b"",
    "zeroed end": lambda content: content[:-64] + bytes(64),
    "zeroed half": lambda content: content[: len(content) // 2].ljust(len(content), b"\0"),
    "zeroed": lambda content: bytes(len(content)),
    "nan": lambda content: content[:-4] + NAN,
}


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained.path, tmp_path / "copy")


def flip(file, position):
    content = bytearray(file.read_bytes())
    content[position] ^= 1
    file.write_bytes(content)


def set_key(file, key, value):
    saved = json.loads(file.read_text())
    *parents, name = key.split(".")
    table = saved
    for parent in parents:
        table = table[parent]
    table[name] = value
    file.write_text(json.dumps(saved))


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_weights_are_refused_with_or_without_a_checksum(damage, trained, translator, tmp_path):
    for number, source in enumerate([trained.path, translator.path, *sorted(FOLDERS.iterdir())]):
        file = shutil.copytree(source, tmp_path / str(number)) / "model.safetensors"
        content = file.read_bytes()
        if DAMAGES[damage](content) == content:  # a phrase table may end in zeros
            continue
        file.write_bytes(DAMAGES[damage](content))
        with pytest.raises(SeqlensError, match="is damaged"):
            seqlens.load(file.parent)


def test_one_flipped_bit_anywhere_in_the_weights_is_refused(folder):
    file = folder / "model.safetensors"
    size = file.stat().st_size
    for position in range(0, size, size // 60):
        flip(file, position)
        with pytest.raises(SeqlensError, match=r"model\.safetensors is damaged"):
            seqlens.load(folder)
        flip(file, position)


def test_every_use_of_a_damaged_model_is_refused(folder, trained, pairs_file, cli, tmp_path):
    flip(folder / "model.safetensors", -9)
    for command in [
        ["predict", folder, pairs_file],
        ["evaluate", trained.path, pairs_file, "--with", folder],
        ["explain", folder, pairs_file, "--out", tmp_path / "out"],
        ["train", pairs_file, "--init", folder, "--out", tmp_path / "out"],
    ]:
        status, output, errors = cli(*command)
        assert (status, output) == (1, "") and "does not match its checksum" in errors


def test_weights_that_another_program_saved_open_with_a_warning_unless_they_hold_nan(folder, trained, caplog):
    file = folder / "model.safetensors"
    tensors = safetensors.torch.load(file.read_bytes())
    safetensors.torch.save_file(tensors, file)
    assert seqlens.load(folder).predict(["abc"]) == trained.predict(["abc"])
    assert "has no checksum" in caplog.text
    next(iter(tensors.values())).view(-1)[0] = torch.nan
    safetensors.torch.save_file(tensors, file)
    with pytest.raises(SeqlensError, match="not finite"):
        seqlens.load(folder)


def test_another_vocabulary_of_the_same_size_is_refused_but_not_other_line_ends(folder, trained, pairs_file):
    for name in ("tokenizers.json", "config.json"):
        (folder / name).write_bytes((folder / name).read_bytes().replace(b"\n", b"\r\n"))
    assert seqlens.load(folder).predict(["abc"]) == trained.predict(["abc"])
    file = folder / "tokenizers.json"
    file.write_text(file.read_text().replace('"A"', '"Z"'))
    with pytest.raises(SeqlensError, match=r"tokenizers\.json is damaged"):
        seqlens.load(folder)
    with pytest.raises(SeqlensError, match=r"tokenizers\.json is damaged"):
        seqlens.train(pairs_file, out=folder, resume=True, steps=260)


def test_a_damaged_checkpoint_blocks_only_resuming(folder, pairs_file, tmp_path):
    old = shutil.copytree(FOLDERS / "1-lstm", tmp_path / "old")
    for run, data in [(folder, pairs_file), (old, WORDS)]:
        file = run / "checkpoint" / "state.safetensors"
        file.write_bytes(DAMAGES["zeroed half"](file.read_bytes()))
        seqlens.load(run)
        with pytest.raises(SeqlensError, match=r"state\.safetensors is damaged"):
            seqlens.train(data, out=run, resume=True, steps=260)


@pytest.mark.parametrize("end", [b'{"step": 3', b"\0\0\xff", b"7", b'{"step": 9, "valid_loss": "low"}'])
def test_a_damaged_history_costs_only_its_rows(end, folder, trained, caplog):
    file = folder / "metrics.jsonl"
    file.write_bytes(file.read_bytes() + end)
    assert seqlens.load(folder).info.history == trained.info.history
    assert "metrics.jsonl is damaged" in caplog.text


def test_a_cut_history_blocks_no_command_and_resuming_restores_it(folder, trained, pairs_file, cli, write, tmp_path):
    file = folder / "metrics.jsonl"
    file.write_bytes(file.read_bytes()[:-30])
    assert cli("predict", folder, write("abc\n"))[:2] == (0, trained.predict(["abc"])[0] + "\n")
    assert cli("explain", folder, pairs_file, "--limit", 8, "--held-out", 0, "--out", tmp_path / "report")[0] == 0
    assert seqlens.train(pairs_file, out=folder, resume=True, report=False).info.history == trained.info.history


@pytest.mark.parametrize("kind", ["trained", "translator"])
def test_a_value_of_the_wrong_type_is_named_for_every_key(kind, request, tmp_path):
    file = shutil.copytree(request.getfixturevalue(kind).path, tmp_path / "copy") / "config.json"
    original = file.read_text()
    for key, value in flatten(json.loads(original)):
        takes_true = isinstance(value, bool) or key == "search.copy_through"
        for wrong in ([[]], 1 if takes_true else True):
            file.write_text(original)
            set_key(file, key, wrong)
            with pytest.raises(SeqlensError, match=r"config\.json") as refusal:
                seqlens.load(file.parent)
            assert all(name in str(refusal.value) for name in key.removesuffix(".kind").split("."))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("method", "magic"),
        ("format_version", 0),
        ("search.beam", 0),
        ("search.max_ratio", None),
        ("data", None),
        ("data.columns.colour", 1),
        ("data.columns.files", True),
        ("search.beam", "5"),
        ("model.encoder.layers", 10**9),
        ("model.encoder.reverse", True),  # the weights would fit
        ("tokens.source.kind", "words"),
    ],
)
def test_a_value_that_cannot_be_right_is_named(key, value, folder):
    set_key(folder / "config.json", key, value)
    with pytest.raises(SeqlensError, match=rf"config\.json.*{key.removesuffix('.kind')}"):
        seqlens.load(folder)


def test_the_search_and_the_dropout_may_be_edited(folder, trained):
    set_key(folder / "config.json", "search.beam", 1)
    set_key(folder / "config.json", "model.dropout", 0.4)
    assert seqlens.load(folder).predict(["abc"]) == trained.predict(["abc"], beam=1)


def test_a_folder_with_a_cut_configuration_can_be_overwritten(folder):
    file = folder / "config.json"
    file.write_bytes(file.read_bytes()[:200])
    options = {"out": folder, "preset": "lstm", "settings": SMALL, "steps": 1, "report": False}
    with pytest.raises(SeqlensError, match=r"config\.json is damaged"):
        seqlens.train(PAIRS, resume=True, **options)
    seqlens.train(PAIRS, overwrite=True, **options)
    assert len(seqlens.load(folder).info.history) == 1


def test_the_configuration_keeps_the_version_and_the_parent(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(trained.path.parent)
    seqlens.train(PAIRS, out=tmp_path, init=trained.path.name, steps=1, report=False)
    seqlens.train(PAIRS, out=tmp_path, resume=True, steps=2, report=False)
    saved = json.loads((tmp_path / "config.json").read_text())
    assert (saved["seqlens_version"], saved["init"]) == (version("seqlens"), str(trained.path.resolve()))
    assert json.loads((trained.path / "config.json").read_text())["init"] is None


def test_a_damaged_export_is_refused_and_one_without_checksums_opens(tmp_path):
    pytest.importorskip("ctranslate2")
    exported = seqlens.export(FOLDERS / "1-transformer", out=tmp_path)
    outputs = seqlens.ExportedModel(exported).predict(["abc"])
    flip(exported / "model.bin", 5000)
    with pytest.raises(SeqlensError, match=r"model\.bin is damaged"):
        seqlens.ExportedModel(exported)
    seqlens.export(FOLDERS / "1-transformer", out=tmp_path)

    file = exported / "seqlens.json"
    saved = json.loads(file.read_text())
    set_key(file, "tokenizers.source.tokens", saved["tokenizers"]["source"]["tokens"][::-1])
    with pytest.raises(SeqlensError, match=r"seqlens\.json is damaged"):
        seqlens.ExportedModel(exported)
    file.write_text(json.dumps(saved))
    set_key(file, "search.max_ratio", None)
    with pytest.raises(SeqlensError, match=r"search\.max_ratio is missing"):
        seqlens.ExportedModel(exported)
    del saved["checksums"]
    file.write_text(json.dumps(saved))
    assert seqlens.ExportedModel(exported).predict(["abc"]) == outputs
    (exported / "model.bin").write_bytes(DAMAGES["cut"]((exported / "model.bin").read_bytes()))
    with pytest.raises(SeqlensError, match="cannot open"):
        seqlens.ExportedModel(exported)
