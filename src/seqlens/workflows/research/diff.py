"""`seqlens.diff`: what training changed in each attention head."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from seqlens.analysis.heads.change import moved_weights
from seqlens.analysis.heads.head import describe_heads, heads_of
from seqlens.analysis.interventions.ablation import gate_gradients
from seqlens.core.arguments import check_count
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.files import output_folder, write_json, write_text
from seqlens.core.hooks import SITES
from seqlens.core.log import log
from seqlens.core.option_names import command
from seqlens.core.predictor import TextModel, Traceable, why_left_out
from seqlens.core.trace import Trace
from seqlens.data.readers import Data, ReadOptions
from seqlens.report.diff_data import DiffData, Version
from seqlens.report.figures.curves import draw_section_figures
from seqlens.report.page import notebook_frame, render_sections_page
from seqlens.report.sections.diff import diff_findings, diff_sections, heads_table
from seqlens.workflows.explain.measure import ExplainOptions, first_trace, measure_with_roles
from seqlens.workflows.explain.sample import sample_with_targets
from seqlens.workflows.load import as_model
from seqlens.workflows.model import Model
from seqlens.workflows.research.inputs import require_attention

_SCORED = 128  # examples on which the loss and the heads' importance are measured
_PRINTED_HEADS = 10


class Difference:
    """What changed between two versions of a network. It prints as text, and in a notebook shows itself as a page."""

    def __init__(self, data: DiffData) -> None:
        self._data = data
        self._sections = diff_sections(data)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of diff.json."""
        findings = [f"{finding.headline} {finding.detail}" for finding in diff_findings(self._data)]
        return {"findings": findings, **self._data.as_json()}

    @property
    def heads(self) -> list[dict[str, Any]]:
        """One dictionary for each head, with the weight that `moved`, and its measurements `before` and `after`."""
        return self.summary["heads"]

    @entry_point
    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write diff.html, diff.json and the figures into a folder, and return the path of the page."""
        folder = Path(folder).expanduser()
        for name, svg in self._figures.items():
            write_text(folder / "figures" / f"diff-{name}.svg", svg)
        write_json(folder / "diff.json", self.summary)
        write_text(folder / "diff.html", self._page)
        return folder / "diff.html"

    def __str__(self) -> str:
        return "\n".join([*self.summary["findings"], "", *heads_table(self._data, _PRINTED_HEADS).lines()])

    def __repr__(self) -> str:
        return f"<Difference of {len(self._data.moved)} attention heads on {self._data.examples} examples>"

    @entry_point
    def _repr_html_(self) -> str:
        return notebook_frame("seqlens diff", self._page)

    @cached_property
    def _figures(self) -> dict[str, str]:
        return draw_section_figures(self._sections)

    @cached_property
    def _page(self) -> str:
        subtitle = f"From {self._data.before.name} to {self._data.after.name}"
        findings = diff_findings(self._data)
        return render_sections_page("What training changed", findings, self._sections, self._figures, subtitle)


@entry_point
def diff(
    before: Model | str | Path,
    after: Model | str | Path,
    data: Data,
    *,
    out: str | Path | None = None,
    limit: int = 500,
    reading: ReadOptions | None = None,
) -> Difference:
    """Measure each attention head in two versions of one network, on the same examples.

    Args:
        before: A `Model`, or a folder, a snapshot or a Hugging Face name that `seqlens.load` takes.
        after: The same network after more training. It must have the same heads and cut text into the same tokens.
        data: The examples. Both versions follow the targets, or without them the outputs of `after`.
        out: A folder to write the result to, as its `save` does.
        limit: The most distinct inputs to measure on.
        reading: How to read `data`, where that is not recognised.
    """
    check_count("limit", limit)
    if out is not None:
        output_folder(out, ("diff.html", "diff.json", "figures/any.svg"))
    later = as_model(after)
    earlier = before if isinstance(before, Model) else as_model(before, **later.prompting())
    for model in (earlier, later):
        require_attention(model)
    if earlier.prefix != later.prefix:
        raise SeqlensError("The two models have different prefixes, so they would not read the same. Give both one.")
    difference = Difference(measure_difference(earlier, later, later.read(data, reading, need_target=False), limit))
    if out is not None:
        difference.save(out)
    return difference


def measure_difference(
    before: Model, after: Model, given: Sequence[Example], limit: int, quick: bool = False
) -> DiffData:
    """Do the work of `diff` on examples that have their prefix already.

    `quick` leaves out the loss and the heads' importance, which take over half of the time.
    """
    models = [before, after]
    old, new = map(require_attention, models)
    # A model's loss on its own outputs would flatter it.
    has_loss = isinstance(new, TextModel) or all(example.target is not None for example in given)
    examples = sample_with_targets(new, given, limit)
    _check_same_heads(old, new, examples)
    examples = _read_alike(old, new, examples)
    moved = moved_weights(zip(old.trace(examples), new.trace(examples), strict=True))
    first, second = (_measure(*named, examples, has_loss, quick) for named in zip(models, _names(models), strict=True))
    return DiffData(first, second, len(examples), moved)


def _names(models: Sequence[Model]) -> list[str]:
    """Name the models by the last part of their paths, and by more only where that does not tell them apart."""
    for parts in (1, 2, 3):
        names = ["/".join(model.path.parts[-parts:]) for model in models]
        if names[0] != names[1]:
            return names
    return ["the first model", "the second"]


def _check_same_heads(old: Traceable, new: Traceable, examples: Sequence[Example]) -> None:
    if not examples:
        raise SeqlensError("There is nothing to measure on. Give data with at least one example.")
    heads = []
    for model in (old, new):
        trace = first_trace(model, examples)
        if trace is None:
            raise SeqlensError(f"A model can read none of these examples: {why_left_out(model, examples[0])}.")
        heads.append(list(heads_of(trace)))
    if not any(heads):
        raise SeqlensError(f"These models have no attention heads. {command('compare')} compares their outputs.")
    if heads[0] != heads[1]:
        raise SeqlensError(
            f"The models have different heads: {describe_heads(heads[0])}, against {describe_heads(heads[1])}. "
            f"Give two versions of one network, or use {command('compare')}."
        )


def _read_alike(old: Traceable, new: Traceable, examples: Sequence[Example]) -> list[Example]:
    """Keep the examples that both models cut into the same tokens, since only there can weights be compared."""
    old_tokens, new_tokens = (dict(_tokens(model.trace(examples, sites=()))) for model in (old, new))
    alike = [examples[index] for index in sorted(old_tokens) if old_tokens[index] == new_tokens.get(index)]
    if 2 * len(alike) < len(old_tokens):
        raise SeqlensError(
            "The models cut text into different tokens, so their attention cannot be compared. "
            f"Use {command('compare')}."
        )
    if len(alike) < len(examples):
        log.warning("Examples left out, since the models cannot both read them alike: %d.", len(examples) - len(alike))
    return alike


def _tokens(traces: Iterator[Trace]) -> Iterator[tuple[int, tuple[list[str], list[str]]]]:
    for trace in traces:
        yield from zip(trace.indices, zip(trace.source.labels, trace.decoder_inputs.labels, strict=True), strict=True)


def _measure(model: Model, name: str, examples: Sequence[Example], has_loss: bool, quick: bool) -> Version:
    log.info("Measuring the heads of %s.", name)
    predictor = require_attention(model)
    heads = measure_with_roles(predictor, examples, ExplainOptions(sites=SITES, prefix=model.prefix)).heads
    by_id = {head.id: head for head in heads}
    if quick:
        return Version(name, by_id, loss=None, importance={})
    with torch.no_grad():
        log_probs = [batch.log_probs[batch.scored] for batch in predictor.force(examples[:_SCORED])]
    loss = None
    if has_loss and any(len(batch) for batch in log_probs):
        loss = -float(torch.cat(log_probs).mean())
    return Version(name, by_id, loss, gate_gradients(predictor, examples[:_SCORED]))
