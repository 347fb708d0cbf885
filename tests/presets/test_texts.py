import json
import math
from collections import Counter

import numpy as np
import pytest
import torch
from systems import SENTENCES, SYSTEMS, THINGS, train_system

import seqlens
from seqlens.core.batch import Batch, pad
from seqlens.core.constants import END, PAD, START, UNKNOWN
from seqlens.nn.noise import NoiseConfig
from seqlens.search.constraints import Sampling

BEST_PERPLEXITY = len(SENTENCES) ** (1 / 5)  # four words and the end


def test_a_language_model_nears_the_entropy_and_continues_a_prefix(system, cli, tmp_path):
    model, _ = system("language-model")
    (text := tmp_path / "text.txt").write_text("\n".join(SENTENCES))
    scores = json.loads(cli("evaluate", model.path, text, "--json")[1])
    assert BEST_PERPLEXITY <= scores["perplexity"] < 1.1 * BEST_PERPLEXITY and "accuracy" not in scores
    assert 0.8 < sum(map(math.exp, model.score(text))) <= 1
    assert model.predict(["the owl sees"])[0].removeprefix("the owl sees ") in THINGS
    flags = "generate", model.path, "--count", 30, "--prefix", "the owl", "--top-p", 0.9, "--seed"
    lines = cli(*flags, 1)[1].splitlines()
    assert len(lines) == 30 and len(set(lines)) > 5 and set(lines) <= {each for each in SENTENCES if "owl" in each}
    assert lines == cli(*flags, 1)[1].splitlines() != cli(*flags, 2)[1].splitlines()
    assert all(each.startswith("the Zebra") for each in model.generate(3, prefix="the Zebra"))
    assert len({*model.generate(5, temperature=0), *model.generate(5, top_k=1)}) == 1


def test_samples_come_as_often_as_their_probability(system):
    model, _ = system("language-model")
    counts = Counter(model.generate(4000, seed=0))
    for sentence, log_prob in zip(SENTENCES, model.score(SENTENCES), strict=True):
        expected = 4000 * math.exp(log_prob)
        assert abs(counts[sentence] - expected) < 4 * expected**0.5


@pytest.mark.parametrize(
    ("sampling", "weights"),
    [
        (Sampling(0.5), [1, 25, 9, 1]),
        (Sampling(top_k=2), [0, 5, 3, 0]),
        (Sampling(top_p=0.6), [0, 5, 3, 0]),
        (Sampling(top_p=0.4), [0, 1, 0, 0]),
    ],
)
def test_temperature_and_cut_offs(sampling, weights):
    probs = sampling.probs(torch.tensor([[0.1, 0.5, 0.3, 0.1]]).log())
    assert probs[0].tolist() == pytest.approx([each / sum(weights) for each in weights], abs=1e-6)


@pytest.mark.parametrize("preset", ["autoencoder", "denoising-autoencoder"])
def test_an_autoencoder_restores_its_text(system, preset):
    assert system(preset)[0].evaluate(SENTENCES)["accuracy"] >= 90


def test_vectors_are_saved_row_for_row_searched_and_plotted(system, cli, tmp_path):
    model, _ = system("autoencoder")
    (text := tmp_path / "text.txt").write_text("\n".join([*SENTENCES[:20], "", *SENTENCES[20:], "<b>&amp; $x$"]))
    flags = "--out", tmp_path / "v.npy", "--plot", tmp_path / "v.svg", "--text", SENTENCES[30], "--neighbours", 2
    status, output, _ = cli("embed", model.path, text, *flags)
    vectors = np.load(tmp_path / "v.npy")
    assert status == 0 and vectors.shape == (50, 8) and np.isnan(vectors).any(axis=1).nonzero()[0].tolist() == [20]
    np.testing.assert_allclose(vectors[31], model.embed([SENTENCES[30]])[0], atol=1e-5)
    assert json.loads(output)["neighbours"][0] == {
        "row": 31,
        "text": SENTENCES[30],
        "cosine": pytest.approx(1, abs=1e-4),
    }
    assert SENTENCES[0] in (svg := (tmp_path / "v.svg").read_text()) and "<b>" not in svg
    for row, found in enumerate(seqlens.embed(model, text).neighbours(count=3)):
        assert len(found) == 3 * (row != 20) and not {row, 20} & {each.row for each in found}


