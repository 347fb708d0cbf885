"""`ModelInfo`: what a `Model` knows of itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seqlens.core.copied_kinds import UNREADABLE
from seqlens.core.examples import Example, InputKey
from seqlens.core.lengths import ExpectedLengths
from seqlens.core.predictor import Predictor
from seqlens.core.training_record import TrainingRecord
from seqlens.data.readers import Columns
from seqlens.data.task_spec import TaskSpec
from seqlens.metrics.confidence import ConfidenceModel


@dataclass(frozen=True)
class ModelInfo:
    """Where a model came from, and what is known of it beside its answers."""

    path: Path  # its folder, or its name on a hub
    summary: str  # what it is, in one line
    facts: dict[str, str]  # labelled lines for the report
    task: TaskSpec = field(default_factory=TaskSpec)
    columns: Columns | None = None  # those of the training data, which are the default for later data
    languages: tuple[str | None, str | None] = (None, None)  # those that it reads and writes, if it knows several
    base_model: str | None = None  # the name or the folder of the pretrained model that it was fine-tuned from
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each validation
    is_external: bool = False  # whether it was trained elsewhere, and so is probably slow to decode
    parameters: int | None = None
    minutes: float | None = None  # its training budget, if that was in minutes
    lengths: ExpectedLengths = field(default_factory=ExpectedLengths)  # what training showed, for warnings
    copied_kinds: frozenset[str] = frozenset([UNREADABLE])  # what copy-through puts back
    learned_held_out: frozenset[InputKey] = frozenset()  # inputs that were held out, but that a part of it has learned
    confidence: ConfidenceModel = field(default_factory=ConfidenceModel)
    training_files: Sequence[str] = ()  # where its main training data was, if that is known
    record: TrainingRecord | None = None  # of a network that seqlens trained
    held_out: Callable[[], list[Example]] = list  # reads the validation examples that its folder holds
    snapshots: Mapping[int, Callable[[], Predictor]] = field(default_factory=dict)  # each step's loader
    save: Callable[[Path, bool], None] | None = None  # writes a copy into a folder, which it may overwrite or not
    interventions: tuple[str, ...] = ()  # those that it runs under
