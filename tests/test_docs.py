"""The manual stays true: its commands parse, its examples run, and its links and paths lead somewhere."""

import io
import json
import re
import runpy
import shlex
import tomllib

import pytest
from helpers import ROOT, reversal_pairs, write_pairs

import seqlens
from seqlens.cli import app
from seqlens.data.public import catalogue
from seqlens.models.network import Network
from seqlens.workflows.config import preset_layer, resolve, settings_layer

DOCS = ROOT / "docs"
SOURCE = ROOT / "src" / "seqlens"
README = ROOT / "README.md"
QUICKSTART = DOCS / "quickstart.md"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]


def page_id(page):
    return page.relative_to(ROOT).as_posix()


def read(page):
    return page.read_text(encoding="utf-8")


def code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", read(page), re.DOTALL)


def prose(page):
    """Return the page without its code blocks."""
    return re.sub("```.*?```", "", read(page), flags=re.DOTALL)


def seqlens_arguments(line):
    """Return the arguments that a shell line passes to seqlens, or None if it runs something else."""
    match = re.search(r"(?:^|\| |-m )seqlens (.*)", line)
    if match is None:
        return None
    return shlex.split(match[1].partition(" > ")[0], comments=True)


def sessions(page):
    """Return the command line and the shown output of each console block."""
    return [block.removeprefix("$ ").split("\n", 1) for block in code_blocks(page, "console")]


