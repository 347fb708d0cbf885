"""A probe inside anyone's module, by catching its calls of PyTorch's attention functions."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seqlens.core.errors import SeqlensError
from seqlens.core.probe import Place, Probe, Reading
from seqlens.pretrained.attention import probed_attention

_MASKED = -1e4  # an added mask hides a key with anything below this
_MULTI_HEAD = inspect.signature(F.multi_head_attention_forward)


class _Interceptor(TorchFunctionMode):
    def __init__(self, probe: Probe) -> None:
        super().__init__()
        self.probe, self.calls = probe, list[Place]()
        self.place: Place | None = None

    def enter(self, place: Place | None, *_: object) -> None:
        self.place = place

    def __torch_function__(
        self, function: Callable[..., Any], types: object, arguments: Sequence[Any] = (), named: Any = None
    ) -> Any:
        if self.place is None or function not in _STAND_INS:
            return function(*arguments, **named or {})
        self.calls.append(self.place)
        probe = replace(self.probe, site=self.place[0], layer=self.place[1])
        return _STAND_INS[function](probe, *arguments, **named or {})


@contextmanager
def intercepting(modules: Mapping[Place, nn.Module], probe: Probe, reading: Reading) -> Iterator[None]:
    """For one forward pass, in which each of the modules attends once."""
    interceptor = _Interceptor(replace(probe, reading=reading))
    with ExitStack() as undo:
        for place, module in modules.items():
            undo.enter_context(module.register_forward_pre_hook(partial(interceptor.enter, place)))
            undo.enter_context(module.register_forward_hook(partial(interceptor.enter, None)))
        with interceptor:
            yield
    for site, layer in modules:
        if (calls := interceptor.calls.count((site, layer))) != 1:
            raise SeqlensError(
                f"wrap: {site}[{layer}] attended {calls} times in a forward pass, not once. It must be an "
                "nn.MultiheadAttention, or call torch.nn.functional.scaled_dot_product_attention on whole sequences."
            )


def _scaled_dot_product(
    probe: Probe,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if query.ndim == 3:  # one head
        attn_mask = attn_mask[:, None] if attn_mask is not None and attn_mask.ndim == 3 else attn_mask
        one_head = query[:, None], key[:, None], value[:, None]
        return _scaled_dot_product(probe, *one_head, attn_mask, 0.0, is_causal, scale)[:, 0]
    _check_shapes(probe, query, key)
    key, value = (side.repeat_interleave(query.shape[1] // side.shape[1], dim=1) for side in (key, value))
    mask = bias = None
    if attn_mask is not None:
        mask = attn_mask[(None,) * (4 - attn_mask.ndim)]
        if mask.is_floating_point():
            mask, bias = mask > _MASKED, mask.masked_fill(mask <= _MASKED, 0)
            bias = bias if bias.any() else None
    if is_causal:
        earlier = torch.ones(1, 1, query.shape[2], key.shape[2], dtype=torch.bool, device=query.device).tril()
        mask = earlier if mask is None else mask & earlier
    return probed_attention(query * (query.shape[3] ** -0.5 if scale is None else scale), key, value, mask, bias, probe)


def _multi_head(probe: Probe, *arguments: Any, **named: Any) -> tuple[Tensor, None]:
    """The function behind nn.MultiheadAttention, whose tensors are [time, batch, width]."""
    bound = _MULTI_HEAD.bind(*arguments, **named)
    bound.apply_defaults()
    given, heads = bound.arguments, bound.arguments["num_heads"]
    if given["bias_k"] is not None or given["add_zero_attn"]:
        raise SeqlensError(
            "wrap: add_bias_kv and add_zero_attn make keys that stand for no token. They are not supported."
        )
    separate = [given[f"{side}_proj_weight"] for side in "qkv"]
    weights = separate if given["use_separate_proj_weight"] else given["in_proj_weight"].chunk(3)
    biases = [None] * 3 if given["in_proj_bias"] is None else given["in_proj_bias"].chunk(3)
    query, key, value = (
        F.linear(given[side], weight, bias).unflatten(2, (heads, -1)).permute(1, 2, 0, 3)
        for side, weight, bias in zip(("query", "key", "value"), weights, biases, strict=True)
    )
    # The module has turned both masks into numbers to add.
    mask = query.new_zeros(()) if given["attn_mask"] is None else given["attn_mask"]
    mask = mask.unflatten(0, (-1, heads)) if mask.ndim == 3 else mask + query.new_zeros(1, key.shape[2])
    if given["key_padding_mask"] is not None:
        mask = mask + given["key_padding_mask"][:, None, None]
    attended = _scaled_dot_product(probe, query, key, value, mask).permute(2, 0, 1, 3).flatten(2)
    return F.linear(attended, given["out_proj_weight"], given["out_proj_bias"]), None


def _check_shapes(probe: Probe, query: Tensor, key: Tensor) -> None:
    assert probe.reading is not None
    (batch, source), steps = probe.reading.source.shape, probe.reading.decoder_inputs.shape[1]
    expected = batch, source if probe.site == "encoder" else steps, steps if probe.site == "decoder" else source
    if query.ndim != 4 or (len(query), query.shape[2], key.shape[2]) != expected:
        raise SeqlensError(
            f"wrap: {probe.site}[{probe.layer}] has queries {list(query.shape)} and keys {list(key.shape)}, but the "
            f"batch has {batch} rows, {source} source tokens and {steps} decoder steps. Check that each module is "
            "listed at its own site, and that it has one query and one key for each token."
        )


_STAND_INS: dict[object, Callable[..., Any]] = {
    F.scaled_dot_product_attention: _scaled_dot_product,
    F.multi_head_attention_forward: _multi_head,
}
