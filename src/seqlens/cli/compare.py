"""The `seqlens compare` command, which puts several models side by side."""

from seqlens.cli.flags import Device, Paths, Prefix, ReadFlags, SourceLanguage, TargetLanguage
from seqlens.core.files import output_folder
from seqlens.data.readers import ReadOptions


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
    prefix: Prefix = None,
    source_language: SourceLanguage = None,
    target_language: TargetLanguage = None,
    device: Device = "auto",
    reading: ReadFlags = ReadOptions(),
) -> None:
    """Put models side by side: score, significance, size, speed, score by length and attention.

    Parameters
    ----------
    models
        Model folders or Hugging Face names. The others are tested against the first.
    out
        The folder for comparison.html, .json and .csv.
    test
        The test data, as one table or two files. Without it, the pairs that the models held out are used.
    metric
        The score to rank and test by: accuracy, row_accuracy, token_accuracy, edit_error, bleu or chrf. By default
        bleu for sentences, else accuracy.
    beam
        One beam for all the models. By default each has its own.
    limit
        The most inputs to measure attention on. Scores use all of them.
    extra
        More pairs for the word aligner that attention is compared with, such as the training data.
    """
    output_folder(out)  # a bad folder is refused before the slow work
    from seqlens.workflows.compare import compare as compare_models

    comparison = compare_models(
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
    page = comparison.save(out)
    print(f"Page: {page}")
