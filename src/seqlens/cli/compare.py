"""seqlens compare"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from seqlens.cli.flags import Device, Prefix
from seqlens.cli.reading_flags import Reading
from seqlens.core.errors import SeqlensError
from seqlens.data.reading import ReadOptions

Paths = Annotated[list[str] | None, Parameter(consume_multiple=True)]


def compare(
    models: list[str],
    /,
    *,
    out: str,
    test: Paths = None,
    metric: str | None = None,
    beam: int | None = None,
    limit: int = 300,
    extra: Paths = None,
    prefix: Prefix = "",
    source_language: str | None = None,
    target_language: str | None = None,
    device: Device = "auto",
    reading: Reading = ReadOptions(),
) -> None:
    """Put models side by side: score, significance, size, speed, score by length and attention.

    Parameters
    ----------
    models
        Model folders or Hugging Face names. The others are tested against the first.
    out
        The folder for comparison.html, .json and .csv.
    test
        One table or two files. Without it, the pairs that the models held out.
    metric
        The score to rank and test by: accuracy, token_accuracy, edit_error, bleu or chrf. By default bleu for
        sentences, else accuracy.
    beam
        One beam for all the models. By default each has its own.
    limit
        Inputs to measure attention on, at most. Scores use all of them.
    extra
        More pairs for the word aligner that attention is compared with, such as the training data.
    source_language
        For mBART and M2M100: the language that they read, in its own code.
    target_language
        And the language that they write.
    """
    if Path(out).exists() and not Path(out).is_dir():
        raise SeqlensError(f"--out {out} is a file. Give the path of a folder.")
    from seqlens.workflows.comparing import compare

    comparison = compare(
        models,
        test,
        metric=metric,
        beam=beam,
        limit=limit,
        extra=extra,
        prefix=prefix,
        source_language=source_language,
        target_language=target_language,
        device=device,
        reading=reading,
    )
    print(comparison)
    print(f"Page: {comparison.save(out)}")
