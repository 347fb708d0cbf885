import csv
import json
import shutil

import numpy as np
import pytest
from helpers import SMALL, write_pairs
from phrases.toy import QUICK, random_sentences, sentence_pairs

import seqlens
from seqlens.core.examples import Example
from seqlens.metrics.scoring import Scoring
from seqlens.metrics.significance import resample


@pytest.fixture(scope="module")
def network(toy_files, tmp_path_factory):
    out, settings = (
        tmp_path_factory.mktemp("models") / "=<b>$net$",
        SMALL | {"tokens.source": "words", "tokens.target": "words"},
    )
    return seqlens.train(toy_files[0], out=out, preset="lstm", settings=settings, steps=60, report=False, device="cpu")


@pytest.mark.parametrize("metric", ["accuracy", "row_accuracy", "token_accuracy", "edit_error", "bleu", "chrf"])
def test_the_resampled_score_is_the_score_of_evaluate(metric):
    outputs, *references = (
        [" ".join(map(str, words)) for words in random_sentences(40, 2, 7, seed)] for seed in range(3)
    )
    references = [[first, second][: 1 + row % 2] for row, (first, second) in enumerate(zip(*references, strict=True))]
    outputs[:9] = [given[-1] for given in references[:9]]
    scoring = Scoring([Example(str(row), text) for row, texts in enumerate(references) for text in texts], "words")
    found = resample(scoring, metric, outputs)
    assert found.score == pytest.approx(scoring.score(metric, outputs))
    assert found.interval[0] <= found.score < found.interval[1] and found.p_value(found) == 1


def test_the_bootstrap_is_paired_and_seldom_cries_wolf():
    def resampled(right):
        scoring = Scoring([Example(str(row), "a") for row in range(len(right))], "words")
        return resample(scoring, "accuracy", np.where(right, "a", "b").tolist())

    rng = np.random.default_rng(0)
    right = rng.random(400) < 0.5
    slightly_better = right | (np.arange(400) < 20)
    assert resampled(slightly_better).interval[0] < resampled(right).score
    assert resampled(slightly_better).p_value(resampled(right)) < 0.01
    equals = [[resampled(rng.random(100) < 0.5) for _ in range(2)] for _ in range(20)]
    assert sum(one.p_value(other) < 0.05 for one, other in equals) <= 3


def test_a_network_beside_a_phrase_based_model(network, translator, toy_files, tmp_path, cli):
    status, out, _ = cli("compare", network.path, translator.path, "--test", toy_files[1], "--out", tmp_path)
    summary = json.loads((tmp_path / "comparison.json").read_text(encoding="utf-8"))
    neural, phrased = summary["models"]
    assert status == 0
    assert [line.split()[0] for line in out.splitlines()] == ["Model", "=<b>$net$", "pb", "Edits", "BLEU", "Page:"]
    assert f"BLEU signature: {summary['bleu_signature']}\n" in out and "|tok:13a|" in phrased["bleu_signature"]
    assert summary["metric"] == "bleu" and neural["scores"]["bleu"] == network.evaluate(toy_files[1])["bleu"]
    assert phrased["p_value"] < 0.01 and summary["pairs"][0]["better"] == "pb"
    assert neural["parameters"] > 1000 and phrased["megabytes"] > 0 and phrased["inputs_per_second"] > 0
    assert sum(neural["attention"]["labels"].values()) == 1 and phrased["attention"] is None

    ours, theirs = (
        {(row, *link) for row, links in enumerate(seqlens.align(toy_files[1], model=model).links) for link in links}
        for model in (network, translator)
    )
    assert neural["agreement"]["f1"] == pytest.approx(200 * len(ours & theirs) / (len(ours) + len(theirs)))
    assert summary["aligner"] == "the aligner of pb"

    page = (tmp_path / "comparison.html").read_text(encoding="utf-8")
    assert "<b>$net$" not in page and "=&lt;b&gt;$net$" in page and page.count('class="cells"') == 6
    with (tmp_path / "comparison.csv").open(encoding="utf-8") as file:
        assert [row["model"] for row in csv.DictReader(file)] == ["'=<b>$net$", "pb"]


def test_without_a_test_set_the_held_out_pairs_are_used(network, toy_files, tmp_path):
    twin = shutil.copytree(network.path, tmp_path / network.path.name)
    summary = seqlens.compare([network, twin, twin], extra=toy_files[0], metric="edit_error").summary
    assert (
        summary["examples"] == network.validation["examples"] and len({each["name"] for each in summary["models"]}) == 3
    )
    assert [pair["p_value"] for pair in summary["pairs"]] == [1, 1, 1] and "660 pairs" in summary["aligner"]


def test_models_that_held_out_other_pairs_need_a_test_set(translator, tmp_path):
    other = seqlens.train(sentence_pairs(50), out=tmp_path, preset="phrase-based", settings=QUICK, report=False)
    with pytest.raises(seqlens.SeqlensError, match=r"held out other pairs .* as `test`"):
        seqlens.compare([translator, other])


def test_a_pretrained_model_alone_gets_the_prefix_and_the_languages(translator, tmp_path, cli):
    from pretrained.tiny import save_tiny

    mbart, test = save_tiny("mbart", tmp_path / "mbart"), write_pairs(tmp_path / "test.tsv", sentence_pairs(4))
    flags = ["--prefix", "a man: ", "--source-language", "en_XX", "--target-language", "fr_XX"]
    assert cli("compare", translator.path, mbart, "--test", test, "--out", tmp_path, *flags)[0] == 0
    phrased, pretrained = json.loads((tmp_path / "comparison.json").read_text(encoding="utf-8"))["models"]
    assert phrased["scores"]["accuracy"] == 100 and sum(pretrained["attention"]["labels"].values()) == 4
    status, out, _ = cli("align", test, "--model", mbart, *flags)
    assert status == 0 and [bool(line) for line in out.splitlines()] == [True] * 4


def test_a_model_that_writes_lower_case_gets_the_scores_of_evaluate(tmp_path):
    pairs, settings = (
        [(str(n), "Yes") for n in range(100)],
        SMALL | {"tokens.target": {"kind": "words", "lowercase": True}},
    )
    model = seqlens.train(pairs, out=tmp_path, preset="lstm", settings=settings, steps=30, report=False)
    found = seqlens.compare([model], pairs[:20], limit=3).summary["models"][0]
    assert found["scores"]["accuracy"] == found["interval"][0] == model.evaluate(pairs[:20])["accuracy"] == 100
