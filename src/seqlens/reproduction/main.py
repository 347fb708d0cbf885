"""`seqlens.reproduce`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from seqlens.core.device import choose_device
from seqlens.core.errors import SeqlensError
from seqlens.core.files import output_folder
from seqlens.core.log import log
from seqlens.data.readers import Data, ReadOptions
from seqlens.reproduction.claims import claims
from seqlens.reproduction.experiments import EXPERIMENTS, QUICK, PreparedCorpus, quick_steps, runs_of
from seqlens.reproduction.job import Job
from seqlens.reproduction.page import PAGE, findings, save_page, summary
from seqlens.reproduction.results import PAPER_STEPS, Run
from seqlens.reproduction.workers import do_jobs


@dataclass(frozen=True)
class Reproduction:
    page: Path
    findings: list[str]
    summary: dict[str, Any]  # the content of reproduction.json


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
    """Train the models of Aitken et al. 2021 that `experiments` need, and write the page of all the models in `out`.

    A model that has come far enough is kept, and any other goes on from where it stopped.
    """
    out, named = output_folder(out), [experiments] if isinstance(experiments, str) else list(experiments)
    for flag, value in (("--steps", steps), ("--jobs", jobs)):
        if value is not None and value < 1:
            raise SeqlensError(f"{flag} must be at least 1, not {value}.")
    cores = torch.get_num_threads()
    at_once = jobs or (cores if choose_device(device).type == "cpu" else 1)
    prepared = PreparedCorpus(out / "corpus")
    runs = _choose_runs(named, quick, has_corpus=corpus is not None or prepared.exists()) if train else []
    if corpus is not None:
        has_models = any(Job(out, run).folder.config_file.exists() for run in EXPERIMENTS["translation"])
        prepared.prepare(corpus, reading or ReadOptions(), has_models)

    wanted = [Job(out, run, steps or _steps(run, quick), device) for run in runs]
    # The slow ones first, so that no core is left with a long one at the end.
    left = sorted((job for job in wanted if not job.is_done()), key=lambda job: _speed(job.run))
    if train:
        log.info("Models: %d to train or measure, and %d done already.", len(left), len(wanted) - len(left))
    try:
        do_jobs(left, at_once, cores)
    except SeqlensError as error:
        raise SeqlensError(f"{error} {_write_page(out).page} shows the other models.") from None
    return _write_page(out)


def _choose_runs(named: list[str], quick: bool, has_corpus: bool) -> list[Run]:
    if quick and not named:
        return QUICK
    asked = [name for name in named if name != "all"]
    if "translation" in asked and not has_corpus:
        raise SeqlensError("The translation experiment needs a parallel corpus. Give one with --corpus DATA.")
    runs_of(asked)
    if asked != named or not named:
        asked = [name for name in EXPERIMENTS if has_corpus or name != "translation"]
        if not has_corpus:
            log.info("The translation experiment is left out. --corpus DATA would add it.")
    return runs_of(asked)


def _steps(run: Run, quick: bool) -> int | None:
    return quick_steps(run) if quick else None if run.task == "translation" else PAPER_STEPS[run.task]


def _speed(run: Run) -> tuple[bool, bool]:
    return run.task != "translation", run.architecture == "ao"


def _write_page(out: Path) -> Reproduction:
    runs = runs_of(EXPERIMENTS)
    results = {run.name: found for run in runs if (found := Job(out, run).measured())}
    verdicts = [claim.judge(results) for claim in claims()]
    save_page(out, verdicts, runs, results)
    said = [f"{each.headline} {each.detail}" for each in findings(verdicts, runs, results)]
    return Reproduction(out / PAGE, said, summary(verdicts, results))
