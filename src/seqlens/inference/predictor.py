"""A network or an ensemble with its tokenizers, as a predictor of text."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.core.batch import Batch, pad
from seqlens.core.constants import END, PAD, SPECIAL_LABELS, START
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.hooks import Hooks
from seqlens.core.option_names import command
from seqlens.core.torch_state import recurrent_gradients
from seqlens.core.trace import Tokens
from seqlens.core.words import Token, words_of_pieces
from seqlens.data.tokens import Tokenizer, Tokenizers
from seqlens.data.tokens.twins import Reading
from seqlens.inference.constraints import Constraints
from seqlens.inference.generate import LIKELIEST, GeneratingPredictor
from seqlens.inference.hooked import EditedNetwork, HookedNetwork
from seqlens.inference.traceable import TokenBatch, TraceableBase
from seqlens.models.network import Network
from seqlens.nn.bottlenecks import VectorConfig
from seqlens.search.beam import beam_search
from seqlens.search.config import SearchConfig
from seqlens.search.stepping import Stepping

_START = Token(START, SPECIAL_LABELS[START], special=True)
_END = Token(END, SPECIAL_LABELS[END], special=True)


class NeuralPredictor(GeneratingPredictor, TraceableBase):
    """A network, which can be searched, scored and traced. It must be in evaluation mode.

    With others it is an ensemble. Searches and scores then average the probabilities of all, while traces and
    hooks see the first network alone.

    Args:
        network: The encoder-decoder.
        tokenizers: The tokenizers that it was trained with.
        config: The default beam and length penalty, and the limit on the length of outputs.
        others: More networks with the same tokenizers, on the same device.
    """

    def __init__(
        self, network: Network, tokenizers: Tokenizers, config: SearchConfig, others: Sequence[Network] = ()
    ) -> None:
        super().__init__([network, *others], tokenizers, config)
        self.network = network

    @property
    def has_encoder(self) -> bool:
        return self.network.config.encoder.reads_tokens

    @property
    def reads_spellings(self) -> bool:
        return any(network.source_inputs.field == "spellings" for network in self.networks)

    def members(self) -> list[Self]:
        return [self._with_networks([network]) for network in self.networks]

    def edited(self, edits: Sequence[Hooks]) -> Self:
        edited = self._with_networks(list(map(EditedNetwork, self.networks, edits)))
        edited.lexicon = replace(self.lexicon, answers={})  # they would hide what the edit does
        return edited

    def target_log_probs(self, batch: Batch) -> Float[Tensor, "batch target"]:
        log_probs = torch.stack([network.target_log_probs(batch) for network in self.networks])
        return log_probs.logsumexp(dim=0) - math.log(len(self.networks))

    def source_vectors(self, batch: Batch) -> Float[Tensor, "batch width"]:
        """Return each network's code, or its encoder's summary if it has no bottleneck, side by side."""
        memories = [network.encode(batch) for network in self.networks]
        return torch.cat([memory.summary if memory.code is None else memory.code for memory in memories], dim=1)

    def interpolate(self, first: Example, last: Example, count: int) -> list[Prediction]:
        """Return the likeliest output for each code on the line between two inputs (Bowman et al. 2016)."""
        config = self.network.config
        if not config.bottleneck.narrows or config.decoder.has_attention or len(self.networks) > 1:
            return super().interpolate(first, last, count)
        ends = torch.from_numpy(self.embed([first, last]))
        if not ends.numel() or not ends.isfinite().all():
            predict = command("predict", python="Model.predict")
            raise SeqlensError(f"The model cannot read one of the two inputs. {predict} says why.")
        codes = torch.lerp(ends[0], ends[1], torch.linspace(0, 1, count)[:, None])
        # The source is not read, but its length sets the limit on the outputs.
        longer = max(first, last, key=lambda example: len(example.source))
        constraints = Constraints(self.tokenizers, patterns=[()] * count, codes=codes)
        return self.constrained_search([longer] * count, LIKELIEST, constraints)

    def batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        """Yield batches whose `extra` is their list of examples."""
        sources = [self._source_tokens(example) for example in examples]
        targets = [self._target_tokens(example) for example in examples]
        for rows in self.pipeline.batch_rows(examples, sources, targets, self._max_forced_tokens):
            batch_examples = [examples[row] for row in rows]
            source = Tokens.of([sources[row] for row in rows], PAD)
            decoder_inputs = Tokens.of([[_START, *targets[row][:-1]] for row in rows], PAD)
            outputs = Tokens.of([targets[row] for row in rows], PAD)
            if self.tokenizers.copies:
                ids = [self.tokenizers.encode_target(example) for example in batch_examples]
                outputs = replace(outputs, ids=pad(ids))
            yield TokenBatch(rows, source, decoder_inputs, outputs, outputs.mask, batch_examples)

    def run(
        self, batch: TokenBatch, hooks: Hooks, wanted: Bool[Tensor, "batch target"] | None
    ) -> Float[Tensor, "wanted vocabulary"] | None:
        with recurrent_gradients(self.device):
            readout = self.network.read(self._network_batch(batch, batch.outputs.ids), hooks)
        if wanted is None:
            return None
        return self.network.output.log_probs(readout)[wanted]

    def step_log_probs(self, batch: TokenBatch) -> Float[Tensor, "scored vocabulary"]:
        pairs = self._network_batch(batch, batch.outputs.ids)
        members = [network.output.log_probs(network.read(pairs))[batch.scored] for network in self.networks]
        return torch.stack(members).logsumexp(dim=0) - math.log(len(members))

    def token_label(self, token: int, example: Example) -> str:
        if token < len(SPECIAL_LABELS):
            return SPECIAL_LABELS[token]
        (text,) = self.tokenizers.output_tokens([token], example)
        return self.tokenizers.target.segmenter.label(text)

    def ranking_score(self, text: str, log_prob: float, length: int) -> float:
        wordlist = self.lexicon.wordlist
        if wordlist is not None:
            log_prob -= wordlist.weight * wordlist.count_unlisted(text)
        return log_prob / length**self.config.length_penalty

    def greedy(self, batch: TokenBatch, hooks: Hooks, limits: Int[Tensor, " batch"] | None) -> list[str]:
        max_lengths = torch.tensor(self.pipeline.output_limits(batch.source.labels))
        if limits is not None:
            max_lengths = max_lengths.minimum(limits)
        results = beam_search(
            Stepping(HookedNetwork(self.network, hooks), self._network_batch(batch, None)),
            max_lengths.tolist(),
            banned=self.tokenizers.never_output,
        )
        return [
            self.pipeline.output_text(hypotheses[0].tokens, example)
            for hypotheses, example in zip(results, batch.extra, strict=True)
        ]

    def _with_networks(self, networks: list[Network]) -> Self:
        other = copy(self)
        other.networks = networks
        other.network = networks[0]
        return other

    def _prior_codes(self, count: int, seed: int) -> Float[Tensor, "count code"] | None:
        bottleneck = self.network.config.bottleneck
        if not isinstance(bottleneck, VectorConfig):
            return None
        return torch.randn(count, bottleneck.size, generator=torch.Generator().manual_seed(seed))

    def _network_batch(self, batch: TokenBatch, target: Int[Tensor, "batch target"] | None) -> Batch:
        if self.tokenizers.copies:
            # The analyses see a token that can only be copied as unknown, but the network needs its copy id.
            sources = self.pipeline.encode_sources(batch.extra)
        else:
            sources = batch.source.ids.tolist()
        return self.make_batch(batch.extra, sources, target)

    def _source_tokens(self, example: Example) -> list[Token]:
        """Return the tokens of the source's text, followed by any second source, features and the end token."""
        tokens = _text_tokens(self.tokenizers.source, self.tokenizers.read(example.source))
        ids = self.tokenizers.encode_source(example)[len(tokens) :]
        labels = self.tokenizers.source_labels(example)[len(tokens) :]
        for index, label in zip(ids, labels, strict=True):
            tokens.append(Token(index, label, special=index in (START, END)))
        return tokens

    def _target_tokens(self, example: Example) -> list[Token]:
        """Return the tokens of the target, followed by the end token."""
        text = example.target or ""
        pieces = self.tokenizers.target.segmenter.split(text)
        return [*_text_tokens(self.tokenizers.target, Reading(pieces, pieces, text)), _END]


def _text_tokens(tokenizer: Tokenizer, reading: Reading) -> list[Token]:
    labels = map(tokenizer.segmenter.label, reading.typed)
    return list(map(Token, tokenizer.ids(reading.tokens), labels, words_of_pieces(reading.text, reading.typed)))
