"""What `train` was asked for, apart from the data."""

from dataclasses import dataclass

from seqlens.data.readers import Columns
from seqlens.workflows.folder import ModelFolder
from seqlens.workflows.train.request import Request


@dataclass(frozen=True)
class Run:
    request: Request
    folder: ModelFolder
    base: ModelFolder | None  # to fine-tune
    resume: bool
    report: bool
    tensorboard: bool
    started: float

    @property
    def goes_on(self) -> bool:
        return self.resume and self.folder.is_ours()

    def columns(self) -> Columns | None:
        """What to look for in the data. Without a preset, a model that is resumed or fine-tuned says so itself."""
        earlier = self.folder if self.goes_on else self.base
        if (asked := self.request.columns()) or earlier is None or self.request.preset != "auto":
            return asked
        columns = earlier.columns()
        return (
            columns
            if columns.own_target or columns.files or columns.second_source
            else Request(earlier.preset(), {}).columns()
        )
