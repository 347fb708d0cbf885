"""The `seqlens demo` command, which trains a small model and shows what it has learned."""

import shlex
import shutil
import sys
from pathlib import Path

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

    print("\nTry next:")
    for purpose, command in _next_commands(out, result.samples):
        print(f"  # {purpose}\n  {command}")


def _next_commands(folder: str, samples: list[tuple[str, str, str]]) -> list[tuple[str, str]]:
    """Return some commands that can be pasted into the shell, each after what it is for."""
    seqlens = shlex.quote(_program())
    model = shlex.quote(folder)
    commands = [("Pronounce a word of your own", f"echo tokenizer | {seqlens} predict {model}")]

    mistakes = [(word, reference) for word, predicted, reference in samples if predicted != reference]
    if mistakes:
        word, reference = mistakes[0]
        commands.append(("Ask why it got this one wrong", f'{seqlens} why {model} {word} "{reference}"'))

    return [
        *commands,
        ("Type words in your browser, and watch the attention move", f"{seqlens} serve {model}"),
        ("Export it, to run without PyTorch", f"{seqlens} export {model}"),
        ("Train on a file of your own pairs", f"{seqlens} train pairs.tsv --out runs/mine --minutes 3"),
    ]


def _program() -> str:
    """Return what starts seqlens in the user's shell. After `make demo`, the environment is not on the PATH."""
    started_as = sys.argv[0]
    if Path(started_as).name == "seqlens" and shutil.which("seqlens") != started_as:
        return started_as
    return "seqlens"
