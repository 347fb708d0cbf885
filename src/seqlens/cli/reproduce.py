"""The `seqlens reproduce` command, which runs the experiments of Aitken et al. 2021."""

from seqlens.cli.flags import Device, Paths, ReadFlags, Switch
from seqlens.data.readers import ReadOptions


def reproduce(
    *experiments: str,
    out: str,
    quick: Switch = False,
    steps: int | None = None,
    corpus: Paths = None,
    jobs: int | None = None,
    train: bool = True,
    device: Device = "auto",
    reading: ReadFlags = ReadOptions(),
) -> None:
    """Run the experiments of "Understanding How Encoder-Decoder Architectures Attend" (Aitken et al. 2021).

    Parameters
    ----------
    experiments
        Any of one-to-one, escan, cells, autonomous, learned, non-gated, readouts, tree and translation; or all, which
        is the default.
    out
        The folder for the models, the figures and the page. Finished models in it are kept, and others are resumed.
    quick
        Use shortened schedules. With no experiment named, train only AED and AO on one-to-one.
    steps
        Train each model for this many steps. Translation gets 20 minutes by default, and 30000 steps in the paper.
    corpus
        Sentence pairs for translation, as one table or two files.
    jobs
        How many models to train at once. The default is one for each core, or one on a GPU.
    train
        With --no-train, only write the page of the models that are done.
    """
    from seqlens.reproduction.main import reproduce as run_experiments

    result = run_experiments(
        experiments,
        out=out,
        quick=quick,
        steps=steps,
        corpus=corpus,
        jobs=jobs,
        train=train,
        device=device,
        reading=reading,
    )
    for finding in result.findings:
        print(finding)
    print(f"Page: {result.page}")
