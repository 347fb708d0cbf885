"""The `seqlens demo` command, which trains a small model and shows what it has learned."""

from seqlens.cli.flags import Device, Switch
from seqlens.cli.output import score_line


def demo(*, out: str = "runs/demo", minutes: float = 2, overwrite: Switch = False, device: Device = "auto") -> None:
    """Learn to pronounce English words from the CMU dictionary, in two minutes.

    Parameters
    ----------
    out
        The model folder. A demo that is there already is shown again, or finished.
    minutes
        How long to train for.
    overwrite
        Train again, even if the folder already holds a demo.
    """
    from seqlens.workflows.demo import demo as run_demo

    result = run_demo(out, minutes=minutes, overwrite=overwrite, device=device)

    print("Words that the model has never seen:")
    for word, predicted, reference in result.samples:
        line = f"  {word:<16}{predicted:<32}"
        if predicted != reference:
            line += f"  dictionary: {reference}"
        print(line.rstrip())

    word_error = 100 - result.scores["accuracy"]
    print(f"Word error on {result.scores['examples']:,} test words: {word_error:.1f}%")
    print(f"Test: {score_line(result.scores)}")
    print(f"Report: {result.model.report}")
