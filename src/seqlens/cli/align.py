"""seqlens align"""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from seqlens.cli.flags import Device, Prefix
from seqlens.cli.reading_flags import DataPaths, Reading
from seqlens.cli.scores import score_line
from seqlens.core.errors import SeqlensError
from seqlens.core.files import replacing
from seqlens.data.reading import ReadOptions
from seqlens.phrases.symmetrization import Symmetrization


def align(
    data: DataPaths,
    /,
    *,
    model: str | None = None,
    extra: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    gold: str | None = None,
    gold_base: Literal[0, 1] = 0,
    symmetrize: Symmetrization | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    output: str | None = None,
    prefix: Prefix = "",
    source_language: str | None = None,
    target_language: str | None = None,
    device: Device = "auto",
    reading: Reading = ReadOptions(),
) -> None:
    """Link the words of each pair: a line of i-j for each, counting the words between spaces from 0.

    Parameters
    ----------
    data
        One table, or two files that are parallel by line.
    model
        Take the links from this model. Without it, an aligner learns them from the data.
    extra
        More pairs for the aligner to learn from. Their links are not written.
    gold
        Links to score against, a line for each pair: i-j is sure and ipj possible.
    gold_base
        The number that the gold links give the first word.
    symmetrize
        How the aligner's two directions become one set of links; posterior by default.
    settings
        KEY=VALUE for the aligner, such as alignment.hmm=5. May be repeated.
    output
        A file for the links. The scores then go to standard output, not to standard error.
    source_language
        For mBART and M2M100: the language that the model reads, in its own code.
    target_language
        And the language that it writes.
    """
    inputs = [Path(path) for path in (*data, *(extra or ()), gold) if path]
    if output and Path(output).exists() and any(path.exists() and path.samefile(output) for path in inputs):
        raise SeqlensError(f"--output {output} is an input file. Choose another, so that the input is kept.")
    from seqlens.workflows.aligning import align

    with replacing(Path(output)) if output else nullcontext(sys.stdout.buffer) as sink:
        alignment = align(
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
        print(score_line(scores), file=sys.stdout if output else sys.stderr)
