"""seqlens itself. It is given the plain text and does its own tokenising, where the peers get ready tokens."""

import json
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.speed.corpora import SIDES, SUBWORDS, Corpus, Split
from benchmarks.speed.systems.base import Decoding, Step, System, Training, drive
from benchmarks.speed.workloads import DECODING_BATCH, TRANSFORMER, Workload

_UNLIMITED_TOKENS = 1_000_000  # so that only the number of pairs limits a batch


class Seqlens(System):
    """The seqlens of this environment, which is trained through its command line."""

    name = "seqlens"

    @property
    def source(self) -> Path | None:
        """The folder to import seqlens from, in place of the one that is installed."""
        return None

    def install(self) -> str:
        return version(self.name)

    def train(self, workload: Workload, corpus: Corpus, folder: Path) -> Training:
        flags = []
        for key, value in workload_settings(workload).items():
            flags += ["--set", f"{key}={json.dumps(value)}"]
        flags += ["--preset", workload.preset, "--steps", str(workload.steps), "--seed", str(workload.seed)]
        return self._train(corpus, folder, [*flags, "--no-report"])

    def train_for(self, minutes: float, corpus: Corpus, folder: Path, seed: int) -> Training:
        """Train with every option at its default, so that validation and the report are inside the time."""
        return self._train(corpus, folder, ["--minutes", str(minutes), "--seed", str(seed)])

    def decode(self, corpus: Corpus, folder: Path, beam: int, split: Split = "test") -> Decoding:
        return self.timed_decoding(folder / "model", corpus.text(split, "src"), folder, beam)

    def time_single_inputs(self, model: Path, source: Path, folder: Path) -> list[float]:
        """Return the seconds that `Model.predict` takes for each of some inputs on its own, by greedy search."""
        return self._drive("single", folder, model=model, source=source)["seconds"]

    def train_transformer(self, corpus: Corpus, folder: Path) -> None:
        """Train the Transformer preset for long enough to give real translations."""
        # As in the workloads, only the search is compared.
        settings = ["--set", f"model.width={TRANSFORMER.embedding}", "--set", "search.copy_through=false"]
        self._train(corpus, folder, ["--preset", "transformer", *settings, "--steps", "300", "--no-report"])

    def timed_decoding(
        self, model: Path, source: Path, folder: Path, beam: int, export_options: dict[str, object] | None = None
    ) -> Decoding:
        """Decode a file in a new process, with a model's folder or, given options for it, with one of CTranslate2."""
        plan = {"model": model, "source": source, "beam": beam, "batch_size": DECODING_BATCH}
        return Decoding(**self._drive("decode", folder, export_options=export_options, **plan))

    def _train(self, corpus: Corpus, folder: Path, flags: list[str]) -> Training:
        train = [corpus.text("train", side) for side in SIDES]
        valid = [corpus.text("valid", side) for side in SIDES]
        model = folder / "model"
        launched = time.time()
        arguments = ["train", *train, "--valid", *valid, "--out", model, *flags]
        record = self._drive("train", folder, arguments=arguments, model=model, records_steps="--steps" in flags)
        return Training(launched, record["parameters"], [Step(**step) for step in record["steps"]])

    def _drive(self, action: str, folder: Path, **plan: object) -> dict[str, Any]:
        return drive(sys.executable, Seqlens.name, action, folder, plan | {"import_from": self.source})


def workload_settings(workload: Workload) -> dict[str, object]:
    """Return the settings that turn the workload's preset into the workload."""
    if workload.preset == "auto":  # a budget of so few steps would get a smaller network
        sizes = {"model.encoder.hidden": workload.hidden, "model.decoder.hidden": workload.hidden}
        return sizes | {"model.width": workload.embedding, "training.validate_every": workload.steps}
    settings: dict[str, object] = {"model.width": workload.embedding, "model.dropout": workload.dropout}
    settings |= _training_settings(workload)
    settings["search.copy_through"] = False  # the peers put nothing back, and `shipping` measures what it costs
    if workload.preset == "transformer":
        settings |= _transformer_settings(workload)
    return settings


def _transformer_settings(workload: Workload) -> dict[str, object]:
    """Give the preset the peers' joint vocabulary, and the dropout that they cannot leave out."""
    return {
        "tokens.source.size": SUBWORDS[workload.corpus],
        "tokens.target.size": SUBWORDS[workload.corpus],
        "model.tie_embeddings": "all",
        "model.encoder.inner_dropout": workload.dropout,
        "model.decoder.inner_dropout": workload.dropout,
    }


def _training_settings(workload: Workload) -> dict[str, object]:
    if workload.batch_unit == "pairs":
        batching = {"training.batch_tokens": _UNLIMITED_TOKENS, "training.batch_size": workload.batch_size}
    else:
        batching = {"training.batch_tokens": workload.batch_size}
    return batching | {
        "training.optimizer": "adam",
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
