"""`seqlens.explain`: its arguments, and the defaults that depend on the model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from torch import nn

from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.hooks import SITES
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.data.readers import Data, Input, ReadOptions
from seqlens.runtime.folder import is_export
from seqlens.workflows.load import as_model
from seqlens.workflows.model import Model

# Imported on use, since Matplotlib would delay the first training step.
if TYPE_CHECKING:
    from seqlens.workflows.explain.explanation import Explanation

_DEFAULT_HELD_OUT = 128
_DEFAULT_HELD_OUT_AUDIO = 16  # one sound costs Whisper as much as twenty sentences cost T5
_DECODED_AGAIN_EXTERNAL = 32  # examples that a pretrained or wrapped model decodes under each intervention
_PAGE_BYTES = 6_000_000  # which base64 makes 8 MB


@entry_point
def explain(
    model: Model | str | Path | nn.Module,
    data: Data,
    *,
    limit: int = 1000,
    texts: Iterable[Input] = (),
    along: Literal["references", "outputs"] | None = None,
    held_out: int | None = None,
    interventions: Iterable[str] = (),
    all_heads: bool = False,
    reading: ReadOptions | None = None,
    tokenizer: Any = None,
) -> Explanation:
    """Measure what each attention head of a model does, and test that with ablations.

    Each head's queries and keys are split into temporal, input and delta components (Aitken et al. 2021), and the head
    is labelled by which of their products drive its scores. Then terms and whole heads are ablated on held-out
    examples. The model's weights are not changed.

    Args:
        model: A `Model`, or what `seqlens.load` takes: a folder, a Hugging Face name or a transformers model.
        data: The examples: a file, two files that are parallel by line, or a list of (source, target) pairs. Targets
            may be missing, and the outputs are then not scored. For a language model, the data is texts alone.
        limit: Heads are measured on a seeded sample of at most this many distinct inputs.
        texts: Inputs of your own, in the form that `Model.predict` takes. They are shown first in the report, and enter
            no measurement.
        along: What the decoder is fed while it is measured. With "outputs", the model decodes and is then run again
            along its own outputs, as in the paper. With "references", it follows the targets in `data`. The default is
            "references" for a pretrained or wrapped model if most examples have a target, and "outputs" otherwise.
        held_out: The number of examples that the interventions run on: by default 128, or 16 for a speech model. They
            come from the half of the sample that the components were not fitted on. 0 leaves out all interventions.
        interventions: Interventions to run besides the standard ones, each written "keep TERMS in PLACES", "drop TERMS
            in PLACES", "remove PLACES" or "mean PLACES". A term is "position", "tokens", "context", "bias" or one
            product, such as "temporal.delta". A place is "all", a site ("cross", "encoder" or "decoder"), a layer
            ("cross.2"), a head ("cross.2.5"), a label ("sink") or a role ("induction").
        all_heads: Remove every head in turn, on the whole sample. This is slow. Otherwise the ten heads that rank
            highest are removed, on the held-out examples.
        reading: How to read `data`, where its format or columns should not be detected.
        tokenizer: The tokenizer of a transformers model that is in memory.

    Returns:
        An `Explanation`. It shows itself in a notebook, `summary` holds its numbers, and `save` writes it to a folder.

    Raises:
        SeqlensError: If an argument is invalid, or the model can read none of the examples.
    """
    from seqlens.analysis.interventions.spec import Intervention
    from seqlens.workflows.explain.explanation import build_explanation
    from seqlens.workflows.explain.measure import ExplainOptions

    if isinstance(interventions, str):
        interventions = [interventions]
    requested = [Intervention.parse(text) for text in interventions]
    if along not in (None, "references", "outputs"):
        raise SeqlensError(f"{option('along')} must be references or outputs, not {along}.")
    if held_out is not None:
        _check_held_out(held_out, needs_examples=bool(requested) or all_heads)

    model = as_model(model, tokenizer=tokenizer)
    if is_export(model.path):
        log.warning("%s is an export, so its report has no heads. Give the model that it was made from.", model.path)
    user_examples = [model.prefixed(example) for example in model.parse(texts) if example.source]
    examples = model.read(data, reading, need_target=False)

    default_held_out = _DEFAULT_HELD_OUT_AUDIO if model.info.task.is_audio else _DEFAULT_HELD_OUT
    if held_out is None:
        held_out = default_held_out
    decoded_again = _DECODED_AGAIN_EXTERNAL if model.info.is_external else held_out
    plan = ExplainOptions(
        sites=SITES,
        along_references=_follows_references(model, examples, along),
        scored=max(held_out, default_held_out),
        held_out=held_out,
        decoded_again=decoded_again,
        interventions=requested,
        all_heads=all_heads,
        states=True,
        page_bytes=_PAGE_BYTES,
    )
    return build_explanation(model, examples, limit=limit, texts=user_examples, plan=plan)


def _check_held_out(held_out: int, needs_examples: bool) -> None:
    if needs_examples and held_out < 1:
        raise SeqlensError(f"{option('held_out')} must be at least 1 for interventions, not {held_out}.")
    if held_out < 0:
        raise SeqlensError(f"{option('held_out')} must be at least 0, not {held_out}.")


def _follows_references(model: Model, examples: Sequence[Example], along: str | None) -> bool:
    num_with_target = sum(example.target is not None for example in examples)
    has_references = 2 * num_with_target > len(examples)
    if along is None:
        return model.info.is_external and has_references
    if along == "references" and not has_references:
        raise SeqlensError(
            f"{option('along', 'references')} needs a target for most examples. "
            f"Add them, or use {option('along', 'outputs')}."
        )
    return along == "references"
