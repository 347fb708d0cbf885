"""`seqlens.demo`: training, scoring and explaining a model of the CMU pronouncing dictionary."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqlens.data.cmudict import cmudict_splits
from seqlens.workflows.model import Model
from seqlens.workflows.train.main import train

_WORDS_SHOWN = 10


@dataclass(frozen=True)
class Demo:
    """The result of `demo`."""

    model: Model
    scores: dict[str, Any]  # on the test words, which had no part in training or in choosing the model
    samples: list[tuple[str, str, str]]  # an unseen word, the model's pronunciation and the dictionary's


def demo(out: str | Path = "runs/demo", *, minutes: float = 2, overwrite: bool = False, device: str = "auto") -> Demo:
    """Train a model that pronounces English words, and score it on words that it has not seen.

    Args:
        out: The folder for the model. A demo that is there already is resumed.
        minutes: The budget for training.
        overwrite: Whether to replace a demo in `out`, in place of resuming it.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
    """
    splits = cmudict_splits()
    resume = not overwrite and Path(out).exists()
    model = train(
        splits["train"],
        out=out,
        valid=splits["valid"],
        minutes=minutes,
        resume=resume,
        overwrite=overwrite,
        device=device,
    )
    scores = model.evaluate(splits["test"])
    words, references = zip(*splits["test"][:_WORDS_SHOWN], strict=True)
    samples = list(zip(words, model.predict(words), references, strict=True))
    return Demo(model, scores, samples)
