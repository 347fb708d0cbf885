"""`seqlens.explain`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.hooks import SITES
from seqlens.data.readers import Data, ReadOptions
from seqlens.metrics.evaluation import Evaluation
from seqlens.workflows.load import as_model
from seqlens.workflows.model import Input, Model

# Imported on use, since Matplotlib would delay the first training step.
if TYPE_CHECKING:
    from seqlens.workflows.explain.explanation import Explanation
    from seqlens.workflows.explain.measure import Plan

_HELD_OUT, _HELD_OUT_SOUNDS = 128, 16  # one sound costs Whisper as much as twenty sentences cost T5
_DECODED_AGAIN = 32  # by a foreign model
_PAGE_BYTES = 6_000_000  # which base64 makes 8 MB


def explain(
    model: Model | str | Path,
    data: Data,
    *,
    limit: int = 1000,
    texts: Iterable[Input] = (),
    along: Literal["references", "outputs"] | None = None,
    held_out: int | None = None,
    interventions: Iterable[str] = (),
    all_heads: bool = False,
    reading: ReadOptions | None = None,
) -> "Explanation":
    """Say how the model attends on up to `limit` inputs of `data`, which may lack targets. `texts` are shown first.

    Heads are measured `along` the model's own outputs, or for a pretrained model along any references.
    The standard interventions and the given ones, such as "keep position in cross.2", run on `held_out` examples.
    """
    from seqlens.analysis.interventions.spec import Intervention
    from seqlens.workflows.explain.measure import Plan

    asked = [
        Intervention.parse(text) for text in ([interventions] if isinstance(interventions, str) else interventions)
    ]
    if along not in (None, "references", "outputs"):
        raise SeqlensError(f"--along must be references or outputs, not {along}.")
    if held_out is not None and held_out < (least := int(bool(asked) or all_heads)):
        raise SeqlensError(f"--held-out must be at least {least}{' for interventions' * least}, not {held_out}.")
    model = as_model(model)
    own = [model.prefixed(example) for example in model.parse(texts) if example.source]
    examples = model.read(data, reading, need_target=False)
    has_references = 2 * sum(example.target is not None for example in examples) > len(examples)
    if along == "references" and not has_references:
        raise SeqlensError("--along references needs a target for most examples. Add them, or use --along outputs.")

    is_external = model.info.is_external
    usual = _HELD_OUT_SOUNDS if model.info.is_audio else _HELD_OUT
    held_out = usual if held_out is None else held_out
    plan = Plan(
        sites=SITES,
        along_references=along == "references" if along else is_external and has_references,
        scored=max(held_out, usual),
        held_out=held_out,
        decoded_again=_DECODED_AGAIN if is_external else held_out,
        interventions=asked,
        all_heads=all_heads,
        states=True,
        prefix=model.prefix,
        page_bytes=_PAGE_BYTES,
    )
    return explain_examples(model, examples, limit=limit, texts=own, plan=plan)


def explain_examples(
    model: Model,
    examples: Sequence[Example],
    *,
    limit: int = 1000,
    texts: Sequence[Example] = (),
    plan: "Plan | None" = None,
    evaluation: Evaluation | None = None,
) -> "Explanation":
    """Without a plan, this is the quick report: cross-attention alone, and no interventions."""
    from seqlens.workflows.explain.explanation import build_explanation
    from seqlens.workflows.explain.measure import Plan

    return build_explanation(
        model.predictor,
        examples,
        texts=texts,
        limit=limit,
        plan=plan or Plan(prefix=model.prefix),
        evaluation=evaluation,
        history=model.info.history,
        facts=model.info.facts,
        title=model.path.resolve().name if model.path.exists() else model.path.as_posix(),
    )
