"""Anyone's PyTorch encoder-decoder, as a predictor."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, final

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.errors import SeqlensError, Unreadable
from seqlens.core.examples import Example
from seqlens.core.hooks import Hooks, LayerId, TokensSeen
from seqlens.core.predictor import SearchOptions, Units
from seqlens.core.trace import Token
from seqlens.core.words import words_of_pieces
from seqlens.inference.traceable import TokenBatch
from seqlens.pretrained.attention import hooked_attention
from seqlens.pretrained.base import ExternalPredictor, Generated, Target, check_length

_MASKED = -1e4  # an added mask hides a key with anything below this
_MULTI_HEAD = inspect.signature(F.multi_head_attention_forward)
_LENGTH_RATIO, _SPARE_TOKENS = 2, 10


class _Interceptor(TorchFunctionMode):
    def __init__(self, hooks: Hooks) -> None:
        super().__init__()
        self.hooks, self.calls = hooks, list[LayerId]()
        self.place: LayerId | None = None

    def enter(self, place: LayerId | None, *_: object) -> None:
        self.place = place

    def __torch_function__(
        self, function: Callable[..., Any], types: object, arguments: Sequence[Any] = (), named: Any = None
    ) -> Any:
        if self.place is None or function not in _STAND_INS:
            return function(*arguments, **named or {})
        self.calls.append(self.place)
        hooks = replace(self.hooks, site=self.place[0], layer=self.place[1])
        return _STAND_INS[function](hooks, *arguments, **named or {})


@contextmanager
def intercepting(modules: Mapping[LayerId, nn.Module], hooks: Hooks, tokens_seen: TokensSeen) -> Iterator[None]:
    """For one forward pass, in which each of the modules attends once."""
    interceptor = _Interceptor(replace(hooks, tokens_seen=tokens_seen))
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
    if query.ndim == 3:  # one head
        attn_mask = attn_mask[:, None] if attn_mask is not None and attn_mask.ndim == 3 else attn_mask
        one_head = query[:, None], key[:, None], value[:, None]
        return _scaled_dot_product(hooks, *one_head, attn_mask, 0.0, is_causal, scale)[:, 0]
    _check_shapes(hooks, query, key)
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
    return hooked_attention(query * (query.shape[3] ** -0.5 if scale is None else scale), key, value, mask, bias, hooks)


def _multi_head(hooks: Hooks, *arguments: Any, **named: Any) -> tuple[Tensor, None]:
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
    attended = _scaled_dot_product(hooks, query, key, value, mask).permute(2, 0, 1, 3).flatten(2)
    return F.linear(attended, given["out_proj_weight"], given["out_proj_bias"]), None


def _check_shapes(hooks: Hooks, query: Tensor, key: Tensor) -> None:
    assert hooks.tokens_seen is not None
    (batch, source), steps = hooks.tokens_seen.source.shape, hooks.tokens_seen.decoder_inputs.shape[1]
    expected = batch, source if hooks.site == "encoder" else steps, steps if hooks.site == "decoder" else source
    if query.ndim != 4 or (len(query), query.shape[2], key.shape[2]) != expected:
        raise SeqlensError(
            f"wrap: {hooks.site}[{hooks.layer}] has queries {list(query.shape)} and keys {list(key.shape)}, but the "
            f"batch has {batch} rows, {source} source tokens and {steps} decoder steps. Check that each module is "
            "listed at its own site, and that it has one query and one key for each token."
        )


_STAND_INS: dict[object, Callable[..., Any]] = {
    F.scaled_dot_product_attention: _scaled_dot_product,
    F.multi_head_attention_forward: _multi_head,
}


@dataclass(frozen=True)
class Vocabulary:
    """How a module's text becomes ids. `tokens[i]` is the token with the id i."""

    tokens: Sequence[str]
    padding: str = "<pad>"
    start: str = "<s>"
    end: str = "</s>"
    unknown: str | None = None  # without one, an example with an unknown token is left out
    split: Callable[[str], Sequence[str]] = str.split
    join: Callable[[Sequence[str]], str] = " ".join


