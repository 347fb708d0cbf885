"""Hooks inside a wrapped module, whose code we cannot change.

For the length of one forward pass, a `TorchFunctionMode` catches the module's calls of PyTorch's two attention
functions and answers them with `hooked_attention`. Forward hooks on the attention modules say which layer is calling.
"""

import inspect
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seqlens.core.errors import SeqlensError
from seqlens.core.hooks import Hooks, LayerId, TokensSeen
from seqlens.pretrained.attention import hooked_attention

_MASK_THRESHOLD = -1e4  # an additive mask hides a key with this value or any lower one
_MULTI_HEAD_SIGNATURE = inspect.signature(F.multi_head_attention_forward)


@contextmanager
def intercepting(modules: Mapping[LayerId, nn.Module], hooks: Hooks, tokens_seen: TokensSeen) -> Iterator[None]:
    """Send the attention of these modules through the hooks, for one forward pass in this thread.

    Args:
        modules: The attention module of each layer. Each must attend exactly once within the block.
        hooks: The hooks that read or edit the attention's tensors.
        tokens_seen: The tokens that the pass reads.
    """
    interceptor = _Interceptor(replace(hooks, tokens_seen=tokens_seen))
    with ExitStack() as undo:
        for layer_id, module in modules.items():
            undo.enter_context(module.register_forward_pre_hook(partial(interceptor.set_layer, layer_id)))
            undo.enter_context(module.register_forward_hook(partial(interceptor.set_layer, None)))
        with interceptor:
            yield

    for site, layer in modules:
        calls = interceptor.calls[site, layer]
        if calls != 1:
            raise SeqlensError(
                f"wrap: {site}[{layer}] attended {calls} times in a forward pass, not once. It must be an "
                "nn.MultiheadAttention, or call torch.nn.functional.scaled_dot_product_attention on whole sequences."
            )


class _Interceptor(TorchFunctionMode):
    """Replaces the attention functions while one of the listed modules runs, and counts each layer's calls."""

    def __init__(self, hooks: Hooks) -> None:
        super().__init__()
        self.calls = Counter[LayerId]()
        self._hooks = hooks
        self._layer_id: LayerId | None = None  # of the attention module that is running
        self._thread = threading.get_ident()

    def set_layer(self, layer_id: LayerId | None, *_: object) -> None:
        # Forward hooks fire in every thread, and the module's owner may be calling it in another.
        if threading.get_ident() == self._thread:
            self._layer_id = layer_id

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._layer_id is None or function not in _REPLACEMENTS:
            return function(*args, **kwargs)
        self.calls[self._layer_id] += 1
        site, layer = self._layer_id
        hooks = replace(self._hooks, site=site, layer=layer)
        return _REPLACEMENTS[function](hooks, *args, **kwargs)


