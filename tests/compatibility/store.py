"""Stores a tiny model or export of each kind that this folder lacks, with what it answers. No other is ever touched.

Run it from tests/, as `python -m compatibility.store`.
"""

import json
import random
import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from helpers import reversal_pairs
from systems import SENTENCES, SYSTEMS, train_system

import seqlens
from seqlens.workflows.folder.layout import FORMAT_VERSION

HERE = Path(__file__).parent
FOLDERS = HERE / "folders"
EXPORTS = HERE / "exports"
BASE_MODEL = HERE / "tiny-t5"  # which the fine-tuned models started from
WORDS = reversal_pairs(200)
PHRASES = [(each, " ".join(word.upper() for word in each.split()[::-1])) for each in SENTENCES]
PLURALS = [(source, source + "s", "N;PL") for source, _ in WORDS]
TUNING_PAIRS = [(f"{animal} runs over the {place}.", "un chieñ court.") for animal in "ab" for place in "cdefghijklmno"]
RESUMED = {"lstm": WORDS, "ensemble": PLURALS, "fine-tuned": TUNING_PAIRS}  # their checkpoints are kept

_TINY = {"model.width": 8, "model.encoder.hidden": 8, "model.decoder.hidden": 8}
_TRANSFORMER = {"model.width": 16, "model.encoder.layers": 1, "model.decoder.layers": 1, "tokens.source": "bpe"}
_EDITS = {"model.output": {"kind": "edits", "width": 8}, "model.encoder.layers": 1, "training.optimizer": "adam"}
_TUNING = {"training.learning_rate": 0.03, "training.warmup": 0, "training.precision": "float32"}
_EXPORTED = {
    "onnx": ("lstm", {"format": "onnx"}),
    "onnx-subwords": ("transformer", {"format": "onnx"}),
    # This model is so sure of its outputs that no processor's rounding changes them.
    "onnx-ensemble-int8": ("ensemble", {"format": "onnx", "quantization": "int8"}),
    "onnx-word-list": ("word-list", {"format": "onnx"}),
    "ctranslate2": ("transformer", {"format": "ctranslate2"}),
    "ctranslate2-fine-tuned": ("fine-tuned", {"format": "ctranslate2"}),
}


def read_as_typed(folder, data):
    """Read data as the model in a folder does, but without the prefix that it remembers."""
    return seqlens.load(folder, device="cpu", prefix="").read(data, None)


def inputs_of(folder):
    examples = read_as_typed(folder, folder / "examples.jsonl")
    return [tuple(part for part in each.input if part is not None) for each in examples]


def answers(model, inputs):
    found = model.search(inputs, nbest=2, beam=2)
    return [[[candidate.text, candidate.log_prob] for candidate in each.candidates] for each in found]


def confidences(model, inputs):
    return [each.confidence for each in model.search(inputs, beam=2)]


def _on_pairs(pairs, work, steps=100, **options):
    return seqlens.train(pairs, out=work / "model", steps=steps, report=False, device="cpu", **options), pairs


def _on_system(preset, work):
    return train_system(preset, work, {key: 8 for key in _TINY if key in SYSTEMS[preset][1]})


def _fine_tuned(work):
    if not BASE_MODEL.exists():
        from pretrained.tiny import save_tiny

        save_tiny("t5", BASE_MODEL)
    return _on_pairs(TUNING_PAIRS, work, steps=30, init=BASE_MODEL, prefix="the: ", settings=_TUNING)


# Each takes a folder to work in, and returns a model and some data.
_KINDS = {
    "lstm": partial(_on_pairs, WORDS, preset="lstm", settings=_TINY),
    "transformer": partial(_on_pairs, PHRASES, preset="transformer", steps=500, settings=_TRANSFORMER),
    "pointer-generator": partial(_on_pairs, PLURALS, preset="pointer-generator", settings=_TINY),
    "ao": partial(_on_pairs, WORDS, preset="ao", settings=_TINY | {"model.width": 16}),
    "phrase-based": partial(_on_pairs, PHRASES, preset="phrase-based", steps=None),
    "ensemble": partial(_on_pairs, PLURALS, ensemble=2, settings=_TINY | _EDITS),
    "word-list": partial(
        _on_pairs,
        WORDS,
        preset="lstm",
        wordlist=[target for _, target in reversal_pairs(300)],
        settings=_TINY | {"training.remember": True},
    ),
    "snapshots": partial(_on_pairs, WORDS, preset="lstm", snapshots=2, settings=_TINY),
    "fine-tuned": _fine_tuned,
    **{preset: partial(_on_system, preset) for preset in SYSTEMS},
}


def _write_json(file, value):
    file.write_text(json.dumps(value) + "\n", encoding="utf-8")


def _forget_paths(config_file):
    """Remove what tells where the model was trained."""
    config = json.loads(config_file.read_text(encoding="utf-8"))
    ours = config.get("seqlens", config)
    ours["data"]["files"] = []
    if ours["init"] is not None:
        ours["init"] = Path(ours["init"]).name
    config_file.write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")


def _store_model(kind, folder):
    unwanted = [".*"]
    if kind not in RESUMED:
        unwanted.append("checkpoint")
    with TemporaryDirectory() as work:
        model, data = _KINDS[kind](Path(work))
        shutil.copytree(model.path, folder, ignore=shutil.ignore_patterns(*unwanted))
        rows = [example.as_json() for example in random.Random(0).sample(read_as_typed(model.path, data), 3)]
        if model.columns.files:
            for row in rows:
                row["source"] = Path(shutil.copy(row["source"], folder)).name
    for config_file in folder.rglob("config.json"):
        _forget_paths(config_file)

    (folder / "examples.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    model = seqlens.load(folder, device="cpu")
    inputs = inputs_of(model.path)
    _write_json(folder / "answers.json", answers(model, inputs))
    _write_json(folder / "confidences.json", confidences(model, inputs))


def _store_export(kind, options, folder):
    model = seqlens.load(FOLDERS / f"{FORMAT_VERSION}-{kind}", device="cpu")
    seqlens.export(model, out=folder, **options)
    inputs = inputs_of(model.path)
    outputs = seqlens.ExportedModel(folder).predict(inputs)
    _write_json(folder / "answers.json", {"inputs": inputs, "outputs": outputs})


def _store_components(file):
    seqlens.explain(FOLDERS / "1-lstm", WORDS, held_out=2).components.save(file)


if __name__ == "__main__":
    for name in _KINDS:
        if not (place := FOLDERS / f"{FORMAT_VERSION}-{name}").exists():
            _store_model(name, place)
    for name, (kind, options) in _EXPORTED.items():
        if not (place := EXPORTS / f"{FORMAT_VERSION}-{name}").exists():
            _store_export(kind, options, place)
    if not (place := HERE / "components" / f"{FORMAT_VERSION}.safetensors").exists():
        _store_components(place)
