"""`seqlens.explain`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from seqlens.core.examples import Example
from seqlens.data.reading import Data, ReadOptions
from seqlens.metrics.evaluation import Evaluation
from seqlens.workflows.loading import load
from seqlens.workflows.model import Input, Model

if TYPE_CHECKING:
    from seqlens.workflows.explanation import Explanation


def explain(
    model: Model | str | Path,
    data: Data,
    *,
    limit: int = 1000,
    texts: Iterable[Input] = (),
    reading: ReadOptions | None = None,
) -> "Explanation":
    """Say how the model attends on up to `limit` inputs of `data`, which may lack targets. `texts` are shown first."""
    model = model if isinstance(model, Model) else load(model)
    own = [model.prefixed(example) for example in model.parse(texts) if example.source]
    return explain_examples(model, model.read(data, reading, need_target=False), limit=limit, texts=own)


def explain_examples(
    model: Model,
    examples: Sequence[Example],
    *,
    limit: int = 1000,
    texts: Sequence[Example] = (),
    evaluation: Evaluation | None = None,
) -> "Explanation":
    from seqlens.workflows.explanation import build_explanation  # Matplotlib would delay the first training step

    return build_explanation(
        model.predictor,
        examples,
        texts=texts,
        limit=limit,
        evaluation=evaluation,
        history=model.origin.history,
        facts=model.origin.facts,
        title=model.path.resolve().name,
    )