def test_a_vae_uses_its_code_and_its_bounds_are_ordered(system):
    model, _ = system("vae")
    scores = model.evaluate(SENTENCES, samples=200)
    assert scores["kl"] > 2 and scores["active_units"] >= 2
    assert math.log(len(SENTENCES)) - 0.3 < scores["importance_nll"] < scores["negative_elbo"] - 0.05
    assert scores["negative_elbo"] == pytest.approx(scores["reconstruction"] + scores["kl"])
    assert model.score(SENTENCES[:2]) == pytest.approx(model.score(SENTENCES)[:2], abs=1e-4)
    assert np.mean([each in SENTENCES for each in model.generate(50, temperature=0, seed=0)]) > 0.8
    path = model.interpolate(SENTENCES[0], SENTENCES[-1], 9)
    assert [path[0], path[-1]] == model.predict([SENTENCES[0], SENTENCES[-1]], beam=1) and path[0] != path[-1]


def test_the_divergence_is_annealed_and_its_first_nats_are_free(system):
    network = system("vae")[0].predictor.network
    batch, config = Batch.of(*[pad([[4, 5, END], [6, END]])] * 2), network.config.bottleneck
    memory = network.encode(batch)
    posterior = torch.distributions.Normal(memory.code, (memory.log_variance / 2).exp())
    each = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1)).mean(dim=0)
    try:
        paid = [network.train()(batch, progress=share).terms["kl"].item() for share in (0, config.anneal / 2, 1)]
    finally:
        network.eval()
    whole = 2 * each.clamp(min=config.free_bits).sum().item()
    assert paid == pytest.approx([0, whole / 2, whole], rel=1e-4)


@pytest.mark.parametrize("preset", ["language-model", "vae"])
def test_gaps_are_filled_and_given_words_stay_as_typed(system, cli, preset):
    flags = "--fill", "the _ sees _", "--fill", "_ Zebra likes milk"
    first, second = cli("generate", system(preset)[0].path, *flags)[1].splitlines()
    assert first in SENTENCES and "sees" in first and second == "the Zebra likes milk"


def test_punctuation_keeps_its_space_before_a_gap_and_after_a_prefix(tmp_path):
    settings = SYSTEMS["language-model"][1] | {"tokens.target": "words"}
    texts = [each.replace("the ", "yes, ") for each in SENTENCES] * 5
    model = seqlens.train(texts, out=tmp_path, preset="language-model", settings=settings, steps=60, report=False)
    assert model.fill(["yes, _ likes milk"])[0] in texts
    assert model.generate(prefix="yes,", temperature=0)[0] in texts


def test_a_model_of_lower_case_is_scored_in_lower_case(system):
    model = system("autoencoder")[0]
    assert (
        model.evaluate([each.title() for each in SENTENCES])["accuracy"] == model.evaluate(SENTENCES)["accuracy"] > 50
    )


def test_a_word_seen_once_is_unknown_to_an_autoencoder(tmp_path):
    texts = [*SENTENCES, "the zebra sees corn"]
    model = seqlens.train(texts, valid=SENTENCES, out=tmp_path, preset="autoencoder", steps=1, report=False)
    assert model.search(["the zebra sees"])[0].unknown == ["zebra"]


def test_noise_drops_and_swaps_only_text():
    torch.manual_seed(0)
    tokens = pad([[4, 5, 6, 7, START, 8, END], [4, END]] * 500)
    dropped = NoiseConfig(drop=0.3).move(tokens)
    assert (dropped > END).sum() / (tokens > END).sum() == pytest.approx(0.7, abs=0.03)
    assert all(row[row.index(END) + 1 :].count(PAD) == row.count(PAD) for row in dropped.tolist())
    assert NoiseConfig(swap=1).move(tokens)[:2].tolist() == [[5, 4, 7, 6, START, 8, END], [4, END, 0, 0, 0, 0, 0]]
    assert NoiseConfig(target_unknown=1).hide_target(tokens)[0].tolist() == [*[UNKNOWN] * 4, START, UNKNOWN, END]


