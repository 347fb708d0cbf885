import re
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import torch
from pretrained.tiny import LANGUAGES, TEXT_FAMILIES, copy_with, one_stack, save_tiny, sentences, transformers

import seqlens
from seqlens import SeqlensError
from seqlens.data.readers import Columns

pytest.importorskip("ctranslate2")
ROOT = Path(__file__).parents[2]
SOURCES = sentences(8, seed=1)
PREFIX = "the hill. "


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return cache(lambda family: save_tiny(family, tmp_path_factory.mktemp("tiny") / family))


@pytest.fixture(scope="module")
def exported(tiny, tmp_path_factory):
    """For a family: its model with a prefix and languages, and the folder of its export."""

    @cache
    def export(family):
        source, target = LANGUAGES.get(family, (None, None))
        model = seqlens.load(tiny(family), prefix=PREFIX, source_language=source, target_language=target)
        return model, seqlens.export(model, out=tmp_path_factory.mktemp("export"))

    return export


def assert_same_answers(model, folder, sources=SOURCES, **options):
    expected = model.search(sources, beam=1, **options)
    found = seqlens.ExportedModel(folder).search(sources, beam=1, **options)
    assert [each.text for each in found] == [each.text for each in expected]
    for ours, theirs in zip(expected, found, strict=True):
        assert theirs.candidates[0].log_prob == pytest.approx(ours.candidates[0].log_prob, abs=0.01)
        assert theirs.candidates[0].confidences == pytest.approx(ours.candidates[0].confidences, abs=0.001)
        assert theirs.candidates[0].truncated == ours.candidates[0].truncated
        assert (theirs.source_tokens, theirs.unknown) == (ours.source_tokens, ours.unknown)
        assert theirs.candidates[0].tokens == ours.candidates[0].tokens
    return expected


@pytest.mark.parametrize("family", TEXT_FAMILIES)
def test_each_family_answers_as_its_model_does(family, exported):
    expected = assert_same_answers(*exported(family), sources=[*SOURCES, "a Ж dog"])
    assert len({each.candidates[0].log_prob for each in expected}) > 4


@pytest.mark.parametrize("family", ["t5", "bart", "marian-multi", "mbart", "mbart-50", "m2m_100", "nllb"])
def test_the_manuals_program_runs_an_export_without_seqlens(family, exported):
    model, folder = exported(family)
    programs = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/ctranslate2.md").read_text(), re.DOTALL)
    (program,) = [program for program in programs if "ctranslate2.Translator" in program]
    program = program.replace("runs/x/ctranslate2", folder.as_posix()).replace("A dog", "a dog")
    names = {}
    exec(program.replace("beam_size=1", "beam_size=1, max_decoding_length=12"), names)

    # Tokens are compared, since a random model may write only special ones.
    tokenizer = model.predictor.tokenizer
    source = [token.id for token in model.predictor.source_tokens(PREFIX + "a dog runs.")]
    assert names["source"] == tokenizer.convert_ids_to_tokens(source)
    _, *expected = model.predictor.model.generate(torch.tensor([source]), max_new_tokens=20)[0].tolist()
    assert names["result"].hypotheses[0] == tokenizer.convert_ids_to_tokens(expected[:12])


def test_a_source_may_name_its_own_language_for_marian(exported):
    model, folder = exported("marian-multi")
    assert_same_answers(model, folder)
    plain = seqlens.ExportedModel(folder)
    plain.prefix = ""
    assert [each.source_tokens[0] for each in plain.search(["a dog", ">>spa<< a dog"])] == [">>fra<<", ">>spa<<"]


@pytest.mark.parametrize("family", ["t5", "bart", "marian", "nllb"])
def test_added_tokens_spare_rows_and_a_trained_padding_row_are_kept(family, tiny, tmp_path):
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(tiny(family))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny(family))
    tokenizer.add_tokens(["Ж", "{"])
    torch.manual_seed(0)
    spare_rows = 0 if family == "marian" else 3  # its tokenizer cannot decode them
    embeddings = network.resize_token_embeddings(len(tokenizer) + spare_rows, mean_resizing=False)
    if family == "marian":  # whose decoder starts from that row
        embeddings.weight.data[tokenizer.pad_token_id].normal_()
    source, target = LANGUAGES.get(family, (None, None))
    model = seqlens.load(network, tokenizer, source_language=source, target_language=target)
    expected = assert_same_answers(model, seqlens.export(model, out=tmp_path), ["a Ж dog", "{ runs", *SOURCES])
    assert not any(each.unknown for each in expected)
    assert not hasattr(model.predictor.model.config, "normalize_before")


