import json
import re
import runpy
import tomllib

from helpers import ROOT

from seqlens.models.network import Network
from seqlens.workflows.config import resolve

DOCS = ROOT / "docs"


def first_block(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]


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
