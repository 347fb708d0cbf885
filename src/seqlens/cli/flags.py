"""Flags that several commands share.

Cyclopts makes a command's flags from the annotations of its function, and its help from the docstring. An argument
whose annotation has `Parameter(name="*")` is a dataclass, and each of its fields becomes a flag.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from seqlens.core.predictor import SearchOptions
from seqlens.data.readers import ReadOptions

if TYPE_CHECKING:
    from seqlens.inference.answering import Answering
    from seqlens.inference.controls import Controls
    from seqlens.workflows.model import Model

Switch = Annotated[bool, Parameter(negative="")]  # a flag without a --no- form
Texts = Annotated[list[str] | None, Parameter(allow_leading_hyphen=True, negative="")]
Paths = Annotated[list[str] | None, Parameter(consume_multiple=True)]
KeyValues = Annotated[list[str] | None, Parameter(name="--set")]
OUT_OR_OUTPUT = Parameter(name=("--out", "--output"))
OutputFile = Annotated[str | None, OUT_OR_OUTPUT]
SourceLanguage = Annotated[
    str | None, Parameter(help="For mBART, M2M100, NLLB and Whisper: the language that it reads, in its own code.")
]
TargetLanguage = Annotated[
    str | None, Parameter(help="For mBART, M2M100, NLLB, Marian and Whisper: the language that it writes.")
]
Interventions = Annotated[
    Texts,
    Parameter(
        help='Run the model under an intervention, such as "remove cross.0.1" or "keep position in cross". '
        "May be repeated."
    ),
]
Device = Annotated[str, Parameter(help="Where to compute: auto, cpu, cuda, cuda:N or mps.")]
Prefix = Annotated[
    str | None,
    Parameter(help="Text to put before each source. A fine-tuned model has its own.", allow_leading_hyphen=True),
]


@Parameter(name="*", group="Running the model")
@dataclass(frozen=True, kw_only=True)
class LoadFlags:
    """The flags that say how a model is loaded."""

    prefix: Prefix = None
    device: Device = "auto"
    source_language: SourceLanguage = None
    target_language: TargetLanguage = None

    def load(self, path: str, *others: str) -> "Model":
        from seqlens.workflows.load import load

        return load(
            path,
            *others,
            device=self.device,
            prefix=self.prefix,
            source_language=self.source_language,
            target_language=self.target_language,
        )


@Parameter(name="*", group="Running the model")
@dataclass(frozen=True, kw_only=True)
class EnsembleFlags(LoadFlags):
    """The flags for loading, and --with for the commands that can run an ensemble."""

    others: Annotated[
        tuple[str, ...], Parameter(name="--with", help="Another model, to make an ensemble.", show_default=False)
    ] = ()

    def load(self, path: str, *others: str) -> "Model":
        return super().load(path, *others, *self.others)


@Parameter(name="*", group="Search")
@dataclass(frozen=True, kw_only=True)
class SearchFlags:
    """The flags of beam search. None leaves a choice to the model."""

    beam: Annotated[int | None, Parameter(help="Hypotheses kept at each step; 1 is greedy. Usually 5.")] = None
    length_penalty: Annotated[float | None, Parameter(help="Rank outputs by log-probability / length ** this.")] = None
    batch_size: Annotated[int | None, Parameter(help="The most inputs to decode together.")] = None

    def options(self, nbest: int = 1) -> SearchOptions:
        return SearchOptions(self.beam, nbest, self.length_penalty, self.batch_size)


@Parameter(name="*", group="Controlling the output")
@dataclass(frozen=True, kw_only=True)
class ControlFlags:
    """The flags that say what an output must be like."""

    lexicon: Annotated[
        str | None, Parameter(help="A file of whole inputs with their answers, which are given as they stand.")
    ] = None
    glossary: Annotated[
        str | None, Parameter(help="A file of terms, each with the words that must stand for it in the output.")
    ] = None
    split_sentences: Annotated[
        Switch, Parameter(help="Answer each sentence of an input on its own, and join the answers.")
    ] = False
    no_repeat: Annotated[int | None, Parameter(help="No run of this many tokens occurs twice in an output.")] = None
    min_length: Annotated[int | None, Parameter(help="The fewest tokens that an output may have.")] = None

    @property
    def files(self) -> list[str]:
        """The files that are read, which no output may overwrite."""
        return [path for path in (self.lexicon, self.glossary) if path is not None]

    def options(self, searching: SearchOptions) -> SearchOptions:
        """Return the options of a search with the rules that these flags add."""
        return replace(searching, no_repeat=self.no_repeat, min_length=self.min_length)

    def controls(self, model: "Answering") -> "Controls":
        """Read the files, for `model.answer`."""
        from seqlens.inference.controls import Controls

        return Controls.of(model, lexicon=self.lexicon, glossary=self.glossary, split_sentences=self.split_sentences)


class UnknownFlag(Exception):
    """A mistyped flag that Cyclopts took for a path. The message is the flag."""


def _refuse_flags(type_: object, paths: list[str] | str) -> None:
    if isinstance(paths, str):
        paths = [paths]
    for path in paths:
        if path.startswith("-") and path != "-":
            raise UnknownFlag(path)


# Cyclopts lets "-" through only together with every mistyped flag, so those are refused again here.
_PATH = Parameter(allow_leading_hyphen=True, validator=_refuse_flags)
DataPath = Annotated[str, _PATH]
DataPaths = Annotated[list[str], _PATH]
ReadFlags = Annotated[ReadOptions, Parameter(name="*", group="Reading data")]
