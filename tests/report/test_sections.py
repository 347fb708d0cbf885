from report.copier import HOSTILE, Copier, explain_copier, words

from seqlens.core.examples import Example
from seqlens.core.sections import Figure, Finding, Section, Table


class Glossary:
    """A model that cannot be traced, and has something of its own to show."""

    source_units = target_units = "characters"
    search = Copier().search

    def sections(self, examples):
        table = Table("Entries", ["Source", "Length"], [[each.source, str(len(each.source))] for each in examples])
        figure = Figure("lengths", "Lengths", lambda axes: axes.bar(["short", "long"], [2, 3]))
        finding = Finding("It looks words up.", "All of them.")
        return [Section("Glossary", "Its glossary", "A lead.", [table, figure], [finding], {"entries": 7})]


def test_a_model_without_traces_gets_a_report_with_its_own_sections(tmp_path):
    explanation = explain_copier(Glossary(), words(20), texts=[Example(HOSTILE[1])])
    page = explanation.save(tmp_path).read_text(encoding="utf-8")
    assert '<a href="#glossary">Glossary</a>' in page and "<td><bdi>&lt;img src=x" in page
    assert "short" in (tmp_path / "figures" / "lengths.svg").read_text(encoding="utf-8")
    assert explanation.summary["entries"] == 7 and explanation.heads == []
    assert explanation.summary["findings"][1] == "It looks words up. All of them."
    assert not any("attention" in finding for finding in explanation.summary["findings"])
