"""`seqlens.patch`: the effect of each head when its output comes from another input."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.predictor import Scorer
from seqlens.data.readers import Input
from seqlens.inference.diagnostics import Diagnostics
from seqlens.inference.patching import Answered, patch_heads
from seqlens.inference.traceable import TraceableBase
from seqlens.workflows.load import as_model
from seqlens.workflows.model import Model
from seqlens.workflows.research.inputs import is_text_pair, list_items, note_ensemble, require_attention, with_targets


@entry_point
def patch(
    model: Model | str | Path,
    clean: Input | Iterable[Input],
    corrupt: Input | Iterable[Input],
    answers: tuple[str, str] | Iterable[tuple[str, str]],
) -> dict[str, float]:
    """Run the model on each clean input, with one head at a time giving the output that it has on the corrupt input.

    What is measured is log p(right answer) − log p(wrong answer), which for answers of one token is the difference of
    their logits. A head's effect is how much that changes, on average over the pairs. So a head that carries what
    makes the clean answer right has a negative effect.

    Args:
        model: A `Model`, or a folder or Hugging Face name that `seqlens.load` takes.
        clean: The inputs to run on, or just one.
        corrupt: For each of them, another input of as many tokens. The head's output is replaced at all positions.
        answers: For each pair, the right and the wrong answer to the clean input. For an encoder-decoder they are
            whole outputs, for a language model continuations, and for a masked model the token at the one mask.
            A single (right, wrong) holds for all pairs.

    Returns:
        The effect in nats by the name of each head, such as "decoder.9.9", in the order of the layers.
    """
    model = as_model(model)
    predictor = require_attention(model)
    assert isinstance(predictor, TraceableBase)
    note_ensemble(predictor, "The heads and their effects are those of the first.")

    clean_inputs = _as_list(clean)
    corrupt_inputs = _as_list(corrupt)
    answer_pairs = _as_list(answers)
    if all(isinstance(answer, str) for answer in answer_pairs):
        answer_pairs = [answer_pairs] * len(clean_inputs)
    _check_pairs(clean_inputs, corrupt_inputs, answer_pairs)

    right, wrong = (
        Answered(with_targets(model, clean_inputs, targets), with_targets(model, corrupt_inputs, targets))
        for targets in zip(*answer_pairs, strict=True)
    )
    if isinstance(predictor, Scorer):
        diagnostics = Diagnostics("input")
        diagnostics.note_unknown(predictor, [*right.clean, *wrong.corrupt])
        diagnostics.warn()
    return {str(head): effect for head, effect in patch_heads(predictor, right, wrong).items()}


def _as_list(inputs: Any) -> list[Any]:
    return [inputs] if isinstance(inputs, str | os.PathLike) else list_items(inputs)


def _check_pairs(clean: list[Any], corrupt: list[Any], answers: list[Any]) -> None:
    if not clean or not len(clean) == len(corrupt) == len(answers):
        raise SeqlensError(
            "patch needs a corrupt input and a pair of answers for each clean input. "
            f"`clean` has {len(clean)}, `corrupt` has {len(corrupt)} and `answers` has {len(answers)}."
        )
    for number, pair in enumerate(answers, 1):
        if not is_text_pair(pair) or not all(answer.strip() for answer in pair):
            raise SeqlensError(f"patch: the answers of pair {number} are {pair!r}. Give two texts, (right, wrong).")
