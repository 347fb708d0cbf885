"""A probe inside a model of transformers, through that library's interface for attention functions."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

from seqlens.core.hooks import NO_HOOKS, Hooks, LayerId, Site
from seqlens.pretrained.attention import hooked_attention

IMPLEMENTATION = "seqlens"
_SELF_ATTENTION, _CROSS_ATTENTION = ("self_attn", "SelfAttention"), ("encoder_attn", "EncDecAttention")


@dataclass
class _Current:
    hooks: Hooks


_current: ContextVar[_Current | None] = ContextVar("hooks", default=None)
_places: WeakKeyDictionary[nn.Module, LayerId] = WeakKeyDictionary()


def find_attention(model: Any) -> list[LayerId]:
    """Note where each attention module of the model stands. It must have been loaded with IMPLEMENTATION."""
    layers, found = Counter[Site](), []
    stacks: dict[Site, nn.Module] = {"encoder": model.get_encoder(), "decoder": model.get_decoder()}
    for stack_site, stack in stacks.items():
        for name, module in stack.named_modules():
            if name.endswith(_SELF_ATTENTION + _CROSS_ATTENTION):
                site = "cross" if name.endswith(_CROSS_ATTENTION) else stack_site
                _places[module] = site, layers[site]
                found.append(_places[module])
                layers[site] += 1
    return found


@contextmanager
def hooked(model: Any, hooks: Hooks) -> Iterator[None]:
    """The decoder's inputs are added to the probe's reading as they come, so it must start without any."""
    current = _Current(hooks)

    def read(_: nn.Module, __: Any, arguments: dict[str, Any]) -> None:
        if (tokens_seen := current.hooks.tokens_seen) is not None:
            inputs = torch.cat([tokens_seen.decoder_inputs, arguments["input_ids"].cpu()], dim=1)
            current.hooks = current.hooks.with_tokens_seen(tokens_seen._replace(decoder_inputs=inputs))

    def report_states(stack: nn.Module, _: Any, output: Any) -> None:
        site: Site = "decoder" if stack is model.get_decoder() else "encoder"
        output.last_hidden_state = current.hooks.at(site)("states", output.last_hidden_state)

    with ExitStack() as undo:
        undo.callback(_current.reset, _current.set(current))
        undo.callback(model.get_decoder().register_forward_pre_hook(read, with_kwargs=True).remove)
        for stack in (model.get_encoder(), model.get_decoder()):
            undo.callback(stack.register_forward_hook(report_states).remove)
        yield


def _attention(
    module: nn.Module,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    scaling: float | None = None,
    position_bias: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    site, layer = _places[module]
    hooks = NO_HOOKS if (current := _current.get()) is None else current.hooks.at(site, layer)
    # T5 does not scale, BART scales here, and Whisper has done so already.
    scaling = queries.shape[-1] ** -0.5 if scaling is None else scaling
    queries = queries if scaling == 1 else queries * scaling
    bias = None if site == "cross" else position_bias  # T5's cross-attention has a bias of zeros
    heads = hooked_attention(queries, keys, values, None if mask is None else mask == 0, bias, hooks)
    return heads.transpose(1, 2), None


AttentionInterface.register(IMPLEMENTATION, _attention)
AttentionMaskInterface.register(IMPLEMENTATION, eager_mask)
