"""The time and the memory of a whole training step over a vocabulary of a million words."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import mean

import numpy as np
import torch

from benchmarks.common.files import find, read_lines
from benchmarks.common.processes import peak_gigabytes
from benchmarks.common.rows import Figures, Job
from seqlens.core.constants import END
from seqlens.core.runtime import tune_process
from seqlens.data.batching import like_length_batches
from seqlens.data.corpus import FILE_NAMES, Corpus
from seqlens.data.partitions import Partitions
from seqlens.models.network import Network
from seqlens.training.distributed import Distributed
from seqlens.training.process import tuned_for_training
from seqlens.training.updater import Updater
from seqlens.workflows.config import preset_layer, resolve, settings_layer

_WORDS = 1_000_000
_FIRST_WORD_ID = END + 1  # after the special tokens
_WIDTH = 128
_BATCH_TOKENS = 1000
_SENTENCE_LENGTH = 20
_PAIRS = 100_000
_LEARNING_RATE = 1e-3
_WARM_UP_STEPS = 2


def measure_step(job: Job, output: str, steps: int) -> Figures:
    """Time `steps` steps with the output layer `output`, in a new process, whose peak of memory is then the step's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure_here, output, job.options.steps or steps, job.workspace.data, job.folder).result()


def _measure_here(output: str, steps: int, data: Path, folder: Path) -> Figures:
    tune_process()  # as the command line does
    corpus = write_random_corpus(_word_probs(data), _PAIRS, folder)
    seconds = time_steps(output, corpus, _WORDS, _WARM_UP_STEPS + steps)
    return {
        "Step, ms": 1000 * mean(seconds[_WARM_UP_STEPS:]),
        "Peak GB": peak_gigabytes(resource.getrusage(resource.RUSAGE_SELF)),
    }


def _word_probs(data: Path) -> np.ndarray:
    """Return each word's probability: from real Lithuanian counts, and after the last of them from Zipf's law."""
    lines = read_lines(find(data, "wordfreq-lt/lt_full.txt"))
    real_counts = np.array([int(line.rpartition(" ")[2]) for line in lines], dtype=float)
    later_ranks = np.arange(len(real_counts) + 1, _WORDS + 1)
    zipf_counts = real_counts[-1] * len(real_counts) / later_ranks
    counts = np.concatenate([real_counts, zipf_counts])
    return counts / counts.sum()


def write_random_corpus(word_probs: np.ndarray, pairs: int, folder: Path) -> Corpus:
    """Write pairs of sentences whose words are drawn independently, in the format that training reads."""
    sentences = 2 * pairs
    words = np.random.default_rng(0).choice(len(word_probs), (sentences, _SENTENCE_LENGTH), p=word_probs)
    ids = words.astype(np.int32) + _FIRST_WORD_ID
    ids[:, -1] = END
    ids.tofile(folder / FILE_NAMES[0])
    np.full(sentences, _SENTENCE_LENGTH, dtype=np.int32).tofile(folder / FILE_NAMES[1])
    return Corpus(folder)


def time_steps(output: str, corpus: Corpus, words: int, steps: int) -> list[float]:
    """Train an LSTM whose output layer is `output`, and return the seconds that each step took."""
    settings = {
        "model.width": _WIDTH,
        "model.encoder.hidden": _WIDTH // 2,
        "model.decoder.hidden": _WIDTH,
        "model.tie_embeddings": "all",
        "model.output": output,
    }
    config = resolve(preset_layer("lstm"), settings_layer(settings))
    vocabulary_size = _FIRST_WORD_ID + words
    device = torch.device("cpu")
    seconds = []
    with tuned_for_training(device):
        network = Network(config.model, vocabulary_size, vocabulary_size)
        network.output.fit_to_data(corpus.sample())
        batches = like_length_batches(corpus.source_lengths, corpus.target_lengths, _BATCH_TOKENS, None, [0])
        partitions = None
        if output == "sampled":
            partitions = Partitions(corpus, batches, config.model.output.local, vocabulary_size)
        updater = Updater(network, corpus, config.training, Distributed(device))
        for index in range(steps):
            start = time.perf_counter()
            vocabularies = []
            if partitions:
                vocabularies.append(partitions.vocabulary_of(index))
            updater.update([batches[index]], index + 1, _LEARNING_RATE, vocabularies)
            seconds.append(time.perf_counter() - start)
    return seconds