class _Side:
    def __init__(self, vocabulary: Vocabulary, *needed: str) -> None:
        self.vocabulary = vocabulary
        self.ids = {token: index for index, token in enumerate(vocabulary.tokens)}
        for name in (*needed, *["unknown"] * (vocabulary.unknown is not None)):
            if (token := getattr(vocabulary, name)) not in self.ids:
                raise SeqlensError(f"wrap: the vocabulary has no {name} token {token!r}. Name yours with `{name}=`.")
        self.units: Units = "characters" if list(vocabulary.split("ab")) == ["a", "b"] else "words"

    def marker(self, token: str) -> Token:
        return Token(self.ids[token], token, special=True)

    def encode(self, text: str, side: str) -> list[Token]:
        pieces, unknown = list(self.vocabulary.split(text)), self.vocabulary.unknown
        check_length(len(pieces), MAX_TOKENS, side)
        if unknown is None and (lacking := [piece for piece in pieces if piece not in self.ids]):
            raise Unreadable(f"its {side} has the token {lacking[0]!r}, which is not in the vocabulary")
        ids = [self.ids.get(piece, self.ids.get(unknown or "", 0)) for piece in pieces]
        return [*map(Token, ids, pieces, words_of_pieces(text, pieces)), self.marker(self.vocabulary.end)]


@final
class Wrapped(ExternalPredictor):
    """`module(source, decoder_inputs)` gives logits. Both sides end with the end token."""

    def __init__(
        self, module: nn.Module, attention: Mapping[LayerId, nn.Module], source: Vocabulary, target: Vocabulary
    ) -> None:
        self._module, self._attention = module, attention
        self._source, self._target = _Side(source, "padding", "end"), _Side(target, "start", "end")
        self.source_units, self.target_units = self._source.units, self._target.units
        self.padding = self._source.ids[source.padding]

    def source_tokens(self, source: str) -> list[Token]:
        return self._source.encode(source, "source")

    def target_tokens(self, example: Example) -> Target:
        start = self._target.marker(self._target.vocabulary.start)
        return Target(start, self._target.encode(example.target or "", "target"))

    def run(self, pairs: TokenBatch, hooks: Hooks, wanted: Tensor | None) -> Tensor | None:
        logits = self._logits(pairs, pairs.decoder_inputs.ids, hooks)
        return None if wanted is None else logits[wanted]

    def generate(
        self, pairs: TokenBatch, limits: Tensor | None, options: SearchOptions, hooks: Hooks
    ) -> list[list[Generated]]:
        """The module has no step of its own, so each token takes a whole pass."""
        if options.beam != 1:
            raise SeqlensError("A wrapped module decodes greedily. Leave the beam out.")
        limits = _LENGTH_RATIO * pairs.source.mask.sum(1) + _SPARE_TOKENS if limits is None else limits
        read, end = pairs.decoder_inputs.ids[:, :1], self._target.ids[self._target.vocabulary.end]
        while not ((read[:, 1:] == end).any(1) | (read.shape[1] > limits + 1)).all():
            read = torch.cat([read, self._logits(pairs, read, hooks)[:, -1].argmax(-1, keepdim=True).cpu()], dim=1)
        rows = zip(read[:, 1:].tolist(), limits.tolist(), strict=True)
        return [[self._generated(ids[: [*ids, end].index(end)], limit)] for ids, limit in rows]

    def _generated(self, ids: list[int], limit: int) -> Generated:
        vocabulary = self._target.vocabulary
        tokens = [Token(token, vocabulary.tokens[token]) for token in ids[:limit]]
        target = Target(self._target.marker(vocabulary.start), [*tokens, self._target.marker(vocabulary.end)])
        return Generated(target, vocabulary.join([token.label for token in tokens]), len(ids) > limit)

    def _logits(self, pairs: TokenBatch, inputs: Tensor, hooks: Hooks) -> Tensor:
        device = next(self._module.parameters(), inputs).device
        with (
            _evaluating(self._module),
            intercepting(self._attention, hooks, pairs.tokens_seen._replace(decoder_inputs=inputs)),
        ):
            logits = self._module(pairs.source.ids.to(device), inputs.to(device))
        expected = [*inputs.shape, len(self._target.vocabulary.tokens)]
        if not isinstance(logits, Tensor) or list(logits.shape) != expected:
            found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise SeqlensError(
                f"wrap: the module must return logits as [batch, step, token], here {expected}, not {found}."
            )
        return logits


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """The module may be in the middle of its training, and is left as it was found."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode
