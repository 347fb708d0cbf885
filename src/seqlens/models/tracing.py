"""A hook that records a forced pass."""

from collections import defaultdict

import torch
import torch.nn.functional as F
from torch import Tensor

from seqlens.core.probe import Hook, Name, Operands, Place, Point, Site
from seqlens.core.trace import AttentionTrace

RECORDED: tuple[Name, ...] = ("scores", "weights", "states")


class Recorder:
    """Keeps what passes, after another hook has edited it. A decoder may report one step at a time."""

    def __init__(self, edit: Hook | None = None) -> None:
        self._edit = edit
        self._steps: dict[tuple[Place, Name], list[Tensor]] = defaultdict(list)
        self._operands: dict[Place, list[Operands]] = defaultdict(list)

    def __call__(self, point: Point, tensor: Tensor) -> Tensor:
        tensor = tensor if self._edit is None else self._edit(point, tensor)
        if point.name in RECORDED:
            self._steps[(point.site, point.layer), point.name].append(tensor)
        if point.operands is not None:
            self._operands[point.site, point.layer].append(point.operands)
        return tensor

    def states(self, site: Site) -> Tensor | None:
        steps = self._steps.get(((site, 0), "states"))
        return _joined(steps) if steps else None

    def attention(self) -> list[AttentionTrace]:
        return [self._attention(place, steps) for place, steps in self._operands.items()]

    def _attention(self, place: Place, steps: list[Operands]) -> AttentionTrace:
        last = steps[-1]
        return AttentionTrace(
            *place,
            queries=_joined([step.queries for step in steps]),
            keys=_joined([last.keys]),
            values=_joined([last.values]),
            bias=None if last.bias is None else _joined([step.bias for step in steps if step.bias is not None]),
            mask=_joined(_widened([step.mask for step in steps])).bool() if place[0] == "decoder" else last.mask.cpu(),
            scores=_joined(_widened(self._steps[place, "scores"])),
            weights=_joined(_widened(self._steps[place, "weights"])),
            bilinear=last.rescore is None,
            softmax=last.softmax,
        )


def _widened(steps: list[Tensor]) -> list[Tensor]:
    """A decoder that goes one step at a time has one more key of its own at each."""
    keys = steps[-1].shape[-1]
    return [step if step.shape[-1] == keys else F.pad(step, (0, keys - step.shape[-1])) for step in steps]


def _joined(steps: list[Tensor]) -> Tensor:
    """Time is always the last axis but one."""
    return (steps[0] if len(steps) == 1 else torch.cat(steps, dim=-2)).detach().float().cpu()
