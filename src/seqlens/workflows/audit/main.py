"""The function `seqlens.audit`: read the rows, train the judges within the budget, and rank the rows."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory

from seqlens.auditing.judge import Judge, Lessons
from seqlens.auditing.rows import as_pairs
from seqlens.auditing.suspects import find_suspects
from seqlens.auditing.units import TextUnits
from seqlens.core.device import choose_device
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.data.readers import Data, Dataset, ReadOptions, open_data
from seqlens.report.audit_data import AuditData
from seqlens.training.distributed import Distributed
from seqlens.training.process import tuned_for_training
from seqlens.workflows.audit.networks import plan_networks, sampled_sides, seconds_per_network, train_networks
from seqlens.workflows.audit.result import Audit, check_audit_folder
from seqlens.workflows.folder.spec import ModelSpec
from seqlens.workflows.inputs import warn_of
from seqlens.workflows.train.configure import preset_for_files
from seqlens.workflows.train.data import paths_in, show_first

_MIN_INPUTS = 20
_MAX_ROWS = 1_000_000  # which are all held in memory
_MAX_DEFAULT_MINUTES = 10
_USUAL_TRAINING_SHARE = 0.7  # of the budget, for choosing the networks
_MIN_TRAINING_SHARE = 0.3
# What follows training costs these seconds, and a multiple of what the counting before it took.
_JUDGING_SECONDS = 4.0
_JUDGING_PER_COUNTING = 1.1


@entry_point
def audit(
    data: Data,
    *,
    out: str | Path | None = None,
    minutes: float | None = None,
    device: str = "auto",
    reading: ReadOptions | None = None,
) -> Audit:
    """Find the rows that are likely to be wrong. Each is judged by models that have not learned from it.

    The data is only read.

    Args:
        data: A path, a list of two paths, a table such as a DataFrame, or a list of (source, target) pairs.
        out: A folder for suspects.tsv and audit.html. Without it nothing is written.
        minutes: A budget for the whole call. By default it follows from the size of the data, up to ten.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        reading: How to read the files, where that is not recognised.

    Returns:
        An `Audit`. Its `suspects` are the rows, from the most suspect down, each with a reason and a suggestion.
    """
    return audit_since(time.monotonic(), data, out, minutes, device, reading)


@entry_point
def audit_since(
    started: float, data: Data, out: str | Path | None, minutes: float | None, device: str, reading: ReadOptions | None
) -> Audit:
    """Do what `audit` does, with the minutes counted from a `time.monotonic()`, so that a command's imports count."""
    if minutes is not None and not (isinstance(minutes, Real) and 0 < minutes < math.inf):
        raise SeqlensError(f"{option('minutes')} must be a number above 0, not {minutes!r}.")
    distributed = Distributed(choose_device(device))
    inputs = paths_in(data)
    if out is not None:
        check_audit_folder(out, inputs)
    dataset = open_data(data, reading or ReadOptions())
    examples = _read(dataset)
    seconds = 60 * minutes if minutes else _default_seconds(examples)
    log.info(f"Auditing {len(examples):,} pairs, in about {seconds:.0f} seconds")

    with ExitStack() as stack:
        stack.enter_context(tuned_for_training(distributed.device))
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="seqlens-audit-", ignore_cleanup_errors=True)))
        spec = plan_networks(examples, dataset, _USUAL_TRAINING_SHARE * seconds, folder, distributed)
        rows = as_pairs(_short_enough(examples, spec, dataset), spec.config.training.ensemble)

        counting_started = time.monotonic()
        lessons = Lessons(rows, *_units(examples, spec))
        judging = _judging_seconds(lessons, time.monotonic() - counting_started)
        training = started + seconds - time.monotonic() - judging
        if training < _MIN_TRAINING_SHARE * seconds:
            training = _MIN_TRAINING_SHARE * seconds
            log.warning(
                f"So short a budget leaves little time to train, and may be overrun. Raise {option('minutes')}."
            )
        networks = train_networks(rows, spec, training, folder, distributed)
        suspects = find_suspects(rows, Judge(lessons, networks))

    by_words = lessons.units.by_words
    result = Audit(AuditData(dataset.name, dataset.unit, dataset.columns, len(rows), suspects, by_words), inputs)
    if out is not None:
        result.save(out)
    return result


def _read(dataset: Dataset) -> list[Example]:
    examples = list(islice(dataset, _MAX_ROWS + 1))
    if len(examples) > _MAX_ROWS:
        raise SeqlensError(f"{dataset.name} has over {_MAX_ROWS:,} pairs, which is the limit. Audit it in parts.")
    if dataset.is_guess:
        show_first(dataset, examples[0])
    warn_of(dataset)
    if preset_for_files(examples):
        raise SeqlensError(f"The sources of {dataset.name} name files, and only pairs of texts can be audited.")
    _require_enough(examples, dataset)
    return examples


def _default_seconds(examples: Sequence[Example]) -> float:
    return min(2 * seconds_per_network(examples) / _USUAL_TRAINING_SHARE, 60 * _MAX_DEFAULT_MINUTES)


def _short_enough(examples: Sequence[Example], spec: ModelSpec, dataset: Dataset) -> list[Example]:
    """Leave out the pairs that no network trains on, and say so."""
    limit = spec.config.training.max_tokens
    kept = []
    long_lines = []
    for example in examples:
        ids = max(spec.tokenizers.encode_source(example), spec.tokenizers.encode_target(example), key=len)
        if len(ids) - 1 > limit:  # the end token does not count
            long_lines.append(example.line)
        else:
            kept.append(example)
    if long_lines:
        log.warning(
            f"Not judged, for having over {limit:,} tokens on a side: {len(long_lines):,} of the pairs. "
            f"The first is at {dataset.unit} {long_lines[0]}."
        )
    _require_enough(kept, dataset)
    return kept


def _require_enough(examples: Sequence[Example], dataset: Dataset) -> None:
    inputs = len({example.input for example in examples})
    if inputs < _MIN_INPUTS:
        raise SeqlensError(
            f"An audit judges each row by the others, so it needs at least {_MIN_INPUTS} different inputs. "
            f"{dataset.name} has {inputs}."
        )


def _units(examples: Sequence[Example], spec: ModelSpec) -> tuple[TextUnits, TextUnits]:
    texts = sampled_sides(examples)
    source = TextUnits.of(spec.tokenizers.source.segmenter, texts["source"])
    target = TextUnits.of(spec.tokenizers.target.segmenter, texts["target"])
    return source, target


def _judging_seconds(lessons: Lessons, counting_seconds: float) -> float:
    """Estimate the time that follows training. The counting has shown how large the data is for this machine."""
    others = len(lessons.rows) - len(lessons.sampled)
    return _JUDGING_SECONDS + _JUDGING_PER_COUNTING * counting_seconds * (1 + others / len(lessons.pairs))
