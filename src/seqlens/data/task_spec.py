"""The one description of what a model reads and writes."""

from dataclasses import dataclass, replace
from typing import Literal

from seqlens.data.readers import Columns

SourceKind = Literal["text", "pair", "story", "files", "none"]
TargetKind = Literal["sequence", "label", "self"]


@dataclass(frozen=True)
class TaskSpec:
    """The kinds of a model's source and target, and the columns in which they are usually found.

    It is derived from the configuration, by `workflows.config.task_of`, and is never stored.

    Attributes:
        source: One `text`; a `pair` of texts; a `story` with a question; `files` that the source names; or `none`
            for a language model.
        target: A `sequence` of tokens; one `label`; or `self`, where each text is its own target.
        media: What the files hold: `image`, `video` or `audio`.
        known_columns: The columns that an earlier run read, which take the place of the usual ones.
    """

    source: SourceKind = "text"
    target: TargetKind = "sequence"
    media: str | None = None
    known_columns: Columns | None = None

    @property
    def is_text_only(self) -> bool:
        """Whether the data is one column of text, as for a language model or an autoencoder."""
        return self.target == "self"

    @property
    def reads_files(self) -> bool:
        return self.source == "files"

    @property
    def is_audio(self) -> bool:
        return self.media == "audio"

    @property
    def reads_two_sources(self) -> bool:
        return self.source in ("pair", "story")

    @property
    def reads_plain_pairs(self) -> bool:
        """Whether an example is one text with a target beside it."""
        return self.source == "text" and not self.is_text_only

    @property
    def columns(self) -> Columns | None:
        """The columns to look for in a table, or None for a plain source and target.

        Where a table's columns have other names than these, they are chosen by what they hold.
        """
        if self.known_columns is not None:
            return self.known_columns
        if self.is_text_only:
            return Columns("text", None, own_target=True)
        if self.source == "story":
            return Columns("story", "answer", second_source="question")
        if self.source == "pair":
            return Columns("premise", self._target_column("target"), second_source="hypothesis")
        if self.reads_files:
            return Columns(self.media or 1, self._target_column("caption"), files=True)
        if self.target == "label":
            return Columns("text", "label")
        return None

    def as_trained_on(self, columns: Columns) -> "TaskSpec":
        """Return the task of a model that learned from these columns, for resuming or fine-tuning it."""
        task = self
        if columns.second_source is not None and not self.reads_two_sources:
            task = replace(task, source="pair")  # any encoder can read two sources as one
        return replace(task, known_columns=columns)

    def following(self, earlier: "TaskSpec") -> "TaskSpec":
        """Return this task with the columns of an earlier run, if that read the same kind of data."""
        if self == replace(earlier, known_columns=None):
            return earlier
        return self

    def _target_column(self, usual: str) -> str:
        return "label" if self.target == "label" else usual
