"""`seqlens train --init` with a model of transformers, from start to end."""

import gc
import json
import math
import shutil

import pytest
from helpers import set_flags, torchrun, write_pairs
from pretrained.tiny import LANGUAGES, TEXT_FAMILIES, sentences, transformers
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import seqlens
from seqlens.core.errors import SeqlensError
from seqlens.presets import auto_fine_tuning
from seqlens.pretrained.finetuning import generation
from seqlens.training.updater import Updater
from seqlens.workflows.compare.main import _open_models
from seqlens.workflows.train import before_after

PREFIX = "the: "
PAIRS = [(source, "un chieñ.") for source in dict.fromkeys(sentences(60, 1))]
SOURCES = sentences(4, 2)
QUICK = {"training.learning_rate": 0.03, "training.warmup": 0, "training.precision": "float32", "model.dropout": 0.01}


def tune(init, out, pairs=PAIRS, settings=None, **options):
    options = {"steps": 30, "report": False, "device": "cpu"} | options
    return seqlens.train(pairs, init=init, out=out, settings=QUICK | (settings or {}), **options)


def plain_outputs(folder, sources):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model, loading = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values())
    ids = model.generate(**tokenizer(sources, padding=True, return_tensors="pt"))
    # The small tokenizer of M2M100 does not list its languages as special, as the published one does.
    return [text.removeprefix("__fr__").strip() for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]


def weights(folder):
    return load_file(folder / "model.safetensors")


def assert_saved_as_validated(model):
    assert math.log(model.validation["perplexity"]) == pytest.approx(model.info.history[-1]["valid_loss"], abs=1e-4)


