"""Stores a tiny model of each kind that folders/ lacks, with what it answers. Those that are there are never touched.

Run it from tests/, as `python -m compatibility.store`.
"""

import json
import random
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from helpers import reversal_pairs
from systems import SENTENCES, SYSTEMS, train_system

import seqlens
from seqlens.workflows.folder.layout import FORMAT_VERSION

FOLDERS = Path(__file__).with_name("folders")
WORDS = reversal_pairs(200)
RESUMED = "lstm"  # the one whose checkpoint is kept
_TINY = {"model.width": 8, "model.encoder.hidden": 8, "model.decoder.hidden": 8}
_PHRASES = [(each, " ".join(word.upper() for word in each.split()[::-1])) for each in SENTENCES]
_OF_PAIRS = {
    RESUMED: (WORDS, _TINY),
    "transformer": (
        _PHRASES,
        {"model.width": 8, "model.encoder.layers": 1, "model.decoder.layers": 1, "tokens.source": "bpe"},
    ),
    "pointer-generator": ([(source, source + "s", "N;PL") for source, _ in WORDS], _TINY),
    "ao": (WORDS, {"model.encoder.hidden": 8, "model.decoder.hidden": 8, "model.width": 16}),
    "phrase-based": (_PHRASES, {}),
}


def answers(model, examples):
    found = model.search([tuple(part for part in each.input if part is not None) for each in examples], nbest=2, beam=2)
    return [[[candidate.text, candidate.log_prob] for candidate in each.candidates] for each in found]


def examples_of(model):
    return model.read(model.path / "examples.jsonl", None)


def _train(preset, work):
    if preset in SYSTEMS:
        narrow = {key: 8 for key in _TINY if key in SYSTEMS[preset][1]}
        model, data = train_system(preset, work, narrow)
    else:
        data, settings = _OF_PAIRS[preset]
        steps = None if preset == "phrase-based" else 100
        model = seqlens.train(data, out=work / "model", preset=preset, settings=settings, steps=steps, report=False)
    return model, random.Random(0).sample(model.read(data, None), 3)


def _store(preset, folder):
    with TemporaryDirectory() as work:
        model, examples = _train(preset, Path(work))
        unwanted = ".*", *["checkpoint"] * (preset != RESUMED)
        shutil.copytree(model.path, folder, ignore=shutil.ignore_patterns(*unwanted))
        rows = [example.as_json() for example in examples]
        for row in rows if model.columns.files else ():
            row["source"] = Path(shutil.copy(row["source"], folder)).name
    (folder / "examples.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    model = seqlens.load(folder, device="cpu")
    (folder / "answers.json").write_text(json.dumps(answers(model, examples_of(model))) + "\n")


if __name__ == "__main__":
    for name in (*_OF_PAIRS, *SYSTEMS):
        if not (place := FOLDERS / f"{FORMAT_VERSION}-{name}").exists():
            _store(name, place)
