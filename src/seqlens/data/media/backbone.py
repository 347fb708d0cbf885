"""A frozen pretrained CNN. What it finds in a picture is cached on disk, by the picture and the weights."""

import hashlib
import io
import json
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from seqlens.core.errors import SeqlensError, missing_extra
from seqlens.core.files import cache_folder, write_bytes, write_json, write_text

_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class Backbone:
    def __init__(self, name: str) -> None:
        if find_spec("transformers") is None:
            raise missing_extra(f"The pretrained backbone {name}", "pretrained")
        from transformers import AutoModel
        from transformers.utils import cached_file, logging

        logging.set_verbosity_error()  # it would list the classifier's weights, which are not wanted
        logging.disable_progress_bar()
        self.name = name
        try:
            self._model: Any = AutoModel.from_pretrained(name, use_safetensors=True, trust_remote_code=False).eval()
            file = cached_file(name, "preprocessor_config.json", _raise_exceptions_for_missing_entries=False)
        except (OSError, ValueError) as error:
            raise SeqlensError(
                f"Cannot open the backbone {name}: {str(error).splitlines()[0]} Give the Hugging Face name or folder "
                "of a CNN, such as microsoft/resnet-50."
            ) from None
        saved = json.loads(Path(file).read_bytes()) if file else {}
        self._levels = {key: saved.get(key, usual) for key, usual in _IMAGENET.items()}

    def features(self, pixels: np.ndarray) -> np.ndarray:
        """From [pictures, height, width, 3] to [pictures, rows, columns, channels]."""
        digest = hashlib.blake2b(self._fingerprint + repr(pixels.shape).encode() + pixels.tobytes(), digest_size=16)
        file = cache_folder("features") / f"{digest.hexdigest()}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.load(file)
        found, content = self._run(pixels), io.BytesIO()
        np.save(content, found)
        with suppress(SeqlensError):  # a cache that cannot be written costs only time
            write_bytes(file, content.getvalue())
        return found

    def save(self, config_file: Path, levels_file: Path, weights_file: Path) -> None:
        write_text(config_file, self._model.config.to_json_string())
        write_json(levels_file, self._levels)
        weights = {name: tensor.contiguous() for name, tensor in self._model.state_dict().items()}
        write_bytes(weights_file, safetensors.torch.save(weights, {"format": "pt"}))

    @cached_property
    def _fingerprint(self) -> bytes:
        digest = hashlib.blake2b(json.dumps(self._levels).encode())
        for tensor in self._model.state_dict().values():
            digest.update(tensor.float().numpy().tobytes())
        return digest.digest()

    @torch.no_grad()
    def _run(self, pixels: np.ndarray) -> np.ndarray:
        mean, deviation = map(torch.tensor, self._levels.values())
        inputs = ((torch.from_numpy(pixels) / 255 - mean) / deviation).permute(0, 3, 1, 2)
        try:
            states = self._model(pixel_values=inputs).last_hidden_state
        except (TypeError, ValueError, AttributeError):
            states = None
        if states is None or states.ndim != 4:
            raise SeqlensError(f"{self.name} gives no grid of features. Choose a CNN, such as microsoft/resnet-50.")
        return states.permute(0, 2, 3, 1).half().numpy()
