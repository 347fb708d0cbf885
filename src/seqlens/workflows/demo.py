"""`seqlens.demo`: the main job on the CMU pronouncing dictionary."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqlens.data.cmudict import cmudict_splits
from seqlens.workflows.model import Model
from seqlens.workflows.train.main import train

_WORDS_SHOWN = 10


@dataclass(frozen=True)
class Demo:
    model: Model
    scores: dict[str, Any]  # on the test words, which chose nothing
    samples: list[tuple[str, str, str]]  # an unseen word, the model's pronunciation and the dictionary's


def demo(out: str | Path = "runs/demo", *, minutes: float = 2, overwrite: bool = False, device: str = "auto") -> Demo:
    """Learn to pronounce English words. A demo that is in `out` already is resumed, unless `overwrite` is set."""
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
    words, references = zip(*splits["test"][:_WORDS_SHOWN], strict=True)
    return Demo(model, model.evaluate(splits["test"]), list(zip(words, model.predict(words), references, strict=True)))
