"""seqlens itself. It is given the plain text and does its own tokenising, where the peers get ready tokens."""

import json
import os
import sys
import time
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed.corpora import SIDES, SUBWORDS, Corpus
from benchmarks.speed.systems.base import Decoding, Step, System, Training, drive
from benchmarks.speed.workloads import DECODING_BATCH, Workload

_UNLIMITED_TOKENS = 1_000_000  # so that only the number of pairs limits a batch


class Seqlens(System):
    """The seqlens of this environment, which is trained through its command line."""

    name = "seqlens"

    def install(self) -> str:
        return version(self.name)

    def train(self, workload: Workload, corpus: Corpus, folder: Path) -> Training:
        flags = []
        for key, value in workload_settings(workload).items():
            flags += ["--set", f"{key}={json.dumps(value)}"]
        flags += ["--preset", workload.name, "--steps", str(workload.steps), "--seed", str(workload.seed)]
        return self._train(corpus, folder, [*flags, "--no-report"])

    def train_for(self, minutes: float, corpus: Corpus, folder: Path) -> Training:
        """Train with every option at its default, so that validation and the report are inside the time."""
        return self._train(corpus, folder, ["--minutes", str(minutes)])

    def decode(self, corpus: Corpus, folder: Path, beam: int) -> Decoding:
        return timed_decoding(folder / "model", corpus, folder, beam, exported=False)

    def train_transformer(self, corpus: Corpus, folder: Path) -> None:
        """Train the Transformer preset for long enough to give real translations."""
        self._train(corpus, folder, ["--preset", "transformer", "--steps", "300", "--no-report"])

    def _train(self, corpus: Corpus, folder: Path, flags: list[str]) -> Training:
        train = [corpus.text("train", side) for side in SIDES]
        valid = [corpus.text("valid", side) for side in SIDES]
        model = folder / "model"
        plan = {"arguments": ["train", *train, "--valid", *valid, "--out", model, *flags], "model": model}
        launched = time.time()
        record = drive(sys.executable, Seqlens.name, "train", folder, plan)
        return Training(launched, record["parameters"], [Step(**step) for step in record["steps"]])


def timed_decoding(model: Path, corpus: Corpus, folder: Path, beam: int, exported: bool) -> Decoding:
    """Decode the test set in a new process, with a model's folder or, if `exported`, with one of CTranslate2."""
    plan = {
        "model": model,
        "exported": exported,
        "source": corpus.text("test", "src"),
        "beam": beam,
        "batch_size": DECODING_BATCH,
        "threads": os.cpu_count(),
    }
    return Decoding(**drive(sys.executable, Seqlens.name, "decode", folder, plan))


def workload_settings(workload: Workload) -> dict[str, object]:
    """Return the settings that turn the preset of the workload's name into the workload."""
    settings = {
        "model.width": workload.embedding,
        "model.dropout": workload.dropout,
        "model.encoder.layers": workload.layers,
        "model.decoder.layers": workload.layers,
    }
    if workload.name == "transformer":
        settings |= _transformer_settings(workload)
    else:
        settings |= _lstm_settings(workload)
    return settings | _training_settings(workload)


def _transformer_settings(workload: Workload) -> dict[str, object]:
    return {
        "tokens.source.size": SUBWORDS[workload.corpus],
        "tokens.target.size": SUBWORDS[workload.corpus],
        "model.encoder.feed_forward": workload.feed_forward,
        "model.decoder.feed_forward": workload.feed_forward,
        "model.encoder.inner_dropout": workload.dropout,
        "model.decoder.inner_dropout": workload.dropout,
        "model.encoder.attention.heads": workload.heads,
        "model.decoder.attention.heads": workload.heads,
        "model.attention.heads": workload.heads,
        "model.tie_embeddings": "all",
    }


def _lstm_settings(workload: Workload) -> dict[str, object]:
    return {
        "model.encoder.hidden": workload.hidden // 2,
        "model.decoder.hidden": workload.hidden,
        "model.decoder.output_width": workload.hidden,
        "model.decoder.input_feeding": True,
        "model.attention.score": "additive",
        "model.tie_embeddings": "none",
    }


def _training_settings(workload: Workload) -> dict[str, object]:
    if workload.batch_unit == "pairs":
        batching = {"training.batch_tokens": _UNLIMITED_TOKENS, "training.batch_size": workload.batch_size}
    else:
        batching = {"training.batch_tokens": workload.batch_size}
    return batching | {
        "training.optimizer": "adam",
        "training.precision": "float32",
        "training.schedule": "constant",
        "training.learning_rate": workload.learning_rate,
        "training.warmup": workload.warmup_steps,
        "training.beta1": workload.beta1,
        "training.beta2": workload.beta2,
        "training.validate_every": workload.steps,
        "training.weight_decay": 0,
        "training.clip": 0,
        "training.label_smoothing": 0,
        "training.average": 0,
    }