@pytest.fixture(scope="module", autouse=True)
def short_outputs():
    """A model with random weights writes up to the limit. It is also too small to be worth collecting."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(generation, "_MIN_NEW_TOKENS", 20)
        patch.setattr(gc, "collect", lambda: 0)
        yield


@pytest.fixture(scope="module")
def tuned(tiny_folder, tmp_path_factory):
    return tune(tiny_folder("t5"), tmp_path_factory.mktemp("tuned") / "run", prefix=PREFIX, report=True, steps=60)


@pytest.mark.parametrize(("family", "lora"), [*((family, 0) for family in TEXT_FAMILIES), ("t5", 4), ("nllb", 4)])
def test_each_family_learns_and_gives_the_same_outputs_with_plain_transformers(tiny_folder, family, lora, tmp_path):
    source_language, target_language = LANGUAGES.get(family, (None, None))
    languages = {"source_language": source_language, "target_language": target_language}
    settings = {"training.learning_rate": 0.01} if lora else {}
    model = tune(tiny_folder(family), tmp_path, settings=settings, lora=lora, prefix=PREFIX, **languages)
    assert not model.validation["kept_base"]
    assert model.validation["perplexity"] < model.validation["before"]["perplexity"] / 2
    assert_saved_as_validated(model)

    opening = ">>fra<< " if family == "marian-multi" else ""
    outputs = seqlens.load(tmp_path).predict(SOURCES)
    assert any(outputs)
    assert outputs == model.predict(SOURCES) == plain_outputs(tmp_path, [opening + PREFIX + each for each in SOURCES])


@pytest.mark.parametrize("family", ["t5", "mt5"])
def test_an_output_layer_that_is_not_tied_survives_new_characters(tiny_folder, family, tmp_path):
    start = shutil.copytree(tiny_folder(family), tmp_path / "start")
    tensors = weights(start)
    tensors["lm_head.weight"] = tensors["shared.weight"].flip(0) / 4
    save_file(tensors, start / "model.safetensors", {"format": "pt"})
    config = json.loads((start / "config.json").read_bytes())
    config.pop("scale_decoder_outputs", None)
    (start / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))

    model = tune(start, tmp_path / "run", steps=10)
    assert_saved_as_validated(model)
    trained = weights(model.path)["lm_head.weight"]
    unused = transformers.AutoTokenizer.from_pretrained(start).unk_token_id
    assert len(trained) > len(tensors["lm_head.weight"])
    assert trained[unused].equal(tensors["lm_head.weight"][unused])


def test_it_writes_a_character_that_its_tokenizer_lacked_and_has_a_calibrated_confidence(tuned):
    model = seqlens.load(tuned.path)
    assert model.prefix == PREFIX and model.predict(SOURCES[:1]) == [PAIRS[0][1]]
    assert model.info.confidence.calibration.inputs == tuned.validation["examples"]


def test_an_empty_prefix_replaces_the_remembered_one(tuned, tmp_path, cli):
    assert seqlens.load(tuned.path, prefix="").prefix == ""
    assert seqlens.load(tune(tuned.path, tmp_path / "run", prefix="", steps=1).path).prefix == ""
    (tmp_path / "bare.txt").write_text(SOURCES[0])
    (tmp_path / "prefixed.txt").write_text(PREFIX + SOURCES[0])
    remembered = json.loads(cli("predict", tuned.path, tmp_path / "bare.txt", "--json")[1])
    cleared = json.loads(cli("predict", tuned.path, tmp_path / "prefixed.txt", "--json", "--prefix", "")[1])
    assert cleared["score"] == remembered["score"]


def test_the_report_sets_before_beside_after_and_names_the_heads_that_changed(tuned):
    summary = json.loads((tuned.path / "report" / "summary.json").read_bytes())
    progress = summary["fine_tuning"]
    assert progress["before"] == tuned.validation["before"] and progress["after"]["chrf"] == tuned.validation["chrf"]
    assert (progress["improved"], progress["worse"]) == (tuned.validation["examples"], 0)
    page = tuned.report.read_text(encoding="utf-8")
    assert "Outputs that improved most" in page and "Which heads changed" in page


def test_the_report_and_diff_measure_the_same_heads_and_diff_needs_no_prefix(tiny_folder, tmp_path, cli):
    pairs = [(source, "un chien court.") for source, _ in PAIRS]
    model = tune(tiny_folder("t5"), tmp_path / "run", pairs, prefix=PREFIX, report=True)
    reported = json.loads((model.path / "report" / "summary.json").read_bytes())["diff"]["heads"]
    held_out = model.path / "held-out.jsonl"
    assert cli("diff", tiny_folder("t5"), model.path, held_out, "--out", tmp_path / "diff")[0] == 0
    on_command_line = json.loads((tmp_path / "diff" / "diff.json").read_bytes())["heads"]
    for heads in (on_command_line, seqlens.diff(tiny_folder("t5"), model, held_out).heads):
        assert [head["moved"] for head in heads] == pytest.approx([head["moved"] for head in reported], abs=1e-5)
    assert len(reported) == 12 and max(head["moved"] for head in reported) > 0.01


def test_compare_prompts_the_base_model_as_the_fine_tuned_one_and_holds_out_alike(tuned, tiny_folder, tmp_path):
    own = seqlens.train(PAIRS, out=tmp_path, preset="lstm", steps=1, report=False)
    models = [tiny_folder("t5"), tiny_folder("mt5"), tuned.path, own.path]
    for given, prefixes in ((None, [PREFIX, "", PREFIX, ""]), ("a: ", ["a: ", "a: ", PREFIX, ""])):
        opened = _open_models(models, "cpu", {"prefix": given})
        assert [model.prefix for model in opened] == prefixes
        assert [model.predictor.beam for model in opened[:3]] == [4, 1, 4]
    _, ours = seqlens.compare([own.path, tuned.path], limit=2).summary["models"]
    assert ours["scores"]["chrf"] == pytest.approx(tuned.validation["chrf"])


def assert_is_base(folder, start):
    assert_close(weights(folder), weights(start), atol=0, rtol=0)
    assert len(transformers.AutoTokenizer.from_pretrained(folder)) == len(
        transformers.AutoTokenizer.from_pretrained(start)
    )
    assert "base model" in seqlens.load(folder).info.facts["Weights"]


@pytest.mark.parametrize("keep", ["best", "last"])
def test_training_that_does_harm_leaves_the_base_model_and_says_so(tuned, tmp_path, caplog, keep):
    harmful = [(source, "the green døg.") for source, _ in PAIRS]
    model = tune(tuned.path, tmp_path, harmful, {"training.keep": keep}, valid=PAIRS[:8], report=True)
    assert model.prefix == PREFIX and model.validation["kept_base"]
    assert "did not beat the base model" in caplog.text
    assert "this is the base model" in model.report.read_text(encoding="utf-8")
    assert_is_base(tmp_path, tuned.path)


def test_the_final_scores_have_the_last_word_over_the_validations(tiny_folder, tmp_path, monkeypatch):
    rank = before_after._rank
    monkeypatch.setattr(
        before_after, "_rank", lambda evaluation, metric: tuple(-part for part in rank(evaluation, metric))
    )
    model = tune(tiny_folder("t5"), tmp_path, report=True)
    assert model.validation["kept_base"] and model.validation["chrf"] == model.validation["before"]["chrf"]
    assert [row["step"] for row in model.info.history if row["best"]] == [0]
    assert_is_base(tmp_path, tiny_folder("t5"))


class Crash(Exception):
    pass


@pytest.mark.parametrize(("lora", "last_step"), [(0, 0), (0, 13), (2, 13)])
def test_a_run_that_is_killed_and_resumed_ends_with_the_same_weights(
    tiny_folder, tmp_path, monkeypatch, lora, last_step
):
    settings = {"training.validate_every": 5, "training.batch_tokens": 200, "training.precision": "auto"}
    options = {"settings": settings, "lora": lora, "prefix": PREFIX, "steps": 20}
    tune(tiny_folder("t5"), tmp_path / "whole", **options)
    update = Updater.update

    def crashing(self, batches, step, *rest):
        if step > last_step:
            raise Crash
        return update(self, batches, step, *rest)

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Updater, "update", crashing)
        tune(tiny_folder("t5"), tmp_path / "broken", **options)
    assert len(seqlens.load(tmp_path / "broken").predict(SOURCES)) == len(SOURCES)
    resumed = seqlens.train(PAIRS, out=tmp_path / "broken", resume=True, report=False, device="cpu")
    assert not resumed.validation["kept_base"]
    assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"), atol=0, rtol=0)


def test_a_task_that_the_model_knows_ends_after_a_few_passes_until_it_gets_a_new_budget(tuned, tmp_path, monkeypatch):
    monkeypatch.setattr(auto_fine_tuning, "_MIN_USEFUL_STEPS", 0)
    options = {"out": tmp_path, "report": False, "resume": True, "settings": {"training.precision": "float32"}}
    assert seqlens.train(PAIRS, init=tuned.path, minutes=30, **options).info.history[-1]["epoch"] == 3
    assert json.loads((tmp_path / "config.json").read_bytes())["seqlens"]["model"]["dropout"] == 0.02
    assert seqlens.train(PAIRS, epochs=5, **options).info.history[-1]["epoch"] == 5


def test_resuming_refuses_other_settings_other_data_and_a_changed_base_model(tiny_folder, tmp_path):
    start = shutil.copytree(tiny_folder("t5"), tmp_path / "start")
    out = tmp_path / "run"
    tune(start, out, steps=2)
    for change, message in (({"lora": 2}, r"model\.lora"), ({"prefix": "a"}, "prefix"), ({"pairs": PAIRS[1:]}, "data")):
        with pytest.raises(SeqlensError, match=message):
            tune(start, out, resume=True, **change)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(start)
    model.shared.weight.data += 1
    model.save_pretrained(start)
    with pytest.raises(SeqlensError, match="has other weights"):
        tune(start, out, resume=True)


@pytest.mark.parametrize("lora", [0, 2])
def test_two_processes_make_the_update_of_one(tiny_folder, tmp_path, lora):
    # A large epsilon makes Adam's update follow the size of the gradient, so that a wrong scale would show.
    settings = QUICK | {"training.batch_tokens": 200, "training.epsilon": 0.1, "training.clip": 0}
    data = write_pairs(tmp_path / "pairs.tsv", PAIRS)
    flags = ["--init", tiny_folder("bart"), "--lora", lora, "--steps", 4, "--no-report", "--device", "cpu"]
    torchrun("train", data, "--out", tmp_path / "two", *flags, *set_flags(settings))
    tune(tiny_folder("bart"), tmp_path / "one", data, settings | {"training.accumulate": 2}, steps=4, lora=lora)
    one, two = (load_file(tmp_path / name / "checkpoint" / "state.safetensors") for name in ("one", "two"))
    assert_close(two, one, atol=1e-5, rtol=1e-3)


def test_a_saved_copy_has_only_what_predicting_needs_and_is_not_trained_over(tuned, tmp_path):
    copy = seqlens.load(tuned.path).save(tmp_path / "copy")
    assert not {"checkpoint", "report", "held-out.jsonl"} & {file.name for file in copy.iterdir()}
    assert seqlens.load(copy).search(SOURCES) == seqlens.load(tuned.path).search(SOURCES)
    with pytest.raises(SeqlensError, match="cannot go on"):
        tune(None, copy, resume=True)
    for lost, message in (("checkpoint/state.safetensors", "cannot go on"), ("model.safetensors", "best weights")):
        damaged = shutil.copytree(tuned.path, tmp_path / message)
        (damaged / lost).unlink()
        with pytest.raises(SeqlensError, match=message):
            tune(None, damaged, resume=True)
    (tmp_path / "tokenizer.json").write_text("mine")
    with pytest.raises(SeqlensError, match="would replace"):
        tuned.save(tmp_path)


def test_its_export_gives_its_outputs(tuned, tmp_path):
    pytest.importorskip("ctranslate2")
    exported = seqlens.ExportedModel(seqlens.export(tuned.path, out=tmp_path))
    assert exported.predict(SOURCES) == tuned.predict(SOURCES)


def test_a_damaged_file_of_weights_is_refused(tuned, tmp_path):
    file = seqlens.load(tuned.path).save(tmp_path / "copy") / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-8] + bytes(8))
    with pytest.raises(SeqlensError, match="checksum"):
        seqlens.load(file.parent)


def test_either_kind_of_model_replaces_the_other_and_the_users_files_stay(tiny_folder, tmp_path):
    own_network = {"out": tmp_path, "steps": 1, "report": False, "overwrite": True, "preset": "lstm"}
    tune(tiny_folder("marian"), tmp_path, steps=1)
    assert "fine-tuned" not in seqlens.train(PAIRS, **own_network).info.summary
    assert not list(tmp_path.glob("*.spm")) and seqlens.load(tmp_path).prefix == ""

    (tmp_path / "vocab.json").write_text("mine")
    with pytest.raises(SeqlensError, match=r"would replace .*vocab\.json"):
        tune(tiny_folder("marian"), tmp_path, steps=1, overwrite=True)
    seqlens.train(PAIRS, **own_network)
    (tmp_path / "vocab.json").unlink()
    assert tune(tiny_folder("marian"), tmp_path, steps=1, overwrite=True).info.summary == "fine-tuned Marian"
    assert not (tmp_path / "tokenizers.json").exists()


def test_the_command_prints_the_score_before_and_after(tiny_folder, tmp_path, cli):
    data = write_pairs(tmp_path / "pairs.tsv", PAIRS)
    flags = ["--out", tmp_path / "run", "--lora", 2, "--minutes", 0.02, "--no-report", "--target-language", "fr"]
    status, out, _ = cli("train", data, "--init", tiny_folder("m2m_100"), *flags)
    assert status == 0 and [line.split(":")[0] for line in out.splitlines()[:2]] == ["Before", "Validation"]
    assert cli("predict", tmp_path / "run", data, "--out", tmp_path / "run" / "vocab.json")[0] != 0


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("whisper", {}, "takes an encoder-decoder that reads and writes text"),
        ("t5", {"preset": "lstm"}, "has its own network"),
        ("t5", {"ensemble": 2}, "`ensemble` is not for a pretrained model"),
        ("t5", {"lora": -1}, "`lora` cannot be -1"),
        ("t5", {"settings": {"model.width": 8}}, r"no option model\.width"),
        ("t5", {"settings": {"training.remember": True}}, r"no option training\.remember"),
        ("t5", {"target_language": "fr"}, "no language tokens"),
        ("nllb", {}, "writes many languages"),
        ("bart", {"pairs": [(f"a {number}", "chien " * 70) for number in range(20)]}, "over 64 tokens"),
        (None, {"lora": 4}, "`lora` is for fine-tuning a Hugging Face model"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_no_folder(tiny_folder, tmp_path, family, options, message):
    with pytest.raises(SeqlensError, match=message):
        tune(family and tiny_folder(family), tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
