"""The files of a model folder. They are JSON and safetensors, so that opening a folder runs no code."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from torch import Tensor

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.files import json_line, write_json, write_text
from seqlens.core.option_names import by_interface, command, option
from seqlens.core.registry import Settings
from seqlens.data.corpus import ATTACHMENT_FILE_NAMES, FILE_NAMES
from seqlens.data.media.loader import BACKBONE_FILES
from seqlens.data.readers import Columns
from seqlens.data.task_spec import TaskSpec
from seqlens.data.tokens import Tokenizers
from seqlens.data.tokens.media import BACKBONE_FOLDER
from seqlens.models.network import Network
from seqlens.training import checkpoint
from seqlens.training.state import TrainState
from seqlens.workflows.config import Config, Schema, task_of
from seqlens.workflows.folder.spec import ModelSpec, Provenance

FORMAT = "seqlens"
FORMAT_VERSION = 1

_MAX_REASON_CHARACTERS = 200


class ModelFolder:
    """Names the files of a model folder, and reads and writes them. The folder need not exist yet."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config_file = self.path / "config.json"
        self.tokenizers_file = self.path / "tokenizers.json"
        self.weights_file = self.path / "model.safetensors"
        self.metrics_file = self.path / "metrics.jsonl"
        self.held_out_file = self.path / "held-out.jsonl"
        self.checkpoint_folder = self.path / "checkpoint"
        self.checkpoint_file = self.checkpoint_folder / "state.safetensors"
        self.restarts_folder = self.path / "restarts"
        self.tensorboard_folder = self.path / "tensorboard"
        self.report_folder = self.path / "report"
        self.export_folder = self.path / "ctranslate2"
        self.phrase_table_file = self.path / "phrases" / "phrase-table.gz"
        self.reordering_table_file = self.path / "phrases" / "reordering-table.gz"
        self.arpa_file = self.path / "phrases" / "lm.arpa"
        self.feature_weights_file = self.path / "phrases" / "weights.json"

    def corpus_files(self) -> list[Path]:
        """List the files of the tokenised corpus, which exist only until a run has finished."""
        names = reversed(ATTACHMENT_FILE_NAMES + FILE_NAMES)
        return [self.checkpoint_folder / name for name in names]

    def neural_files(self) -> list[Path]:
        """List the files that training a network writes. Each comes before those that it cannot be read without."""
        backbone_files = [self.path / BACKBONE_FOLDER / name for name in BACKBONE_FILES]
        return [
            self.checkpoint_file,
            *self.corpus_files(),
            self.weights_file,
            self.tokenizers_file,
            *backbone_files,
            self.metrics_file,
            self.held_out_file,
        ]

    def phrase_files(self) -> list[Path]:
        """List the files that training a phrase-based model writes, in the same kind of order."""
        return [
            self.weights_file,
            self.tokenizers_file,
            self.metrics_file,
            self.held_out_file,
            self.feature_weights_file,
            self.phrase_table_file,
            self.reordering_table_file,
            self.arpa_file,
        ]

    def is_ours(self) -> bool:
        """Return whether the folder has a config.json that seqlens wrote."""
        try:
            return json.loads(self.config_file.read_bytes())["format"] == FORMAT
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def holds_a_run(self) -> bool:
        """Return whether a run has saved anything here that it could go on from."""
        return self.weights_file.exists() or self.checkpoint_file.exists()

    def method(self) -> str:
        """Return the name of the method that made the model, which decides what the other files hold."""
        return self._read_config_json()["method"]

    def task(self) -> TaskSpec:
        """Return what the model reads and writes, with the columns that it was trained on."""
        saved = self._read_config_json()
        with self.reading(self.config_file):
            return task_of(saved).as_trained_on(Columns(**saved["data"]["columns"]))

    def save_config(self, config: Settings, provenance: Provenance) -> None:
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "preset": provenance.preset}
        data = {"columns": asdict(provenance.columns), "fingerprint": provenance.fingerprint, "pairs": provenance.pairs}
        write_json(self.config_file, header | config.model_dump() | {"data": data})

    def read_config(self, schema: type[Schema]) -> tuple[Schema, Provenance]:
        """Read config.json as the configuration of the method that `schema` belongs to."""
        saved = self._read_config_json()
        method = schema.model_fields["method"].default
        if saved["method"] != method:
            raise SeqlensError(f"{self.path} holds a {saved['method']} model, and this needs a {method} one.")
        with self.reading(self.config_file):
            config = schema.model_validate({name: saved[name] for name in schema.model_fields if name in saved})
            data = saved["data"]
            return config, Provenance(saved["preset"], Columns(**data["columns"]), data["fingerprint"], data["pairs"])

    def save_spec(self, spec: ModelSpec) -> None:
        """Write config.json and the tokenizers of a neural model."""
        self.save_config(spec.config, spec.provenance)
        spec.tokenizers.source.segmenter.save_files(self.path)
        write_json(self.tokenizers_file, spec.tokenizers.as_json())

    def read_spec(self) -> ModelSpec:
        """Read config.json and the tokenizers of a neural model."""
        config, provenance = self.read_config(Config)
        with self.reading(self.tokenizers_file):
            tokenizers = Tokenizers.from_json(config.tokens, json.loads(self.tokenizers_file.read_bytes()))
        tokenizers.source.segmenter.use_files_in(self.path)
        return ModelSpec(config, tokenizers, provenance)

    def require_weights(self) -> None:
        if not self.weights_file.exists():
            raise SeqlensError(
                f"{self.weights_file} is missing. If its run stopped before the first save, "
                f"train again with {option('resume', True)}."
            )

    def save_weights(self, network: Network) -> None:
        checkpoint.save_weights(self.weights_file, network)

    def read_network(self, spec: ModelSpec) -> Network:
        """Build the network that `spec` describes, with the folder's weights, on the CPU and in evaluation mode."""
        self.require_weights()
        with self.reading(self.weights_file):
            network = spec.build()
            checkpoint.load_weights(self.weights_file, into=network)
        return network.eval()

    def save_checkpoint(self, state: TrainState, tensors: dict[str, Tensor]) -> None:
        """Write the checkpoint, and then the history of validations that it holds as metrics.jsonl."""
        checkpoint.save_checkpoint(self.checkpoint_file, state, tensors)
        self.save_history(state.history)

    def read_checkpoint(self, into: dict[str, Tensor]) -> TrainState:
        with self.reading(self.checkpoint_file):
            return checkpoint.load_checkpoint(self.checkpoint_file, into)

    def save_held_out(self, examples: Iterable[Example], inputs: Collection[Path]) -> None:
        """Write the validation examples, unless their file is among the resolved paths that the run reads."""
        if self.held_out_file.resolve() not in inputs:
            _write_json_lines(self.held_out_file, (example.as_json() for example in examples))

    def save_history(self, rows: Iterable[dict[str, Any]]) -> None:
        _write_json_lines(self.metrics_file, rows)

    def read_history(self) -> list[dict[str, Any]]:
        """Return a row for each validation so far."""
        if not self.metrics_file.exists():
            return []
        with self.reading(self.metrics_file):
            return [json.loads(line) for line in self.metrics_file.read_bytes().splitlines()]

    @contextmanager
    def reading(self, file: Path) -> Iterator[None]:
        """Report any failure within this block as damage to `file`."""
        try:
            yield
        except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
            reason = " ".join(str(error).split())[:_MAX_REASON_CHARACTERS]
            if isinstance(error, OSError) and error.strerror:
                reason = error.strerror
            raise SeqlensError(
                f"{file} is damaged or incomplete ({reason}). Copy the whole model folder again, or train anew."
            ) from error

    def _read_config_json(self) -> dict[str, Any]:
        if not self.config_file.is_file():
            fault = "has no config.json" if self.path.is_dir() else "is not a folder here"
            train = by_interface("`seqlens train --out`", "`seqlens.train`")
            raise SeqlensError(f"{self.path} {fault}. Give a folder that {train} wrote.")
        with self.reading(self.config_file):
            saved = json.loads(self.config_file.read_bytes())
            if not self.is_ours():
                raise SeqlensError(
                    f"{self.path} holds another program's model. Give one that {command('train')} wrote."
                )
            if saved["format_version"] > FORMAT_VERSION:
                raise SeqlensError(
                    f"{self.path} has format version {saved['format_version']}, and this seqlens reads versions up "
                    f"to {FORMAT_VERSION}. Upgrade seqlens."
                )
            return {"method": "neural"} | saved


def _write_json_lines(path: Path, rows: Iterable[object]) -> None:
    write_text(path, "".join(json_line(row) + "\n" for row in rows))