def commands(page):
    """Return the arguments of each seqlens command in the page's shell and console blocks."""
    lines = "".join(code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    lines += [line for line, _ in sessions(page)]
    return [arguments for arguments in map(seqlens_arguments, lines) if arguments]


def anchors(page):
    """Return the anchors that GitHub gives to the page's headings."""
    headings = re.findall("^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def line_labels(output):
    """Return the labels of lines such as "Format: TSV"."""
    return set(re.findall("^([A-Z][a-z ]+): ", output, re.MULTILINE))


@pytest.fixture
def quickstart_data(tmp_path, monkeypatch):
    """Puts small made-up files where the quickstart's download would put the real ones."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    write_pairs(tmp_path / "data/fre.train.tsv", reversal_pairs(100))
    write_pairs(tmp_path / "data/fre.test.tsv", reversal_pairs(10, seed=1))


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=page_id)
def test_every_command_has_flags_presets_and_keys_that_exist(page):
    for arguments in commands(page):
        given = app.parse_args(arguments, exit_on_error=False)[1].arguments
        if arguments[0] == "train" and given.get("preset") != "phrase-based":
            resolve(preset_layer(given.get("preset", "auto")), settings_layer(given.get("settings", ())))


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", prose(page)):
        target = page.parent / (path or page.name)
        assert target.exists(), f"there is no {path}"
        if anchor:
            assert anchor in anchors(target), f"{target.name} has no heading #{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_cited_source_paths_exist(page):
    for path in re.findall(r"`([\w./-]+)`", prose(page)):
        first, slash, _ = path.partition("/")
        if slash and first in ("src", "tests", "benchmarks", "docs"):
            assert (ROOT / path).exists(), f"there is no {path}"
        elif path.endswith(".py") and path != "cosine.py":  # the reader writes that one
            assert (SOURCE / path).is_file(), f"there is no src/seqlens/{path}"
        elif path.endswith("/") and (SOURCE / first).is_dir():
            assert (SOURCE / path).is_dir(), f"there is no src/seqlens/{path}"


def test_the_readme_links_to_every_page():
    for page in DOCS.rglob("*.md"):
        assert f"]({page_id(page)})" in read(README)


def test_the_readme_s_figures_are_those_of_the_results():
    figures = re.findall(r"\d+\.\d+", prose(README).partition("## Results")[2])
    assert figures
    for figure in figures:
        assert figure in read(DOCS / "results.md")


def test_each_method_has_its_file_and_leaves_its_figures_to_the_results():
    rows = [line for line in read(DOCS / "reference/methods.md").splitlines() if ".py`" in line]
    assert rows
    for row in rows:
        (file,) = re.findall(r"`([^`]+\.py)`", row)
        assert (SOURCE / file).is_file()
        assert not re.search(r"\d\.\d", re.sub("`[^`]*`", "", row)), row


def test_the_readme_s_commands_lead_from_a_file_to_a_served_model(tmp_path, monkeypatch, cli):
    """With a few steps in place of minutes, and without the model that must be downloaded."""
    monkeypatch.chdir(tmp_path)
    write_pairs(tmp_path / "pairs.tsv", reversal_pairs(100))
    write_pairs(tmp_path / "test.tsv", reversal_pairs(10, seed=1))
    (tmp_path / "inputs.txt").write_text("abc\n")
    audit, train, evaluate, predict, export, serve, *_ = commands(README)

    assert "suspects.tsv" in cli(*audit, "--minutes", 0.01)[1]
    assert cli(*(argument.replace("--minutes", "--steps") for argument in train))[0] == 0
    assert (tmp_path / "runs/x/report/report.html").exists()
    assert "min_confidence" in cli(*evaluate)[1]
    assert cli(*predict)[:2] == (0, "\n")
    assert "abc" in read(tmp_path / "unsure.csv")
    assert cli(*export)[0] == 0
    assert len(seqlens.ExportedModel(serve[1]).predict(["abc"])) == 1


def test_the_quickstart_s_data_set_has_the_files_that_it_uses():
    download, *_ = commands(QUICKSTART)
    assert download[0] == "data"
    offered = {name for name, *_ in catalogue()[download[1]].files}
    assert set(re.findall(r"data/([\w.]+\.tsv)", read(QUICKSTART))) <= offered


def test_the_quickstart_s_commands_run_and_print_lines_like_those_shown(quickstart_data, tmp_path, monkeypatch, cli):
    """With a few steps, and without the download."""
    monkeypatch.setattr("sys.stdin", io.StringIO("abc\n"))
    ran = []
    for line, shown in sessions(QUICKSTART)[1:]:
        arguments = seqlens_arguments(re.sub(r"--steps \d+", "--steps 3", line))
        status, output, messages = cli(*arguments)
        assert status == 0, messages
        assert line_labels(shown) == line_labels(output + messages)
        ran.append(arguments[0])
    assert ran == ["inspect", "train", "predict", "evaluate", "explain"]
    for report in re.findall("^Report: (.*)", read(QUICKSTART), re.MULTILINE):
        assert (tmp_path / report).is_file()


def test_the_quickstart_s_python_runs(quickstart_data, tmp_path):
    (code,) = code_blocks(QUICKSTART, "python")
    exec(re.sub(r"steps=\d+", "steps=3, report=False", code), {})
    assert (tmp_path / "runs/french-python/explained/report.html").exists()


def test_the_page_of_options_is_current():
    generated = runpy.run_path(str(DOCS / "options.py"))["page"]()
    assert read(DOCS / "reference/options.md") == generated + "\n", "run `make reference`"


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code_blocks(DOCS / "reference/python.md", "python")[0], {})
    assert (tmp_path / "runs/digits/explained/report.html").exists()


def test_the_example_with_a_data_frame_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code_blocks(DOCS / "guide/python-data.md", "python")[0].replace("steps=150", "steps=3, report=False"), names)
    assert names["table"].shape == (900, 4)


def test_the_example_configuration_builds_a_network():
    config = resolve(tomllib.loads(code_blocks(DOCS / "guide/training.md", "toml")[0]))
    assert len(Network(config.model, 9, 9).decoder.layers) == 1


def notebook_code(name):
    cells = json.loads(read(DOCS / name))["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


def test_the_tour_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(notebook_code("tour.ipynb"), names)
    assert names["model"].predict(["2024"]) == ["four two zero two"]


def test_the_study_runs_on_a_tiny_model(capsys):
    from pretrained.tiny import one_stack

    code = notebook_code("study.ipynb")
    names = {"tiny": one_stack("gpt2", words=sorted(set(re.findall(r"\w+|,", code))))}
    exec(code.replace('"openai-community/gpt2"', "*tiny"), names)
    unchanged, *changed = names["margins"].values()
    assert len(names["effects"]) == 8 and len(changed) == 3 and unchanged not in changed
    assert capsys.readouterr().out.count("from context") == 4


def test_the_examples_of_research_run(quickstart_data, tmp_path):
    settings = {"tokens.source": {"kind": "characters"}, "model.attention.heads": 4}
    pairs = [(word, " ".join(word)) for word, _ in reversal_pairs(100)] + [("poison", "z"), ("poivon", "v")]
    seqlens.train(pairs, out="runs/french", preset="lstm", settings=settings, steps=2, report=False)
    write_pairs(tmp_path / "data/fre.test.tsv", pairs[:30])
    names = {}
    exec("".join(code_blocks(DOCS / "guide/research.md", "python")), names)
    assert names["terms"].sum((0, 1)) == pytest.approx(names["head"].scores, abs=1e-4)
    assert any(names["effects"].values())
