"""How a model's live tensors are read and edited from outside."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

from jaxtyping import Bool, Float, Int
from torch import Tensor

Site = Literal["cross", "encoder", "decoder"]
TensorName = Literal["embeddings", "inputs", "states", "queries", "keys", "values", "scores", "weights", "heads"]
SITES: tuple[Site, ...] = get_args(Site)
TENSOR_NAMES: tuple[TensorName, ...] = get_args(TensorName)
LayerId = tuple[Site, int]  # one layer's attention


class TokensSeen(NamedTuple):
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
class HookPoint:
    """A place in a network.

    `inputs` and `states` are [batch, time, width], at the bottom and the top of the encoder or the decoder, and
    `embeddings` are the inputs before positions are added. The rest belong to the attention of one layer and are
    [batch, head, time, ...]; `heads` is the output of each head.
    `step` is the position of the first time step, which is above 0 only while decoding.
    """

    site: Site
    layer: int
    name: TensorName
    step: int = 0
    tokens_seen: TokensSeen | None = None
    operands: Operands | None = None  # given with `scores`


Hook = Callable[[HookPoint, Tensor], Tensor]


@dataclass(frozen=True)
class Hooks:
    """Carries a hook down through a network. Wherever the hook wants nothing, parts may take their fused paths."""

    hook: Hook | None = None
    sites: Collection[Site] = SITES
    names: Collection[TensorName] = TENSOR_NAMES
    tokens_seen: TokensSeen | None = None
    site: Site = "encoder"
    layer: int = 0

    def at(self, site: Site, layer: int = 0) -> "Hooks":
        return self if self.hook is None else replace(self, site=site, layer=layer)

    def with_tokens_seen(self, tokens_seen: TokensSeen) -> "Hooks":
        return self if self.hook is None else replace(self, tokens_seen=tokens_seen)

    def wants(self, *names: TensorName) -> bool:
        return self.hook is not None and self.site in self.sites and any(name in self.names for name in names)

    def __call__(self, name: TensorName, tensor: Tensor, step: int = 0, operands: Operands | None = None) -> Tensor:
        if self.hook is None or not self.wants(name):
            return tensor
        return self.hook(HookPoint(self.site, self.layer, name, step, self.tokens_seen, operands), tensor)


NO_HOOKS = Hooks()
