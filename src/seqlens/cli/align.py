"""The `seqlens align` command, which writes the word links of sentence pairs."""

import sys
from typing import Literal

from seqlens.cli.flags import (
    DataPaths,
    Device,
    KeyValues,
    OutputFile,
    Paths,
    Prefix,
    ReadFlags,
    SourceLanguage,
    TargetLanguage,
)
from seqlens.cli.output import file_or_standard_output, score_line
from seqlens.core.model_files import output_file
from seqlens.data.readers import ReadOptions
from seqlens.phrases.symmetrization import Symmetrization


def align(
    data: DataPaths,
    /,
    *,
    model: str | None = None,
    extra: Paths = None,
    gold: str | None = None,
    gold_base: Literal[0, 1] = 0,
    symmetrize: Symmetrization | None = None,
    settings: KeyValues = None,
    output: OutputFile = None,
    prefix: Prefix = None,
    source_language: SourceLanguage = None,
    target_language: TargetLanguage = None,
    device: Device = "auto",
    reading: ReadFlags = ReadOptions(),
) -> None:
    """Link the words of each pair. A link i-j joins source word i to target word j, counted between spaces from 0.

    Parameters
    ----------
    data
        One table, or two files that are parallel by line.
    model
        Take the links from this model. Without it, an aligner learns them from the data.
    extra
        More pairs for the aligner to learn from. Their links are not written.
    gold
        A file of links to score against, with a line for each pair. A sure link is i-j, and a possible one ipj.
    gold_base
        The number that the gold links give the first word.
    symmetrize
        How the links of the aligner's two directions are merged. The default is posterior.
    settings
        KEY=VALUE for the aligner, such as alignment.hmm=5. May be repeated.
    output
        A file for the links. The scores then go to standard output, not to standard error.
    """
    if output:
        output_file(output, "out", [*data, *(extra or []), gold], [model])
    from seqlens.workflows.align import align as align_words

    with file_or_standard_output(output) as sink:
        alignment = align_words(
            data,
            model=model,
            extra=extra,
            gold=gold,
            gold_base=gold_base,
            symmetrize=symmetrize,
            settings=settings or (),
            prefix=prefix,
            source_language=source_language,
            target_language=target_language,
            device=device,
            reading=reading,
        )
        sink.writelines(f"{line}\n".encode() for line in alignment.lines())
        sink.flush()

    if alignment.scores:
        scores = {name.replace("aer", "AER"): value for name, value in alignment.scores.items()}
        stream = sys.stdout if output else sys.stderr  # the scores must not get among the links
        print(score_line(scores), file=stream)
