"""How a model's live tensors are read and edited from outside."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

from jaxtyping import Bool, Float, Int
from torch import Tensor

Site = Literal["cross", "encoder", "decoder"]
Name = Literal["embeddings", "inputs", "states", "queries", "keys", "values", "scores", "weights", "heads"]
SITES: tuple[Site, ...] = get_args(Site)
NAMES: tuple[Name, ...] = get_args(Name)
Place = tuple[Site, int]  # one layer's attention


class Reading(NamedTuple):
    """The tokens that a pass has read so far."""

    source: Int[Tensor, "batch source"]
    source_mask: Bool[Tensor, "batch source"]
    decoder_inputs: Int[Tensor, "batch time"]  # from the first step on


class Operands(NamedTuple):
    """What some scores were made from. The keys are all of them, also while decoding."""

    queries: Float[Tensor, "batch head query width"]
    keys: Float[Tensor, "batch head key width"]
    values: Float[Tensor, "batch head key value_width"]
    mask: Bool[Tensor, "#batch #head #query key"]
    bias: Float[Tensor, "#batch #head query key"] | None = None
    softmax: bool = True
    # The scores of other queries and keys. None where scores = queries · keys + bias.
    rescore: Callable[[Tensor, Tensor], Tensor] | None = None


@dataclass(frozen=True)
class Point:
    """A place in a network.

    `inputs` and `states` are [batch, time, width], at the bottom and the top of the encoder or the decoder, and
    `embeddings` are the inputs before positions are added. The rest belong to the attention of one layer and are
    [batch, head, time, ...]; `heads` is the output of each head.
    `step` is the position of the first time step, which is above 0 only while decoding.
    """

    site: Site
    layer: int
    name: Name
    step: int = 0
    reading: Reading | None = None
    operands: Operands | None = None  # given with `scores`


Hook = Callable[[Point, Tensor], Tensor]


@dataclass(frozen=True)
class Probe:
    """Carries a hook down through a network. Wherever the hook wants nothing, parts may take their fused paths."""

    hook: Hook | None = None
    sites: Collection[Site] = SITES
    names: Collection[Name] = NAMES
    reading: Reading | None = None
    site: Site = "encoder"
    layer: int = 0

    def at(self, site: Site, layer: int = 0) -> "Probe":
        return self if self.hook is None else replace(self, site=site, layer=layer)

    def having_read(self, reading: Reading) -> "Probe":
        return self if self.hook is None else replace(self, reading=reading)

    def wants(self, *names: Name) -> bool:
        return self.hook is not None and self.site in self.sites and any(name in self.names for name in names)

    def __call__(self, name: Name, tensor: Tensor, step: int = 0, operands: Operands | None = None) -> Tensor:
        if self.hook is None or not self.wants(name):
            return tensor
        return self.hook(Point(self.site, self.layer, name, step, self.reading, operands), tensor)


NO_PROBE = Probe()