@pytest.mark.parametrize(("preset", "part"), [("language-model", "decoder.cells"), ("autoencoder", "encoder.forwards")])
def test_a_classifier_starts_from_a_model_of_text(system, tmp_path, preset, part):
    base, _ = system(preset)
    rows = [(each, "bird" if "owl" in each else "beast") for each in SENTENCES]
    arguments = {"out": tmp_path, "preset": "classifier", "init": base.path, "report": False, "overwrite": True}
    model = seqlens.train(rows, steps=1, settings={"training.learning_rate": 1e-9}, **arguments)
    old, new = (each.predictor.network for each in (base, model))
    torch.testing.assert_close(new.encoder.forwards.state_dict(), old.get_submodule(part).state_dict())
    torch.testing.assert_close(new.source_inputs.table.weight, old.target_inputs.table.weight)
    assert model.predictor.tokenizers.source.tokens == base.predictor.tokenizers.source.tokens
    with pytest.raises(seqlens.SeqlensError, match=r"model\.width cannot be changed"):
        seqlens.train(rows, settings={"model.width": 9}, **arguments)


def test_a_model_of_text_is_resumed_and_fine_tuned_without_naming_its_preset(tmp_path):
    model, valid = train_system("language-model", tmp_path, steps=3)
    tuned = seqlens.train(SENTENCES, out=tmp_path / "tuned", init=model.path, steps=2, report=False)
    again = seqlens.train(SENTENCES, out=tmp_path / "tuned", resume=True, steps=4, report=False)
    assert (
        again.evaluate(valid)["perplexity"]
        != tuned.evaluate(valid)["perplexity"]
        != model.evaluate(valid)["perplexity"]
    )


@pytest.mark.parametrize(
    ("preset", "arguments", "message"),
    [
        ("autoencoder", ["generate"], "--text"),
        ("language-model", ["generate", "--between", "a", "b"], "can interpolate"),
        ("language-model", ["generate", "--top-p", 0], "--top-p must be"),
        ("language-model", ["generate", "--fill", "a _", "--top-k", 2], "--top-k has no effect"),
        ("language-model", ["embed", __file__, "--neighbours", 1], "no encoder"),
        ("autoencoder", ["embed", __file__], "--out FILE.npy"),
        ("autoencoder", ["embed", __file__, "--out", "vectors.tsv"], "--out vectors.tsv must end in .npy"),
        ("autoencoder", ["embed", __file__, "--out", __file__], "is an input file"),
        ("autoencoder", ["embed", __file__, "--plot", "x.gif"], ".svg or .png"),
    ],
)
def test_an_impossible_request_is_refused(system, cli, preset, arguments, message):
    status, output, error = cli(arguments[0], system(preset)[0].path, *arguments[1:])
    assert (status, output) == (1, "") and message in error


@pytest.mark.parametrize(
    ("preset", "headings"),
    [
        ("language-model", ["What surprises it", "What it writes"]),
        ("vae", ["What its code holds", "What its vectors hold"]),
        ("autoencoder", ["What its vectors hold"]),
    ],
)
def test_each_report_shows_what_the_model_holds_and_text_stays_text(system, tmp_path, preset, headings):
    page = seqlens.explain(system(preset)[0], SENTENCES, texts=["the <script>x</script>"]).save(tmp_path).read_text()
    assert all(heading in page for heading in headings) and "<script>x" not in page and "&lt;" in page


def test_strings_are_texts_only_where_they_cannot_be_mistyped_paths(system, cli):
    model, _ = system("language-model")
    assert model.score(SENTENCES[:1]) == pytest.approx(model.score(SENTENCES)[:1], abs=1e-5)
    for paths in (["my text.txt"], ["text"], [__file__, "other.txt"]):
        assert cli("score", model.path, *paths)[:2] == (1, "")


def test_embed_takes_a_list_of_texts(system):
    model, texts = system("autoencoder")[0], ["the cat", "a dog", "the dog"]
    assert seqlens.embed(model, texts).vectors == pytest.approx(model.embed(texts))


@pytest.mark.parametrize("preset", ["image-captioner", "entailment"])
def test_a_model_of_text_does_not_replace_an_encoder_of_another_kind(system, preset, tmp_path):
    with pytest.raises(seqlens.SeqlensError, match="Leave `init` out"):
        seqlens.train(system(preset)[1], out=tmp_path, preset=preset, init=system("language-model")[0].path, steps=1)


def test_a_text_without_a_gap_is_named(system, caplog):
    assert system("language-model")[0].fill(["the cat_"]) == ["the cat_"] and "without a gap" in caplog.text
