"""The function `seqlens.reproduce`, which chooses the models to train, has them trained, and writes the page."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from seqlens.core.arguments import check_count
from seqlens.core.device import choose_device
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.files import output_folder
from seqlens.core.log import log
from seqlens.core.option_names import by_interface
from seqlens.data.readers import Data, ReadOptions
from seqlens.reproduction.claims import claims
from seqlens.reproduction.corpus import PreparedCorpus
from seqlens.reproduction.experiments import EXPERIMENTS, QUICK_RUNS, check_experiments, quick_steps, runs_of
from seqlens.reproduction.job import Job
from seqlens.reproduction.page import reproduction_findings, reproduction_summary, save_page
from seqlens.reproduction.results import PAPER_STEPS, Run
from seqlens.reproduction.workers import execute_jobs


@dataclass(frozen=True)
class Reproduction:
    """What `seqlens.reproduce` returns.

    Attributes:
        page: The path of reproduction.html.
        findings: The sentences that open the page: how many claims are reproduced, and how many models are trained.
        summary: The content of reproduction.json, with every claim and the measurements of every model.
    """

    page: Path
    findings: list[str]
    summary: dict[str, Any]


@entry_point
def reproduce(
    experiments: Iterable[str] = (),
    *,
    out: str | Path,
    quick: bool = False,
    steps: int | None = None,
    corpus: Data | None = None,
    jobs: int | None = None,
    train: bool = True,
    device: str = "auto",
    reading: ReadOptions | None = None,
) -> Reproduction:
    """Run the experiments of "Understanding How Encoder-Decoder Architectures Attend" (Aitken et al. 2021).

    This trains and measures the models that the experiments need, and then writes a page that sets all the models in
    `out` beside the paper's claims. A model that has come far enough is kept, and any other goes on from where it
    stopped.

    Args:
        experiments: One or several of "one-to-one", "escan", "cells", "autonomous", "learned", "non-gated",
            "readouts", "tree" and "translation". "all", or none, means all of them, but translation only if there is
            a corpus.
        out: The folder for the models, the figures and the page.
        quick: Whether to use shortened schedules. With no experiment named, this trains only the two models with
            attention on the one-to-one task.
        steps: The number of steps to train each model for. The default is the paper's, except that a translation
            model gets 20 minutes.
        corpus: Sentence pairs for the translation experiment, in any form that `seqlens.train` takes. They are kept
            in `out`, so a later call need not give them again.
        jobs: The number of models to train at once, each in a process of its own. The default is one for each of
            PyTorch's threads, or one on a GPU.
        train: With False, nothing is trained, and the page shows the models that are done.
        device: Where to train: "auto", "cpu", "cuda" and so on.
        reading: How to read `corpus`, where that cannot be guessed.

    Returns:
        The path of the page, its findings and its numbers.

    Raises:
        SeqlensError: If the request is impossible, or a model failed. The page of the other models is still written.
    """
    out = output_folder(out)
    if isinstance(experiments, str):
        experiments = [experiments]
    if steps is not None:
        check_count("steps", steps)
    if jobs is not None:
        check_count("jobs", jobs)
    cores = torch.get_num_threads()
    if jobs is None:
        on_cpu = choose_device(device).type == "cpu"
        jobs = cores if on_cpu else 1

    prepared = PreparedCorpus(out / "corpus")
    runs = []
    if train:
        has_corpus = corpus is not None or prepared.exists()
        runs = _choose_runs(list(experiments), quick, has_corpus)
    if corpus is not None:
        has_models = any(Job(out, run).folder.config_file.exists() for run in EXPERIMENTS["translation"])
        prepared.prepare(corpus, reading or ReadOptions(), has_models)

    all_jobs = [Job(out, run, steps or _default_steps(run, quick), device) for run in runs]
    pending = [job for job in all_jobs if not job.is_done()]
    pending.sort(key=_slowest_first)  # so that no core is left with a long job at the end
    if train:
        log.info("Models: %d to train or measure, and %d done already.", len(pending), len(all_jobs) - len(pending))
    try:
        execute_jobs(pending, jobs, cores)
    except SeqlensError as error:
        page = _write_results(out).page
        raise SeqlensError(f"{error} {page} shows the other models.") from None
    return _write_results(out)


def _choose_runs(experiments: list[str], quick: bool, has_corpus: bool) -> list[Run]:
    if quick and not experiments:
        return QUICK_RUNS
    corpus_option = by_interface("--corpus DATA", "`corpus`")
    if "translation" in experiments and not has_corpus:
        raise SeqlensError(f"The translation experiment needs a parallel corpus. Give one with {corpus_option}.")
    check_experiments(name for name in experiments if name != "all")
    if experiments and "all" not in experiments:
        return runs_of(experiments)

    everything = list(EXPERIMENTS)
    if not has_corpus:
        everything.remove("translation")
        log.info("The translation experiment is left out. %s would add it.", corpus_option)
    return runs_of(everything)


def _default_steps(run: Run, quick: bool) -> int | None:
    if quick:
        return quick_steps(run)
    if run.task == "translation":
        return None  # it is limited in minutes
    return PAPER_STEPS[run.task]


def _slowest_first(job: Job) -> tuple[bool, bool]:
    """Sort translation before the synthetic tasks, and recurrent models before those with attention only."""
    return job.run.task != "translation", job.run.architecture == "ao"


def _write_results(out: Path) -> Reproduction:
    """Judge every claim on the models in `out`, and write the page."""
    runs = runs_of(EXPERIMENTS)
    results = {}
    for run in runs:
        measurements = Job(out, run).read_measurements()
        if measurements is not None:
            results[run.name] = measurements

    verdicts = [claim.judge(results) for claim in claims()]
    page = save_page(out, verdicts, runs, results)
    findings = reproduction_findings(verdicts, runs, results)
    sentences = [f"{finding.headline} {finding.detail}" for finding in findings]
    return Reproduction(page, sentences, reproduction_summary(verdicts, results))
