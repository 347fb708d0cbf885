"""Hooks inside a model of transformers.

That library lets a model be loaded with an attention function of one's own. Ours is registered here under the name
`IMPLEMENTATION`, and it finds the hooks of the current pass in a context variable.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

from seqlens.core.hooks import NO_HOOKS, Hooks, LayerId, Site
from seqlens.pretrained.attention import hooked_attention

IMPLEMENTATION = "seqlens"

# How the names of attention modules end, in BART and its relatives and in T5.
_SELF_ATTENTION = ("self_attn", "SelfAttention")
_CROSS_ATTENTION = ("encoder_attn", "EncDecAttention")


@dataclass
class _Pass:
    """The hooks of one forced pass or one generation. They are replaced whenever the decoder reads more tokens."""

    hooks: Hooks


_current_pass: ContextVar[_Pass | None] = ContextVar("current_pass", default=None)
_layer_ids: WeakKeyDictionary[nn.Module, LayerId] = WeakKeyDictionary()


def register_attention_layers(model: Any) -> list[LayerId]:
    """Record the site and layer of each attention module of a model, and return them.

    A model that was loaded with `IMPLEMENTATION` cannot run until this has been called.
    """
    layer_ids = []
    layer_counts = Counter[Site]()
    for stack_site, stack in _stacks(model).items():
        for name, module in stack.named_modules():
            site: Site
            if name.endswith(_CROSS_ATTENTION):
                site = "cross"
            elif name.endswith(_SELF_ATTENTION):
                site = stack_site
            else:
                continue
            layer_id = (site, layer_counts[site])
            layer_counts[site] += 1
            _layer_ids[module] = layer_id
            layer_ids.append(layer_id)
    return layer_ids


@contextmanager
def hooked(model: Any, hooks: Hooks) -> Iterator[None]:
    """Within this block, the model's attention and the top states of its two stacks go through the hooks.

    Args:
        model: A model whose layers are registered. It gets forward hooks, so no other thread may run it meanwhile.
        hooks: The decoder's inputs are added to their `tokens_seen` as they come, so that must start without any.
    """
    current = _Pass(hooks)

    def record_decoder_inputs(decoder: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        tokens_seen = current.hooks.tokens_seen
        if tokens_seen is not None:
            inputs = torch.cat([tokens_seen.decoder_inputs, kwargs["input_ids"].cpu()], dim=1)
            current.hooks = current.hooks.with_tokens_seen(tokens_seen._replace(decoder_inputs=inputs))

    def hook_states(site: Site, stack: nn.Module, args: Any, output: Any) -> None:
        stack_hooks = current.hooks.at(site)
        output.last_hidden_state = stack_hooks("states", output.last_hidden_state)

    with ExitStack() as undo:
        token = _current_pass.set(current)
        undo.callback(_current_pass.reset, token)
        undo.enter_context(model.get_decoder().register_forward_pre_hook(record_decoder_inputs, with_kwargs=True))
        for site, stack in _stacks(model).items():
            undo.enter_context(stack.register_forward_hook(partial(hook_states, site)))
        yield


def _stacks(model: Any) -> dict[Site, nn.Module]:
    return {"encoder": model.get_encoder(), "decoder": model.get_decoder()}


def _attention(
    module: nn.Module,
    queries: Float[Tensor, "batch head query width"],
    keys: Float[Tensor, "batch head key width"],
    values: Float[Tensor, "batch head key width"],
    additive_mask: Float[Tensor, "#batch #head #query key"] | None,
    scaling: float | None = None,
    position_bias: Float[Tensor, "#batch #head #query key"] | None = None,
    **_: Any,
) -> tuple[Float[Tensor, "batch query head width"], None]:
    """Attend on behalf of `module`. The signature is the one that transformers calls; the None is for the weights."""
    site, layer = _layer_ids[module]
    hooks = NO_HOOKS
    current = _current_pass.get()
    if current is not None:
        hooks = current.hooks.at(site, layer)

    # T5 does not scale, BART scales here, and Whisper has done so already.
    if scaling is None:
        scaling = queries.shape[-1] ** -0.5
    if scaling != 1:
        queries = queries * scaling
    if site == "cross":
        position_bias = None  # T5's cross-attention has a bias of zeros
    mask = None
    if additive_mask is not None:
        mask = additive_mask == 0

    heads = hooked_attention(queries, keys, values, mask, position_bias, hooks)
    return heads.transpose(1, 2), None


AttentionInterface.register(IMPLEMENTATION, _attention)
AttentionMaskInterface.register(IMPLEMENTATION, eager_mask)
