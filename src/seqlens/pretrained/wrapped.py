"""The predictor behind `seqlens.wrap`, which runs anyone's PyTorch encoder-decoder, and its vocabulary."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import final

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.errors import SeqlensError, Unreadable
from seqlens.core.examples import Example
from seqlens.core.hooks import Hooks, LayerId
from seqlens.core.predictor import SearchOptions, Units
from seqlens.core.words import Token, words_of_pieces
from seqlens.inference.traceable import TokenBatch
from seqlens.pretrained.base import ExternalPredictor, Generated, Target, check_length
from seqlens.pretrained.intercept import intercepting

# An output has at most _LENGTH_RATIO × the source's tokens + _SPARE_TOKENS.
_LENGTH_RATIO = 2
_SPARE_TOKENS = 10

# A forward pass puts hooks on the module and switches it to eval mode, so threads take turns. There is one lock for
# all wrapped modules, since a module may be wrapped twice or share its layers with another.
_forward_lock = threading.RLock()


@dataclass(frozen=True)
class Vocabulary:
    """The tokens of a module that is given to `seqlens.wrap`, and how text is cut into them.

    Attributes:
        tokens: All tokens in the order of their ids, so that `tokens[i]` has the id `i`. The module's logits have one
            entry for each token of the target vocabulary.
        padding: The token that fills short sequences on the right. Only the source vocabulary needs it, and its id
            pads the decoder's inputs too.
        start: The token that the decoder reads first. Only the target vocabulary needs it.
        end: The token that is put after every source and every target. Decoding stops when the module writes it.
        unknown: The token that stands in for any token outside `tokens`. Without one, an example that has such a
            token is left out.
        split: A function that cuts a text into tokens. The default cuts at whitespace, and `list` gives characters.
        join: A function that makes a text of tokens. The default puts spaces between them, and `"".join` does not.
    """

    tokens: Sequence[str]
    padding: str = "<pad>"
    start: str = "<s>"
    end: str = "</s>"
    unknown: str | None = None
    split: Callable[[str], Sequence[str]] = str.split
    join: Callable[[Sequence[str]], str] = " ".join


class _Tokenizer:
    """Turns the text of one side into tokens. `required` names the fields of the vocabulary that this side uses."""

    def __init__(self, vocabulary: Vocabulary, side: str, required: Sequence[str]) -> None:
        self.vocabulary = vocabulary
        self.ids = {token: index for index, token in enumerate(vocabulary.tokens)}
        self._side = side

        if vocabulary.unknown is not None:
            required = [*required, "unknown"]
        for name in required:
            token = getattr(vocabulary, name)
            if token not in self.ids:
                raise SeqlensError(f"wrap: the vocabulary has no {name} token {token!r}. Name yours with `{name}=`.")

        self.units: Units = "words"
        if list(vocabulary.split("ab")) == ["a", "b"]:
            self.units = "characters"

    def special_token(self, token: str) -> Token:
        return Token(self.ids[token], token, special=True)

    def encode(self, text: str) -> list[Token]:
        """Return the tokens of a text, followed by the end token."""
        pieces = list(self.vocabulary.split(text))
        check_length(len(pieces), MAX_TOKENS, self._side)
        ids = [self._id_of(piece) for piece in pieces]
        tokens = map(Token, ids, pieces, words_of_pieces(text, pieces))
        return [*tokens, self.special_token(self.vocabulary.end)]

    def _id_of(self, piece: str) -> int:
        if piece in self.ids:
            return self.ids[piece]
        if self.vocabulary.unknown is None:
            raise Unreadable(f"its {self._side} has the token {piece!r}, which is not in the vocabulary")
        return self.ids[self.vocabulary.unknown]


@final
class Wrapped(ExternalPredictor):
    """A user's own encoder-decoder as a predictor.

    Args:
        module: The model. `module(source_ids, decoder_input_ids)` must return logits as [batch, step, token].
        attention: The module's attention modules, by site and layer.
        source: The vocabulary of the sources.
        target: The vocabulary of the targets.
    """

    knows_max_length = False

    def __init__(
        self, module: nn.Module, attention: Mapping[LayerId, nn.Module], source: Vocabulary, target: Vocabulary
    ) -> None:
        self._module = module
        self._attention = attention
        self._source = _Tokenizer(source, "source", required=("padding", "end"))
        self._target = _Tokenizer(target, "target", required=("start", "end"))
        self._start = self._target.special_token(target.start)
        self._end = self._target.special_token(target.end)
        self.source_units = self._source.units
        self.target_units = self._target.units
        self.padding_id = self._source.ids[source.padding]

    def source_tokens(self, source: str) -> list[Token]:
        return self._source.encode(source)

    def target_tokens(self, example: Example) -> Target:
        return Target(self._start, self._target.encode(example.target or ""))

    def token_label(self, token: int, example: Example) -> str:
        return self._target.vocabulary.tokens[token]

    def run(
        self, batch: TokenBatch, hooks: Hooks, wanted: Bool[Tensor, "batch target"] | None
    ) -> Float[Tensor, "wanted vocabulary"] | None:
        logits = self._logits(batch, batch.decoder_inputs.ids, hooks)
        if wanted is None:
            return None
        return logits[wanted]

    def generate(
        self, batch: TokenBatch, limits: Int[Tensor, " batch"] | None, options: SearchOptions, hooks: Hooks
    ) -> list[list[Generated]]:
        """Decode greedily. The module has no way to take a single step, so each token costs a whole forward pass."""
        if options.beam != 1:
            raise SeqlensError("A wrapped module decodes greedily. Leave the beam out.")
        options.refuse_rules("A wrapped module")
        if limits is None:
            limits = _LENGTH_RATIO * batch.source.mask.sum(1) + _SPARE_TOKENS

        decoder_inputs = batch.decoder_inputs.ids[:, :1]
        while True:
            outputs = decoder_inputs[:, 1:]
            has_ended = (outputs == self._end.id).any(1)
            is_over_limit = outputs.shape[1] > limits
            if (has_ended | is_over_limit).all():
                break
            logits = self._logits(batch, decoder_inputs, hooks)
            next_ids = logits[:, -1].argmax(-1, keepdim=True).cpu()
            decoder_inputs = torch.cat([decoder_inputs, next_ids], dim=1)
        return [[self._to_generated(ids, limit)] for ids, limit in zip(outputs.tolist(), limits.tolist(), strict=True)]

    def _to_generated(self, ids: list[int], limit: int) -> Generated:
        """Cut the ids that the module wrote at the end token or at the limit, and make a text of them."""
        if self._end.id in ids:
            ids = ids[: ids.index(self._end.id)]
        vocabulary = self._target.vocabulary
        tokens = [Token(token_id, vocabulary.tokens[token_id]) for token_id in ids[:limit]]
        text = vocabulary.join([token.label for token in tokens])
        reason = f"A wrapped module may write {_LENGTH_RATIO} times the source's tokens plus {_SPARE_TOKENS}."
        return Generated(Target(self._start, [*tokens, self._end]), text, len(ids) > limit, reason)

    def _logits(
        self, batch: TokenBatch, decoder_inputs: Int[Tensor, "batch step"], hooks: Hooks
    ) -> Float[Tensor, "batch step vocabulary"]:
        """Make one forward pass, and check what the module returns."""
        device = _device_of(self._module)
        tokens_seen = batch.tokens_seen._replace(decoder_inputs=decoder_inputs)
        hooks = self.edits.then(hooks)
        with _forward_lock, _eval_mode(self._module), intercepting(self._attention, hooks, tokens_seen):
            logits = self._module(batch.source.ids.to(device), decoder_inputs.to(device))

        expected = [*decoder_inputs.shape, len(self._target.vocabulary.tokens)]
        returned = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        if returned != expected:
            raise SeqlensError(
                f"wrap: the module must return logits as [batch, step, token], here {expected}, not {returned}."
            )
        return logits


def _device_of(module: nn.Module) -> torch.device:
    for parameter in module.parameters():
        return parameter.device
    return torch.device("cpu")


@contextmanager
def _eval_mode(module: nn.Module) -> Iterator[None]:
    """Put a module in eval mode, and give each submodule its own mode back: it may be in the middle of training."""
    was_training = {submodule: submodule.training for submodule in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for submodule, training in was_training.items():
            submodule.training = training
