"""How a model's live tensors are read and edited from outside."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from torch import Tensor

Site = Literal["cross", "encoder", "decoder"]
Name = Literal["inputs", "states", "queries", "keys", "values", "scores", "weights", "heads"]


@dataclass(frozen=True)
class Point:
    """A place in a network.

    `inputs` and `states` are [batch, time, width], at the bottom and the top of the encoder or the decoder. The rest
    belong to the attention of one layer and are [batch, head, time, ...]; `heads` is the output of each head.
    `step` is the position of the first time step, which is above 0 only while decoding.
    """

    site: Site
    layer: int
    name: Name
    step: int = 0


Hook = Callable[[Point, Tensor], Tensor]


@dataclass(frozen=True)
class Probe:
    """Carries a hook down through a network. Without a hook, parts are free to take their fused paths."""

    hook: Hook | None = None
    site: Site = "encoder"
    layer: int = 0

    def at(self, site: Site, layer: int = 0) -> "Probe":
        return self if self.hook is None else replace(self, site=site, layer=layer)

    def __call__(self, name: Name, tensor: Tensor, step: int = 0) -> Tensor:
        return tensor if self.hook is None else self.hook(Point(self.site, self.layer, name, step), tensor)


NO_PROBE = Probe()
