import json

import pytest
from helpers import reversal_pairs

import seqlens

ctranslate2 = pytest.importorskip("ctranslate2")
WORDS = reversal_pairs(540)
CASES = {
    "sinusoidal": {},
    "learned": {"model.positions": "learned", "model.tie_embeddings": "none"},
    "rotary": {"model.positions": "rotary"},
    "subwords": {
        "model.tie_embeddings": "all",
        **{f"tokens.{s}": {"kind": "bpe", "size": 40} for s in ("source", "target")},
    },
}


def small_transformer(pairs, out, settings, steps=90):
    small = {"model.width": 32, "model.encoder.layers": 2, "model.decoder.layers": 2, "training.batch_tokens": 250}
    small |= {"model.dropout": 0, "training.learning_rate": 0.01, "training.copy_variants": 0}
    return seqlens.train(pairs, out=out, preset="transformer", settings=small | settings, steps=steps, report=False)


@pytest.mark.parametrize("case", CASES)
def test_greedy_output_in_float32_equals_ours(case, tmp_path):
    model, sources = small_transformer(WORDS[40:], tmp_path, CASES[case]), [source for source, _ in WORDS[:40]]
    ours = model.predict(sources, beam=1)
    assert len(set(ours)) > 20
    assert seqlens.ExportedModel(seqlens.export(model)).predict(sources, beam=1) == ours


@pytest.mark.parametrize("kind", ["symbols", "bpe"])
def test_spaces_digits_and_twins_are_as_in_our_model(kind, tmp_path):
    pairs = [(source, f"{source[0]}:\n      ▁ {len(source)}{len(source)}  {source[1]}") for source, _ in WORDS]
    settings = {"tokens.target": {"kind": kind, "keep_spaces": True, "split_digits": True}}
    model = small_transformer(pairs[40:], tmp_path, settings | {"model.tie_embeddings": "all"})
    sources = [source for source, _ in pairs[:40]]
    ours = model.predict(sources, beam=1)
    assert all(":\n      ▁ " in output for output in ours)
    assert seqlens.ExportedModel(seqlens.export(model)).predict([source.upper() for source in sources], beam=1) == ours


def test_an_exported_model_warns_as_ours_does(tmp_path, caplog):
    model = small_transformer(WORDS, tmp_path, {}, steps=1)
    messages = []
    for predictor in (model, seqlens.ExportedModel(seqlens.export(model))):
        caplog.clear()
        predictor.predict(["abc", "", "ab9", "Abc", "abcd" * 9], beam=1)
        messages.append(caplog.text)
    assert "'9' (input 3)" in messages[1]
    assert "far longer" in messages[1]
    assert messages[0] == messages[1]


def test_int8_is_smaller_and_nearly_the_same_and_features_stay_apart_from_letters(cli, tmp_path):
    rows = [(source, target if n % 2 else source, "ab"[n % 2]) for n, (source, target) in enumerate(WORDS)]
    model = small_transformer(rows[40:], tmp_path, {}, steps=250)  # until few of its choices are near ties
    inputs = [(source, tag) for source, _, tag in rows[:40]]
    assert cli("export", tmp_path, "--format", "ctranslate2")[0] == 0
    assert cli("export", tmp_path, "--quantization", "int8", "--out", tmp_path / "int8")[0] == 0
    folders = tmp_path / "ctranslate2", tmp_path / "int8"
    exact, rounded = (seqlens.ExportedModel(folder).predict(inputs, beam=1) for folder in folders)
    assert exact == model.predict(inputs, beam=1)
    listed = [each.search(inputs[:1], lexicon=rows[:1]) for each in (model, seqlens.ExportedModel(folders[0]))]
    assert listed[0] == listed[1] and listed[0][0].confidence == 1
    table = [{"features": None, "source": None}, *({"features": tags, "source": word} for word, tags in inputs)]
    assert seqlens.ExportedModel(folders[0]).predict(table, beam=1) == ["", *exact]
    assert sum(a == b for a, b in zip(exact, rounded, strict=True)) >= 32
    assert (folders[1] / "model.bin").stat().st_size < (folders[0] / "model.bin").stat().st_size - 100_000

    status, _, errors = cli("export", tmp_path, "--out", tmp_path)
    assert (status, "holds other files" in errors) == (1, True)
    assert json.loads((tmp_path / "config.json").read_text())["format"] == "seqlens"


def test_a_recurrent_model_is_told_why_not(cli, trained):
    status, _, errors = cli("export", trained.path, "--format", "ctranslate2")
    assert status == 1
    assert "only Transformers" in errors and "--format onnx" in errors
    assert not (trained.path / "ctranslate2").exists()


def test_a_prefix_is_remembered_and_an_export_without_one_still_opens(cli, tmp_path):
    model = small_transformer(WORDS, tmp_path, {}, steps=1)
    assert cli("export", tmp_path, "--prefix", "ab")[0] == 0
    folder = tmp_path / "ctranslate2"
    (found,) = seqlens.ExportedModel(folder).search(["cd"])
    assert found.source_tokens == model.search(["abcd"])[0].source_tokens

    saved = json.loads((folder / "seqlens.json").read_text())
    del saved["prefix"]
    (folder / "seqlens.json").write_text(json.dumps(saved))
    assert seqlens.ExportedModel(folder).prefix == ""
