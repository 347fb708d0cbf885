"""The time and the memory of a whole training step over a million words."""

import resource
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.datasets import lines
from benchmarks.runner import Figures
from seqlens.core.constants import END
from seqlens.data.batching import shuffled_batches
from seqlens.data.corpus import FILE_NAMES, Corpus
from seqlens.data.partitions import Partitions
from seqlens.models.network import Network
from seqlens.training.distributed import Distributed
from seqlens.training.process import tuned_process
from seqlens.training.updater import Updater
from seqlens.workflows.config import preset_layer, resolve, settings_layer

WORDS, WIDTH, BATCH_TOKENS = 1_000_000, 128, 1000
_LENGTH, _PAIRS = 20, 100_000
_WARM_UP_STEPS = 2


def word_chances(data: Path | None) -> np.ndarray:
    """Real counts, and after the last of them Zipf's law."""
    counts = np.array([int(line.rpartition(" ")[2]) for line in lines(data, "wordfreq-lt/lt_full.txt")], dtype=float)
    counts = np.concatenate([counts, counts[-1] * len(counts) / np.arange(len(counts) + 1, WORDS + 1)])
    return counts / counts.sum()


def measure_step(output: str, data: Path | None, steps: int) -> Figures:
    """For a process of its own, since the peak of memory is that of the process."""
    sizes = {"width": WIDTH, "encoder.hidden": WIDTH // 2, "decoder.hidden": WIDTH, "tie_embeddings": "all"}
    config, size = resolve(preset_layer("lstm"), {"model": settings_layer(sizes | {"output": output})}), WORDS + END + 1
    ids = np.random.default_rng(0).choice(WORDS, (2 * _PAIRS, _LENGTH), p=word_chances(data)).astype(np.int32) + END + 1
    ids[:, -1] = END
    with TemporaryDirectory() as folder, tuned_process(device := torch.device("cpu")):
        ids.tofile(Path(folder, FILE_NAMES[0]))
        np.full(2 * _PAIRS, _LENGTH, dtype=np.int32).tofile(Path(folder, FILE_NAMES[1]))
        corpus, network = Corpus(Path(folder)), Network(config.model, size, size)
        network.output.fit_to_data(corpus.sample())
        batches = shuffled_batches(corpus.source_lengths, corpus.target_lengths, BATCH_TOKENS, None, [0])
        partitions = Partitions(corpus, batches, config.model.output.local, size) if output == "sampled" else None
        updater, seconds = Updater(network, corpus, config.training, Distributed(device)), []
        for step in range(_WARM_UP_STEPS + steps):
            start = time.perf_counter()
            updater.update([batches[step]], step + 1, 1e-3, [partitions.vocabulary_of(step)] if partitions else ())
            seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"Step, ms": 1000 * statistics.mean(seconds[_WARM_UP_STEPS:]), "Peak GB": peak / 1e9}
