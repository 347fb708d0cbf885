"""The suite `gpu`: the speed of training on Multi30k, and of decoding its held-out pairs, on a CUDA GPU."""

import json
import time
from functools import partial

import torch

import seqlens
from benchmarks.common.errors import BenchmarkError
from benchmarks.common.files import find_multi30k
from benchmarks.common.rows import Figures, Job, Row, Suite
from seqlens.core.runtime import tune_process

_WIDTH = 256
_STEPS = 300
_BATCH_TOKENS = 16_000
_BEAM = 5


def _measure(job: Job, preset: str, precision: str) -> Figures:
    if not torch.cuda.is_available():
        raise BenchmarkError("This row needs a CUDA GPU.")
    tune_process()  # as the command line does
    data = find_multi30k(job.workspace.data, "train")
    settings = {
        "model.width": _WIDTH,
        "training.batch_tokens": _BATCH_TOKENS,
        "training.precision": precision,
        "training.validate_every": _STEPS,
    }
    model = seqlens.train(data, out=job.folder, preset=preset, settings=settings, steps=_STEPS, report=False)
    metrics = json.loads((model.path / "metrics.jsonl").read_text())

    sources = [example.source for example in seqlens.open_data(model.path / "held-out.jsonl")]
    start = time.perf_counter()
    model.predict(sources, beam=_BEAM)
    seconds = time.perf_counter() - start
    return {
        "Training, tokens/s": metrics["tokens_per_second"],
        f"Beam {_BEAM}, sentences/s": len(sources) / seconds,
        "Held-out BLEU": model.validation["bleu"],
    }


def _describe_gpu() -> str:
    return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"


def _row(preset: str, precision: str) -> Row:
    return Row(f"{preset}/{precision}", partial(_measure, preset=preset, precision=precision))


ROWS = [_row("lstm", "bfloat16"), _row("transformer", "float32"), _row("transformer", "bfloat16")]
SUITE = Suite(lambda options: ROWS, describe_machine=_describe_gpu)
