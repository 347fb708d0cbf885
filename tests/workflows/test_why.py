import json

import pytest
from helpers import SMALL, reversal_pairs, write_pairs

import seqlens
from seqlens import SeqlensError


def test_it_finds_the_losing_step_its_rival_and_similar_pairs(trained, pairs_file):
    summary = seqlens.why(trained, "abcde", "EDHBA").summary
    assert (summary["output"], summary["fault"], summary["step"]) == ("EDCBA", "model", 2)
    assert summary["rivals"][0]["token"] == "C"
    assert summary["expected_log_prob"] == pytest.approx(trained.score([("abcde", "EDHBA")])[0], abs=1e-4)
    assert summary["attention"]["expected"]["output"][:5] == list("EDHBA")
    nearest = summary["similar"][0]
    assert pairs_file.read_text().splitlines()[nearest["line"] - 1] == f"{nearest['source']}\t{nearest['target']}"
    assert nearest["similarity"] >= 0.6


@pytest.mark.parametrize(("expected", "fault"), [("EDCBA", None), ("ED☃BA", "vocabulary"), ("", "model")])
def test_other_faults(trained, expected, fault):
    assert seqlens.why(trained, "abcde", expected).summary["fault"] == fault


def test_the_search_is_blamed_where_a_wider_beam_does_better(tmp_path):
    pairs = reversal_pairs(100)
    model = seqlens.train(pairs, out=tmp_path, preset="lstm", settings=SMALL, steps=20, ensemble=2, report=False)
    sources = [source for source, _ in pairs]
    outputs = zip(sources, model.predict(sources, beam=1), model.predict(sources, beam=20), strict=True)
    source, better = next((source, wide) for source, greedy, wide in outputs if greedy != wide)
    summary = seqlens.why(model, source, better, beam=1).summary
    assert (summary["fault"], summary["rank"]) == ("search", 1)
    assert summary["expected_score"] == pytest.approx(model.search([source], beam=20)[0].candidates[0].score, abs=1e-4)
    assert not summary["similar"]
    assert seqlens.why(model, source, better, data=pairs).summary["similar"]


def test_the_command_prints_text_or_json_and_keeps_markup_as_text(trained, cli, tmp_path):
    data = write_pairs(tmp_path / "pairs.tsv", [("abcde", "<script>x</script>"), ("abc", "CBA")])
    command = ["why", trained.path, "abcde", "<b>EDC", "--data", data]
    status, output, _ = cli(*command, "--out", tmp_path / "why.html")
    assert status == 0 and "Training has this input with another target. Line 1" in output
    page = (tmp_path / "why.html").read_text()
    assert "<script>" not in page and "<b>EDC" not in page and page.count('class="cells"') == 2
    assert json.loads(cli(*command, "--json")[1])["expected"] == "<b>EDC"
    assert "is an input file" in cli(*command, "--out", data)[2]


def test_a_pretrained_model_is_not_said_to_look_at_its_prefix_or_its_end(tmp_path):
    from pretrained.tiny import save_tiny

    model = seqlens.load(save_tiny("t5", tmp_path / "t5"), prefix="the hill. the hill. the hill. ")
    attended = seqlens.why(model, "a dog", "a dog runs.")._data.attended
    (own_tokens,) = [each.source_tokens[:-1] for each in seqlens.load(model.path).search(["a dog"])]
    assert attended and set(attended) <= set(own_tokens)


def test_an_empty_input_is_refused(trained):
    with pytest.raises(SeqlensError, match="it is empty"):
        seqlens.why(trained, "", "A")
