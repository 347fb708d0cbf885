"""The model folder: JSON and safetensors, so that opening one runs no code."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.files import json_line, write_bytes, write_json, write_text
from seqlens.core.registry import Settings
from seqlens.data.readers import Columns
from seqlens.data.tokens import Tokenizers
from seqlens.models.network import Network
from seqlens.training.state import TrainState
from seqlens.workflows.config import Config, Schema

FORMAT = "seqlens"
FORMAT_VERSION = 1


class Provenance(NamedTuple):
    """What config.json says of any model beside its options."""

    preset: str
    columns: Columns
    fingerprint: str
    pairs: int


@dataclass(frozen=True)
class ModelSpec:
    """All of a neural model but its weights."""

    config: Config
    tokenizers: Tokenizers
    preset: str
    columns: Columns  # of the training data; the default for later data
    fingerprint: str  # of the training and validation examples
    pairs: int  # 0 where a task generated them

    def build(self) -> Network:
        """A network with its first weights, which depend on the seed alone."""
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.config.training.seed)
            return Network(
                self.config.model, self.tokenizers.source_size, self.tokenizers.target_size, self.tokenizers.media_shape
            )


class ModelFolder:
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
        self.report_folder = self.path / "report"
        self.export_folder = self.path / "ctranslate2"
        self.phrase_table_file = self.path / "phrases" / "phrase-table.gz"
        self.reordering_table_file = self.path / "phrases" / "reordering-table.gz"
        self.arpa_file = self.path / "phrases" / "lm.arpa"
        self.feature_weights_file = self.path / "phrases" / "weights.json"

    def is_ours(self) -> bool:
        try:
            return json.loads(self.config_file.read_bytes())["format"] == FORMAT
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def method(self) -> str:
        """How the model was made, which decides what the other files hold."""
        return self._read_settings()["method"]

    def save_config(self, config: Settings, provenance: Provenance) -> None:
        head = {"format": FORMAT, "format_version": FORMAT_VERSION, "preset": provenance.preset}
        data = {"columns": asdict(provenance.columns), "fingerprint": provenance.fingerprint, "pairs": provenance.pairs}
        write_json(self.config_file, head | config.model_dump() | {"data": data})

    def read_config(self, schema: type[Schema]) -> tuple[Schema, Provenance]:
        saved, method = self._read_settings(), schema.model_fields["method"].default
        if saved["method"] != method:
            raise SeqlensError(f"{self.path} holds a {saved['method']} model, and this needs a {method} one.")
        with self.reading(self.config_file):
            config, data = (
                schema.model_validate({name: saved[name] for name in schema.model_fields if name in saved}),
                saved["data"],
            )
            return config, Provenance(saved["preset"], Columns(**data["columns"]), data["fingerprint"], data["pairs"])

    def _read_settings(self) -> dict[str, Any]:
        if not self.config_file.is_file():
            found = "has no config.json" if self.path.is_dir() else "is not a folder here"
            raise SeqlensError(f"{self.path} {found}. Give a folder that `seqlens train --out` wrote.")
        with self.reading(self.config_file):
            saved = json.loads(self.config_file.read_bytes())
            if not self.is_ours():
                raise SeqlensError(f"{self.path} holds another program's model. Give one that `seqlens train` wrote.")
            if saved["format_version"] > FORMAT_VERSION:
                raise SeqlensError(
                    f"{self.path} has format version {saved['format_version']}, and this seqlens reads versions up "
                    f"to {FORMAT_VERSION}. Upgrade seqlens."
                )
            return {"method": "neural"} | saved

    def preset(self) -> str:
        return self._read_settings().get("preset", "auto")

    def columns(self) -> Columns:
        """Those of the training data."""
        saved = self._read_settings()
        with self.reading(self.config_file):
            return Columns(**saved["data"]["columns"])

    def save_spec(self, spec: ModelSpec) -> None:
        provenance = Provenance(spec.preset, spec.columns, spec.fingerprint, spec.pairs)
        self.save_config(spec.config, provenance)
        spec.tokenizers.source.segmenter.keep_in(self.path)
        write_json(self.tokenizers_file, spec.tokenizers.as_json())

    def read_spec(self) -> ModelSpec:
        config, provenance = self.read_config(Config)
        with self.reading(self.tokenizers_file):
            tokenizers = Tokenizers.from_json(config.tokens, json.loads(self.tokenizers_file.read_bytes()))
        tokenizers.source.segmenter.find_in(self.path)
        return ModelSpec(config, tokenizers, *provenance)

    def require_weights(self) -> None:
        if not self.weights_file.exists():
            raise SeqlensError(
                f"{self.weights_file} is missing. If its run stopped before the first save, train again with --resume."
            )

    def save_weights(self, network: Network) -> None:
        write_bytes(self.weights_file, _serialize(_weights(network)))

    def read_network(self, spec: ModelSpec) -> Network:
        self.require_weights()
        with self.reading(self.weights_file):
            network = spec.build()
            _restore(_weights(network), safetensors.torch.load(self.weights_file.read_bytes()))
        return network.eval()

    def save_checkpoint(self, progress: TrainState, tensors: dict[str, Tensor]) -> None:
        """One file, so that no crash can leave the weights of one step with the optimiser of another."""
        write_bytes(self.checkpoint_file, _serialize(tensors, {"progress": progress.model_dump_json()}))
        self.save_history(progress.history)

    def read_checkpoint(self, into: dict[str, Tensor]) -> TrainState:
        with self.reading(self.checkpoint_file), safe_open(self.checkpoint_file, "pt") as file:
            _restore(into, {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
            return TrainState.model_validate_json(file.metadata()["progress"])

    def save_held_out(self, examples: Iterable[Example], inputs: Collection[Path]) -> None:
        if self.held_out_file.resolve() not in inputs:
            write_text(self.held_out_file, "".join(json_line(example.as_json()) + "\n" for example in examples))

    def save_history(self, rows: Iterable[dict[str, Any]]) -> None:
        write_text(self.metrics_file, "".join(json_line(row) + "\n" for row in rows))

    def read_history(self) -> list[dict[str, Any]]:
        if not self.metrics_file.exists():
            return []
        with self.reading(self.metrics_file):
            return [json.loads(line) for line in self.metrics_file.read_bytes().splitlines()]

    @contextmanager
    def reading(self, file: Path) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
            reason = (error.strerror if isinstance(error, OSError) else None) or " ".join(str(error).split())[:200]
            raise SeqlensError(
                f"{file} is damaged or incomplete ({reason}). Copy the whole model folder again, or train anew."
            ) from error


def _weights(network: Network) -> dict[str, Tensor]:
    return {name: tensor.data for name, tensor in network.named_tensors().items()}


def _serialize(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata)


def _restore(live: dict[str, Tensor], saved: dict[str, Tensor]) -> None:
    for name in live | saved:
        if name not in live or name not in saved or live[name].shape != saved[name].shape:
            raise ValueError(f"{name} does not fit config.json and tokenizers.json")
        live[name].copy_(saved[name])
