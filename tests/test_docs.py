import io
import json
import re
import runpy
import shlex
import tomllib

import pytest
from helpers import ROOT, reversal_pairs, write_pairs

from seqlens.cli import app
from seqlens.models.network import Network
from seqlens.workflows.config import preset_layer, resolve, settings_layer

DOCS = ROOT / "docs"


def first_block(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def commands(page):
    """The arguments of each seqlens command in the page's shell blocks."""
    blocks = re.findall("```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    lines = re.findall(r"(?:^|\| |-m )seqlens (.*)", "".join(blocks).replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line.partition(" > ")[0], comments=True) for line in lines]


@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *sorted(DOCS.glob("*.md"))] if commands(page)],
    ids=lambda page: page.name,
)
def test_every_command_has_flags_presets_and_keys_that_exist(page):
    for arguments in commands(page):
        given = app.parse_args(arguments, exit_on_error=False)[1].arguments
        if arguments[0] == "train" and given.get("preset") != "phrase-based":
            resolve(preset_layer(given.get("preset", "auto")), settings_layer(given.get("settings", ())))


def test_the_readme_s_commands_run(tmp_path, monkeypatch, cli):
    """With a few steps in place of minutes, and without the model that must be downloaded."""
    monkeypatch.chdir(tmp_path)
    write_pairs(tmp_path / "pairs.tsv", reversal_pairs(100))
    write_pairs(tmp_path / "test.tsv", reversal_pairs(10, seed=1))
    train, predict, evaluate, _ = commands(ROOT / "README.md")
    assert cli(*(each.replace("--minutes", "--steps") for each in train))[0] == 0
    assert (tmp_path / "runs/x/report/report.html").exists()
    monkeypatch.setattr("sys.stdin", io.StringIO("hello\n"))
    assert cli(*predict)[1].count("\n") == 1
    assert "accuracy" in cli(*evaluate)[1]


def test_each_method_has_its_file_and_the_figure_of_its_page():
    rows = [
        line.split(" | ") for line in (DOCS / "methods.md").read_text(encoding="utf-8").splitlines() if ".py`" in line
    ]
    assert rows
    for *_, file, result in rows:
        assert (ROOT / "src/seqlens" / file.strip("`")).is_file()
        for words, page in re.findall(r"\[([^]]+)\]\(([^)#]+)", result):
            for figure in re.findall(r"\d+\.\d+", words):
                assert figure in (DOCS / page).read_text(encoding="utf-8"), f"{page} does not have {words}"


def test_the_page_of_options_is_current():
    generated = runpy.run_path(str(DOCS / "options.py"))["page"]()
    assert (DOCS / "options.md").read_text(encoding="utf-8") == generated + "\n", "run `make reference`"


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(first_block("reference.md", "python"), {})
    assert (tmp_path / "runs/digits/explained/report.html").exists()


def test_the_example_configuration_builds_a_network():
    config = resolve(tomllib.loads(first_block("training.md", "toml")))
    assert len(Network(config.model, 9, 9).decoder.layers) == 1


def test_links_lead_to_files():
    for page in [*ROOT.glob("*.md"), *DOCS.glob("*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in json.loads((DOCS / "tour.ipynb").read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["model"].predict(["2024"]) == ["four two zero two"]
