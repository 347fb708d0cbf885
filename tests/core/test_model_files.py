import shutil

import pytest

from seqlens import SeqlensError
from seqlens.core.model_files import refuse_to_replace_model
from seqlens.workflows.folder.clear import run_files
from seqlens.workflows.folder.layout import ModelFolder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained.path, tmp_path / "model")


def test_every_file_that_a_run_writes_is_guarded(trained):
    folder = ModelFolder(trained.path)
    for file in [folder.config_file, *run_files(folder)]:
        with pytest.raises(SeqlensError, match="is a file of the model"):
            refuse_to_replace_model(file)


def test_no_spelling_of_a_models_file_is_written_to(folder, trained, cli, write, tmp_path, monkeypatch):
    inputs = write("abc\n")
    before = {file: file.read_bytes() for file in folder.iterdir() if file.is_file()}
    (tmp_path / "link.txt").symlink_to(folder / "config.json")
    (tmp_path / "alias").symlink_to(folder)
    (folder / "tokenizers.json").rename(tmp_path / "blob")
    (folder / "tokenizers.json").symlink_to(tmp_path / "blob")
    monkeypatch.chdir(folder / "checkpoint")
    for output in ["../model.safetensors", "state.safetensors", "../../link.txt", "../../alias/metrics.jsonl"]:
        status, _, errors = cli("predict", trained.path, inputs, "--out", output)
        assert status == 1 and "is a file of the model" in errors
    for command in [("predict", trained.path, inputs, "--with", folder), ("embed", folder, inputs)]:
        assert "is a file of the model" in cli(*command, "--out", tmp_path / "blob")[2]
    for command in [("align", write("a\tb\n")), ("data", "escan")]:
        assert "is a file of the model" in cli(*command, "--out", folder / "config.json")[2]
    assert {file: file.read_bytes() for file in before} == before


def test_the_names_that_unfinished_restarts_will_need_are_guarded(trained, tmp_path):
    shutil.copytree(trained.path, tmp_path / "restarts" / "1")
    with pytest.raises(SeqlensError, match="is a file of the model"):
        refuse_to_replace_model(tmp_path / "config.json")


def test_other_names_and_other_folders_are_free(folder, cli, write, tmp_path):
    inputs = write("abc\n")
    for output in [folder / "outputs.txt", folder / "checkpoint" / "outputs.txt", write("{}", "config.json")]:
        for _ in range(2):
            assert cli("predict", folder, inputs, "--out", output)[0] == 0


def test_a_model_of_transformers_is_guarded_too(write):
    write('{"model_type": "t5"}', "config.json")
    refuse_to_replace_model(write("", "outputs.json"))
    with pytest.raises(SeqlensError, match="is a file of the model"):
        refuse_to_replace_model(write("", "spiece.model"))
