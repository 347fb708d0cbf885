"""The beam of one search as a tree, cut down to a size that a page can draw."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from seqlens.core.examples import BeamNode, Candidate
from seqlens.report.signs import visible

_MAX_NODES = 1200
_ROUNDING = 1e-2  # nats, by which two passes over one output may differ


def ending_of(nodes: Sequence[BeamNode], candidate: Candidate, exactly: bool = False) -> int | None:
    """Return the index of the node in which a candidate ends, or None if the search did not find it.

    Its text and its probability should both agree. Unless `exactly`, one will do: a prompt's unknown words are spelled
    differently in the tree, and the settings of a pretrained model may bend the probabilities that it searches by.
    """
    endings = [index for index, node in enumerate(nodes) if node.text is not None]
    same_text = [index for index in endings if nodes[index].text == candidate.text]
    same_probability = [index for index in endings if abs(nodes[index].log_prob - candidate.log_prob) < _ROUNDING]
    matches = [index for index in same_text if index in same_probability]
    if not exactly:
        matches += same_text
        matches += [index for index in same_probability if index == endings[0]]
    return next(iter(matches), None)


def tree_json(nodes: Sequence[BeamNode], chosen: Candidate) -> dict[str, Any] | None:
    """Return the nodes of the first steps, each with its fate, or None if there are no nodes."""
    if not nodes:
        return None
    steps: list[int] = []
    for node in nodes:
        steps.append(0 if node.parent is None else steps[node.parent] + 1)
    step_count = 1 + max(steps)
    sizes = Counter(steps)
    shown_steps = sum(total <= _MAX_NODES for total in accumulate(sizes[step] for step in range(step_count)))

    winner = ending_of(nodes, chosen)
    endings = [index for index, node in enumerate(nodes) if node.text is not None]
    fates = _fates(nodes, steps, winner)
    kept = [index for index, step in enumerate(steps) if step < shown_steps]
    new_index: dict[int | None, int] = {index: place for place, index in enumerate(kept)}
    return {
        "nodes": [
            {
                "parent": new_index.get(nodes[index].parent),
                "label": visible(nodes[index].token),
                "logProb": round(nodes[index].log_prob, 4),
                "step": steps[index],
                "fate": fates[index],
                "isEnding": nodes[index].text is not None,
            }
            for index in kept
        ],
        "steps": step_count,
        "shownSteps": shown_steps,
        "hasOutput": winner is not None,
        "isReranked": winner is not None and winner != endings[0],
    }


def _fates(nodes: Sequence[BeamNode], steps: Sequence[int], winner: int | None) -> list[str]:
    """Say of each node what became of its best descendant: "output", "finished", "open" or "pruned"."""
    unfinished = [index for index, node in enumerate(nodes) if node.text is None]
    last_step = max((steps[index] for index in unfinished), default=0)
    leaves = {
        "open": [index for index in unfinished if steps[index] == last_step],  # in the beam when the search stopped
        "finished": [index for index, node in enumerate(nodes) if node.text is not None],
        "output": [] if winner is None else [winner],
    }
    fates = ["pruned"] * len(nodes)
    for fate, indices in leaves.items():  # each overrules those before
        for leaf in indices:
            index: int | None = leaf
            while index is not None and fates[index] != fate:
                fates[index] = fate
                index = nodes[index].parent
    return fates
