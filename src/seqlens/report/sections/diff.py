"""The findings and the sections of the page of `seqlens diff`."""

from collections import Counter
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from seqlens.analysis.decomposition.terms import GROUPS
from seqlens.analysis.heads.head import Head, HeadId
from seqlens.core.hooks import Site
from seqlens.core.sections import Figure, Finding, Section, Table
from seqlens.core.wording import counted
from seqlens.report.diff_data import DiffData
from seqlens.report.figures.style import COLOURS
from seqlens.report.format import SITE_NAMES, head_name, listed, percent

_NO_MOVE = 1e-4  # less is rounding
_MAX_NAMED = 3


def diff_findings(data: DiffData) -> list[Finding]:
    """Say how the loss changed, where the attention moved, and which heads have another label or role."""
    findings = []
    before = data.before.loss
    after = data.after.loss
    if before is not None and after is not None:
        findings.append(Finding(f"The loss went from {before:.2f} to {after:.2f}.", "That is in nats a token."))
    return findings + attention_findings(data)


def attention_findings(data: DiffData) -> list[Finding]:
    """Say where the attention moved, and then which heads have another label or role."""
    most = data.most_moved_first[0]
    if data.moved[most].fraction < _NO_MOVE:
        detail = f"Every head gives the same weights on {counted(data.examples, 'example')}."
        return [Finding("No head's attention changed.", detail)]
    by_site = [f"{percent(_moved_at(data, site).mean())} in {SITE_NAMES[site]}" for site in _sites(data)]
    moved = Finding(
        f"{head_name(most).capitalize()} changed most.",
        f"{percent(data.moved[most].fraction)} of its weight moved to other tokens, "
        f"on {counted(data.examples, 'example')}. The average is {listed(by_site)}.",
    )
    return [moved, _labels(data), *_roles(data)]


def diff_sections(data: DiffData) -> list[Section]:
    """Return a map of the moved weight for each site, and the table of all heads."""
    lead = "The part of each head’s weight that lies on other tokens than before, averaged over its queries."
    return [
        Section("Moved", "Where the attention moved", lead, moved_maps(data)),
        Section("Heads", "Head by head", blocks=[heads_table(data)]),
    ]


def moved_maps(data: DiffData) -> list[Figure]:
    """Return a map of the moved weight for each site, unless there is only one head."""
    if len(data.moved) == 1:
        return []
    deepest = max(moved.fraction for moved in data.moved.values())
    return [
        Figure(site, SITE_NAMES[site].capitalize(), partial(_draw_moved, _moved_at(data, site), deepest))
        for site in _sites(data)
    ]


def heads_table(data: DiffData, limit: int | None = None) -> Table:
    """List the heads, with those that moved most first."""
    rows = []
    for head in data.most_moved_first[:limit]:
        old = data.before.heads[head]
        new = data.after.heads[head]
        leads = [f"{_lead(old, group)} → {_lead(new, group)}" for group in GROUPS]
        rows.append([str(head), f"{_label(old)} → {_label(new)}", percent(data.moved[head].fraction), *leads])
        if data.after.importance:
            rows[-1].append(_importance(data, head))
    columns = ["Head", "Label", "Moved", *map(str.capitalize, GROUPS)]
    note = "Position, tokens and context are their parts in the head’s lead. A label with a question mark is not firm."
    if data.after.importance:
        columns.append("Importance")
        note += " Importance is the gradient of the loss with respect to a gate on the head."
    return Table("Before → after", columns, rows, text_columns=2, note=note, wide=True)


def _labels(data: DiffData) -> Finding:
    changed = [head for head in data.moved if data.changed_label(head)]
    if not changed:
        return Finding("No head went from one firm label to another.", "The table has the labels that are less sure.")
    changes = Counter((data.before.heads[head].label, data.after.heads[head].label) for head in changed)
    parts = [f"{number} from {old} to {new}" for (old, new), number in changes.most_common()]
    return Finding(f"{counted(len(changed), 'head')} changed label.", f"That is {listed(parts)}.")


def _roles(data: DiffData) -> list[Finding]:
    findings = []
    for verb, has, lacks in (("gained", data.after, data.before), ("lost", data.before, data.after)):
        heads = [head for head in data.moved if has.heads[head].role not in (None, lacks.heads[head].role)]
        if heads:
            named = [f"{head_name(head)} ({has.heads[head].role})" for head in heads[:_MAX_NAMED]]
            opening = "Among them:" if len(heads) > _MAX_NAMED else "That is"
            findings.append(Finding(f"{counted(len(heads), 'head')} {verb} a role.", f"{opening} {'; '.join(named)}."))
    return findings


def _label(head: Head) -> str:
    label: str = head.label or "none"
    if head.label is not None and not head.is_firm:
        label += "?"
    if head.role is not None:
        label += f" ({head.role})"
    return label


def _lead(head: Head, group: str) -> str:
    return "–" if head.terms.lead is None else percent(head.terms.lead[group])


def _importance(data: DiffData, head: HeadId) -> str:
    values = [version.importance.get(head) for version in (data.before, data.after)]
    return " → ".join("–" if value is None else f"{value:.3f}" for value in values)


def _sites(data: DiffData) -> list[Site]:
    return list(dict.fromkeys(head.site for head in data.moved))


def _moved_at(data: DiffData, site: Site) -> np.ma.MaskedArray:
    """Return the moved weight of a site as [layer, head]. A layer with fewer heads than others is masked there."""
    heads = [head for head in data.moved if head.site == site]
    grid = np.ma.masked_all((1 + max(head.layer for head in heads), 1 + max(head.head for head in heads)))
    for head in heads:
        grid[head.layer, head.head] = data.moved[head].fraction
    return grid


def _draw_moved(grid: np.ma.MaskedArray, deepest: float, axes: Axes) -> None:
    shades = LinearSegmentedColormap.from_list("moved", ["#f4f5fa", COLOURS["accent"]])
    layers, heads = grid.shape
    edges = [np.arange(size + 1) - 0.5 for size in (heads, layers)]
    mesh = axes.pcolormesh(*edges, 100 * grid, cmap=shades, vmin=0, vmax=100 * max(deepest, _NO_MOVE))
    axes.figure.colorbar(mesh, ax=axes, label="Moved, %").outline.set_visible(False)
    axes.set(xlabel="Head", ylabel="Layer")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
