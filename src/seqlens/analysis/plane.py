"""Points in the plane of their first two principal components."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor


class Plane(NamedTuple):
    axes: Float[Tensor, "width 2"]
    points: Float[Tensor, "point 2"]  # about their mean
    variance: float  # the fraction that the plane holds


def principal_plane(points: Float[Tensor, "point width"], lower_left: int = 0) -> Plane:
    """The sign of a component is arbitrary, so the plane is turned to put one point at the lower left."""
    centred = points - points.mean(0)
    _, sizes, directions = torch.linalg.svd(centred, full_matrices=False)
    axes = torch.nn.functional.pad(directions.T, (0, 1))[:, :2]
    axes = axes * torch.where(centred[lower_left] @ axes > 0, -1, 1)
    total = float(sizes.square().sum())
    return Plane(axes, centred @ axes, float(sizes[:2].square().sum()) / total if total else 1.0)
