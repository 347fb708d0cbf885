"""seqlens itself. It is given the plain text and does its own tokenising, where the peers get ready tokens."""

import json
import os
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.corpora import SIDES, SUBWORDS, Corpus
from benchmarks.processes import run
from benchmarks.system import Decoding, Step, System, Training
from benchmarks.workloads import DECODING_BATCH, Workload

_DRIVER = Path(__file__).parents[1] / "drivers" / "run_seqlens.py"


class Seqlens(System):
    name = "seqlens"

    def install(self) -> str:
        return version(self.name)

    def train(self, workload: Workload, corpus: Corpus, folder: Path) -> Training:
        settings = _network(workload, corpus) | _plain_training(workload)
        flags = [flag for key, value in settings.items() for flag in ("--set", f"{key}={json.dumps(value)}")]
        flags += [
            "--preset",
            workload.name,
            "--steps",
            str(workload.steps),
            "--seed",
            str(workload.seed),
            "--no-report",
        ]
        return self._train(corpus, folder, flags)

    def train_for(self, minutes: float, corpus: Corpus, folder: Path) -> Training:
        """Every option is the default, so validation and the report are inside the time."""
        return self._train(corpus, folder, ["--minutes", str(minutes)])

    def decode(self, corpus: Corpus, folder: Path, beam: int) -> Decoding:
        return timed_decoding(folder / "model", corpus, folder, beam, exported=False)

    def train_transformer(self, corpus: Corpus, folder: Path) -> None:
        """The preset, for long enough to give real translations."""
        self._train(corpus, folder, ["--preset", "transformer", "--steps", "300", "--no-report"])

    def _train(self, corpus: Corpus, folder: Path, flags: list[str]) -> Training:
        train, valid = ([str(corpus.text(split, side)) for side in SIDES] for split in ("train", "valid"))
        model = str(folder / "model")
        launched = time.time()
        record = _drive(
            "train", folder, arguments=["train", *train, "--valid", *valid, "--out", model, *flags], model=model
        )
        return Training(launched, record["parameters"], [Step(**step) for step in record["steps"]])


def timed_decoding(model: Path, corpus: Corpus, folder: Path, beam: int, exported: bool) -> Decoding:
    plan = {"source": corpus.text("test", "src"), "beam": beam, "batch_size": DECODING_BATCH, "threads": os.cpu_count()}
    return Decoding(**_drive("decode", folder, model=model, exported=exported, **plan))


def _drive(action: str, folder: Path, **plan: object) -> dict[str, Any]:
    output = folder / f"{action}.json"
    run([sys.executable, _DRIVER, action, json.dumps(plan | {"output": output}, default=str)], folder / f"{action}.log")
    return json.loads(output.read_text())


def _network(workload: Workload, corpus: Corpus) -> dict[str, object]:
    common = {"model.width": workload.embedding, "model.dropout": workload.dropout}
    common |= {f"model.{stack}.layers": workload.layers for stack in ("encoder", "decoder")}
    if workload.name == "transformer":
        return common | {
            **{f"tokens.{side}.size": SUBWORDS[corpus.folder.name] for side in ("source", "target")},
            **{f"model.{stack}.feed_forward": workload.feed_forward for stack in ("encoder", "decoder")},
            **{f"model.{stack}.inner_dropout": workload.dropout for stack in ("encoder", "decoder")},
            **{f"model.{place}attention.heads": workload.heads for place in ("encoder.", "decoder.", "")},
            "model.tie_embeddings": "all",
        }
    return common | {
        "model.encoder.hidden": workload.hidden // 2,
        "model.decoder.hidden": workload.hidden,
        "model.decoder.output_width": workload.hidden,
        "model.decoder.input_feeding": True,
        "model.attention.score": "additive",
        "model.tie_embeddings": "none",
    }


def _plain_training(workload: Workload) -> dict[str, object]:
    in_pairs = workload.batch_unit == "pairs"
    settings = {
        "batch_tokens": 1_000_000 if in_pairs else workload.batch_size,
        **({"batch_size": workload.batch_size} if in_pairs else {}),
        "optimizer": "adam",
        "precision": "float32",
        "schedule": "constant",
        "learning_rate": workload.learning_rate,
        "warmup": workload.warmup_steps,
        "beta1": workload.beta1,
        "beta2": workload.beta2,
        "validate_every": workload.steps,
        **dict.fromkeys(("weight_decay", "clip", "label_smoothing", "average"), 0),
    }
    return {f"training.{key}": value for key, value in settings.items()}
