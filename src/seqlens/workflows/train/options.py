"""What `train` was asked for, as far as that can be understood before the data is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from seqlens.core.errors import SeqlensError
from seqlens.data.task_spec import TaskSpec
from seqlens.training.config import TrainingConfig
from seqlens.training.distributed import Distributed
from seqlens.workflows.config import Config, Table, combine, look_up, preset_layer, resolve, task_of
from seqlens.workflows.fine_tuning_config import FINE_TUNED, FineTuningConfig
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.inputs import nonempty_lines


class Init(NamedTuple):
    """The model that a run starts from.

    Attributes:
        name: The absolute path of its folder, or its name on the Hugging Face hub. config.json records this.
        is_pretrained: Whether it is a model of transformers, and not a network of seqlens.
    """

    name: str
    is_pretrained: bool = False

    @property
    def folder(self) -> ModelFolder:
        return ModelFolder(self.name)


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """The arguments of `train`, apart from the data.

    Attributes:
        folder: Where the model is written.
        preset: The name of the preset. It is `auto` if none was given.
        overrides: The layer above the preset: the configuration file, the settings, the budget and the seed.
        init: The model to start from.
        wordlist: A file of known outputs or of text in the target language, or its lines.
        resume: Whether to go on with the run in `folder`, if there is one.
        report: Whether a report follows, for which a budget in minutes must leave time.
        tensorboard: Whether to write TensorBoard's logs.
        started: The `time.monotonic()` from which a budget in minutes counts.
        distributed: The device, and the processes that train together.
    """

    folder: ModelFolder
    preset: str
    overrides: Table
    init: Init | None
    wordlist: Path | Sequence[str] | None
    resume: bool
    report: bool
    tensorboard: bool
    started: float
    distributed: Distributed

    @property
    def resumed_folder(self) -> ModelFolder:
        """The folder whose config.json describes the run to resume. Until restarts have finished, it is the first's."""
        if self.folder.has_unfinished_restarts():
            return self.folder.restart(1)
        return self.folder

    @property
    def resumes_config(self) -> bool:
        """Whether the run is resumed from a folder with a config.json. That is written before the first step."""
        return self.resume and self.resumed_folder.is_ours()

    @property
    def resumes_weights(self) -> bool:
        """Whether the run is resumed from a folder with weights or a checkpoint. Otherwise training starts anew."""
        return self.resume and self.resumed_folder.holds_a_run()

    @property
    def method(self) -> str:
        """The name of the method. A run that is resumed need not name it again."""
        if self.init is not None and self.init.is_pretrained:
            return FINE_TUNED
        default = self.resumed_folder.method() if self.resumes_config else "neural"
        return str(self._asked.get("method", default))

    @property
    def remembered_prefix(self) -> str:
        """The prefix of a fine-tuned model, where the argument gives none: a setting's, or else an earlier run's."""
        if self.method != FINE_TUNED:
            return ""
        prefix = look_up(self.overrides, "text", "prefix")
        earlier = self._earlier_run
        if prefix is None and earlier is not None and earlier.is_fine_tuned():
            config, _ = earlier.read_config(FineTuningConfig)
            return config.text.prefix
        return prefix or ""

    @cached_property
    def task(self) -> TaskSpec:
        """What the model reads and writes. If the options do not say, the resumed or fine-tuned model does."""
        asked = task_of(self._asked)
        earlier = self._earlier_run
        if earlier is None:
            return asked
        if self.preset != "auto" or asked != TaskSpec():
            return asked.following(earlier.task())
        return earlier.task()

    @property
    def _earlier_run(self) -> ModelFolder | None:
        """The run that this one goes on from: the one that is resumed, or else the one that made the `init` model."""
        if self.resumes_config:
            return self.resumed_folder
        if self.init is not None and self.init.folder.is_ours():
            return self.init.folder
        return None

    @property
    def _asked(self) -> Table:
        return combine(preset_layer(self.preset), self.overrides)

    def wordlist_lines(self) -> Iterator[str]:
        """Yield the lines of the word list that are not empty. Without a list there are none."""
        if isinstance(self.wordlist, Path):
            return nonempty_lines([str(self.wordlist)])
        return filter(str.strip, self.wordlist or ())

    def resolve(self, *defaults: Table) -> Config:
        """Lay the preset and the overrides over some default layers, and return the whole configuration."""
        layers = [*defaults, preset_layer(self.preset), self.overrides]
        if self.task.is_text_only:
            layers = [_with_tokens_on_both_sides(layer) for layer in layers]
        return resolve(*layers)

    def is_valid_over(self, defaults: Table) -> bool:
        """Return whether `resolve` would accept these defaults."""
        try:
            self.resolve(defaults)
        except SeqlensError:
            return False
        return True

    def training_config(self, *defaults: Table) -> TrainingConfig:
        """Resolve only the table `training`, whose budget must be known before the rest can be chosen."""
        layers = [*defaults, preset_layer(self.preset), self.overrides]
        return resolve(*({"training": layer.get("training", {})} for layer in layers)).training

    def overrides_key(self, *path: str) -> bool:
        """Return whether the user changed a key from the preset's value."""
        return look_up(self._asked, *path) != look_up(preset_layer(self.preset), *path)

    def with_overrides(self, layer: Table) -> "TrainOptions":
        """Return the same options with one more layer on top."""
        return replace(self, overrides=combine(self.overrides, layer))


def _with_tokens_on_both_sides(layer: Table) -> Table:
    """Where a text is its own target, tokens that are set for one side hold for both."""
    tokens = layer.get("tokens")
    if not isinstance(tokens, dict) or tokens.keys() not in ({"source"}, {"target"}):
        return layer
    (segmenter,) = tokens.values()
    return layer | {"tokens": {"source": segmenter, "target": segmenter}}