def _scaled_dot_product_attention(
    hooks: Hooks,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Stand in for `F.scaled_dot_product_attention`, whose arguments follow `hooks`. Dropout is left out."""
    if query.ndim == 3:  # a single head, without an axis of its own
        if attn_mask is not None and attn_mask.ndim == 3:
            attn_mask = attn_mask[:, None]
        heads = _scaled_dot_product_attention(
            hooks, query[:, None], key[:, None], value[:, None], attn_mask, is_causal=is_causal, scale=scale
        )
        return heads[:, 0]

    _check_shapes(hooks, query, key)
    # In grouped-query attention, several heads share their keys and values.
    head_count = query.shape[1]
    key = key.repeat_interleave(head_count // key.shape[1], dim=1)
    value = value.repeat_interleave(head_count // value.shape[1], dim=1)

    mask, bias = _split_mask(attn_mask)
    if is_causal:
        causal = torch.ones(1, 1, query.shape[2], key.shape[2], dtype=torch.bool, device=query.device).tril()
        mask = causal if mask is None else mask & causal
    if scale is None:
        scale = query.shape[3] ** -0.5
    return hooked_attention(query * scale, key, value, mask, bias, hooks)


def _split_mask(attn_mask: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
    """Split PyTorch's boolean or additive mask into a boolean mask and a bias, each with four axes or None."""
    if attn_mask is None:
        return None, None
    while attn_mask.ndim < 4:
        attn_mask = attn_mask[None]
    if not attn_mask.is_floating_point():
        return attn_mask, None

    mask = attn_mask > _MASK_THRESHOLD
    bias = attn_mask.masked_fill(attn_mask <= _MASK_THRESHOLD, 0)
    if not bias.any():
        return mask, None
    return mask, bias


def _multi_head_attention(hooks: Hooks, *args: Any, **kwargs: Any) -> tuple[Float[Tensor, "time batch width"], None]:
    """Stand in for `F.multi_head_attention_forward`, the function behind `nn.MultiheadAttention`."""
    bound = _MULTI_HEAD_SIGNATURE.bind(*args, **kwargs)
    bound.apply_defaults()
    arguments = bound.arguments
    if arguments["bias_k"] is not None or arguments["add_zero_attn"]:
        raise SeqlensError(
            "wrap: add_bias_kv and add_zero_attn make keys that stand for no token. They are not supported."
        )
    query, key, value = _project_inputs(arguments)

    # The module has turned both masks into numbers to add.
    mask = arguments["attn_mask"]
    if mask is None:
        mask = query.new_zeros(())
    if mask.ndim == 3:  # [batch × head, query, key]
        mask = mask.unflatten(0, (-1, arguments["num_heads"]))
    else:
        mask = mask + query.new_zeros(1, key.shape[2])
    if arguments["key_padding_mask"] is not None:
        mask = mask + arguments["key_padding_mask"][:, None, None]

    heads = _scaled_dot_product_attention(hooks, query, key, value, mask)
    joined_heads = heads.permute(2, 0, 1, 3).flatten(2)
    return F.linear(joined_heads, arguments["out_proj_weight"], arguments["out_proj_bias"]), None


def _project_inputs(arguments: Mapping[str, Any]) -> list[Float[Tensor, "batch head _time head_width"]]:
    """Make the queries, keys and values of `nn.MultiheadAttention` from its inputs, which are [time, batch, width]."""
    if arguments["use_separate_proj_weight"]:
        weights = [arguments["q_proj_weight"], arguments["k_proj_weight"], arguments["v_proj_weight"]]
    else:
        weights = arguments["in_proj_weight"].chunk(3)
    biases = [None, None, None]
    if arguments["in_proj_bias"] is not None:
        biases = arguments["in_proj_bias"].chunk(3)

    projections = []
    for name, weight, bias in zip(("query", "key", "value"), weights, biases, strict=True):
        projected = F.linear(arguments[name], weight, bias)
        by_head = projected.unflatten(2, (arguments["num_heads"], -1))
        projections.append(by_head.permute(1, 2, 0, 3))
    return projections


def _check_shapes(hooks: Hooks, query: Tensor, key: Tensor) -> None:
    assert hooks.tokens_seen is not None
    batch_size, source_length = hooks.tokens_seen.source.shape
    steps = hooks.tokens_seen.decoder_inputs.shape[1]
    expected = {  # rows, queries and keys
        "encoder": (batch_size, source_length, source_length),
        "decoder": (batch_size, steps, steps),
        "cross": (batch_size, steps, source_length),
    }
    if query.ndim != 4 or (len(query), query.shape[2], key.shape[2]) != expected[hooks.site]:
        raise SeqlensError(
            f"wrap: {hooks.site}[{hooks.layer}] has queries {list(query.shape)} and keys {list(key.shape)}, but the "
            f"batch has {batch_size} rows, {source_length} source tokens and {steps} decoder steps. Check that each "
            "module is listed at its own site, and that it has one query and one key for each token."
        )


_REPLACEMENTS: dict[object, Callable[..., Any]] = {
    F.scaled_dot_product_attention: _scaled_dot_product_attention,
    F.multi_head_attention_forward: _multi_head_attention,
}
