"""Training and decoding speed on a GPU. It stands alone: python -m benchmarks.gpu TRAIN.en TRAIN.fr"""

import json
import sys
import time
from tempfile import TemporaryDirectory

import torch

import seqlens
from benchmarks.table import print_table

_STEPS = 300
_CASES = [("lstm", "bfloat16"), ("transformer", "float32"), ("transformer", "bfloat16")]


def measure(data: list[str], preset: str, precision: str) -> list[str]:
    settings = {"training.batch_tokens": 16_000, "training.precision": precision, "training.validate_every": _STEPS}
    with TemporaryDirectory() as out:
        model = seqlens.train(data, out=out, preset=preset, settings=settings, steps=_STEPS, report=False)
        speed = json.loads((model.path / "metrics.jsonl").read_text())["tokens_per_second"]
        sources = [example.source for example in seqlens.open_data(model.path / "held-out.jsonl")]
    start = time.perf_counter()
    model.predict(sources, beam=5)
    decoding = len(sources) / (time.perf_counter() - start)
    return [preset, precision, f"{speed:,.0f}", f"{decoding:,.0f}", f"{model.validation['bleu']:.1f}"]


if __name__ == "__main__":
    if not torch.cuda.is_available() or len(sys.argv) != 3:
        sys.exit(f"This needs a CUDA GPU and two parallel files. {__doc__}")
    rows = [measure(sys.argv[1:], *case) for case in _CASES]
    print_table(["Preset", "Precision", "Training, tokens/s", "Beam 5, sentences/s", "Held-out BLEU"], rows)
    print(f"Measured on: {torch.cuda.get_device_name()}, torch {torch.__version__}")
