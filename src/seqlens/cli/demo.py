"""seqlens demo"""

from seqlens.cli.flags import Device, Switch
from seqlens.cli.output import score_line


def demo(*, out: str = "runs/demo", minutes: float = 2, overwrite: Switch = False, device: Device = "auto") -> None:
    """Learn to pronounce English words from the CMU dictionary, in two minutes.

    Parameters
    ----------
    out
        The model folder. A demo that is there already is shown again, or finished.
    minutes
        The training budget.
    overwrite
        Train anew.
    """
    from seqlens.workflows.demo import demo

    result = demo(out, minutes=minutes, overwrite=overwrite, device=device)
    print("Words that the model has never seen:")
    for word, said, listed in result.samples:
        print(f"  {word:<16}{said:<32}{'' if said == listed else f'  dictionary: {listed}'}".rstrip())
    print(f"Word error on {result.scores['examples']:,} test words: {100 - result.scores['accuracy']:.1f}%")
    print(f"Test: {score_line(result.scores)}")
    print(f"Report: {result.model.report}")