@pytest.fixture(scope="module")
def brief_bart(tiny, tmp_path_factory):
    """A BART that would end each output at once, and whose outputs start with <s>."""
    folder = copy_with(tiny("bart"), tmp_path_factory.mktemp("brief") / "bart", forced_bos_token_id=0)
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    network.final_logits_bias[0, network.config.eos_token_id] = 8
    network.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    "settings",
    [
        {"min_length": 7},
        {"min_new_tokens": 7},
        {"min_length": 30, "no_repeat_ngram_size": 2},
        {"max_new_tokens": 9, "suppress_tokens": [2], "forced_eos_token_id": None},
        {"max_length": 9, "min_new_tokens": 9},
        {"min_length": 5, "forced_bos_token_id": 70},
        {"min_length": 5, "bad_words_ids": [[token] for token in range(2, 200)]},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_generation_settings_are_followed(settings, brief_bart, tmp_path):
    model = seqlens.load(copy_with(brief_bart, tmp_path / "model", **settings))
    expected = assert_same_answers(model, seqlens.export(model))
    assert all(each.candidates[0].tokens for each in expected)


def test_the_callers_rules_override_the_models(brief_bart, tmp_path):
    model = seqlens.load(copy_with(brief_bart, tmp_path / "model", min_length=20))
    folder = seqlens.export(model)
    expected = assert_same_answers(model, folder, min_length=6, no_repeat=2)
    assert {len(each.candidates[0].tokens) for each in expected} == {6}
    with pytest.raises(SeqlensError, match="writes at most"):
        seqlens.ExportedModel(folder).predict(SOURCES, min_length=100)


def test_the_models_beam_and_length_penalty_are_the_defaults(tiny, tmp_path):
    model = seqlens.load(copy_with(tiny("bart"), tmp_path / "model", num_beams=3, length_penalty=2.0, max_new_tokens=6))
    export = seqlens.ExportedModel(seqlens.export(model))
    assert export.predict(SOURCES) == model.predict(SOURCES) != model.predict(SOURCES, beam=1)
    ours, theirs = (each.search(SOURCES[:1], nbest=2)[0].candidates for each in (model, export))
    assert [each.score for each in theirs] == pytest.approx([each.score for each in ours], abs=0.001)


def test_columns_and_the_calibrated_confidence_are_kept(exported, tmp_path):
    model, usual_folder = exported("t5")
    confidence = model.info.confidence
    confidence = replace(confidence, calibration=replace(confidence.calibration, alone={"unattended": -2.0}))
    tuned = seqlens.Model(model.predictor, replace(model.info, columns=Columns("en", "fr"), confidence=confidence))
    rows = [{"id": "1", "en": source} for source in SOURCES]
    found = [each.confidence for each in seqlens.ExportedModel(seqlens.export(tuned, out=tmp_path)).search(rows)]
    assert found == pytest.approx([each.confidence for each in tuned.search(rows)], abs=0.001)
    assert found != [each.confidence for each in seqlens.ExportedModel(usual_folder).search(SOURCES)]


def test_a_source_that_is_too_long_is_refused_alone(exported):
    model, folder = exported("bart")
    sources = ["a dog", "", "dog " * 40]
    found = seqlens.ExportedModel(folder).search(sources)
    assert [bool(each.candidates) for each in found] == [True, False, False]
    assert found[2].problem == model.search(sources)[2].problem


def test_the_command_takes_a_prefix_and_languages_and_int8_is_smaller(cli, tiny, exported, tmp_path):
    model, _ = exported("m2m_100")
    flags = ["--prefix", PREFIX, "--source-language", "de", "--target-language", "fr"]
    assert cli("export", tiny("m2m_100"), *flags, "--out", tmp_path / "exact")[0] == 0
    assert_same_answers(model, tmp_path / "exact")
    assert cli("export", tiny("m2m_100"), *flags, "--out", tmp_path / "int8", "--quantization", "int8")[0] == 0
    assert (tmp_path / "int8/model.bin").stat().st_size < (tmp_path / "exact/model.bin").stat().st_size
    (tmp_path / "pairs.tsv").write_text("".join(f"{source}\t{source}\n" for source in SOURCES))
    assert cli("evaluate", tmp_path / "int8", tmp_path / "pairs.tsv")[0] == 0


def test_an_export_runs_and_is_served_without_importing_torch(exported):
    model, folder = exported("t5")
    program = f"""
import sys
from seqlens.serving.opening import open_model
print(open_model(sys.argv[1], [], "auto", None, None, None).predict({SOURCES[:1]})[0], "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True, check=True)
    assert done.stdout == f"{model.predict(SOURCES[:1])[0]} False\n"


def test_a_missing_library_or_a_changed_file_is_named(exported, tmp_path, monkeypatch):
    _, folder = exported("t5")
    changed = copy_with(folder, tmp_path / "changed", "tokenizer_config.json", eos_token="<unk>")
    with pytest.raises(SeqlensError, match=r"tokenizer_config\.json is damaged"):
        seqlens.ExportedModel(changed)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(SeqlensError, match='"pretrained" extra'):
        seqlens.ExportedModel(folder)


def test_an_export_that_disagrees_is_not_kept(tiny, tmp_path):
    # CTranslate2 takes one number of heads for both sides, and says nothing.
    folder = copy_with(tiny("bart"), tmp_path / "model", "config.json", decoder_attention_heads=4)
    with pytest.raises(SeqlensError, match="does not agree with the model"):
        seqlens.export(folder, quantization="int8")
    assert not any((folder / "ctranslate2").glob("*"))


def test_what_cannot_be_exported_is_told_why_not(tiny, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(SeqlensError, match="only for CTranslate2"):
        seqlens.export(tiny("t5"), format="onnx", out=out)
    with pytest.raises(SeqlensError, match="cannot follow encoder_no_repeat_ngram_size"):
        seqlens.export(copy_with(tiny("t5"), tmp_path / "rule", encoder_no_repeat_ngram_size=3), out=out)
    with pytest.raises(SeqlensError, match=r"converter does not take it.*tanh"):
        seqlens.export(copy_with(tiny("bart"), tmp_path / "tanh", "config.json", activation_function="tanh"), out=out)
    with pytest.raises(SeqlensError, match="interventions"):
        seqlens.export(seqlens.load(tiny("t5")).intervene("remove cross.0.0"), out=out)
    for model in (tiny("whisper"), seqlens.load(*one_stack("gpt2"))):
        with pytest.raises(SeqlensError, match="encoder-decoders that read text"):
            seqlens.export(model, out=out)
    assert not any(out.glob("*"))
