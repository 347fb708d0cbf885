"""A stand-in model that copies characters, but writes x for q, drops z and cannot stop after a final "!"."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from analysis.planted import Planted, lexical, plant, positional
from torch.nn.functional import one_hot

from seqlens.core.constants import END, SPECIAL_LABELS, START
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.hooks import Hooks, Operands
from seqlens.core.trace import Tokens
from seqlens.core.words import Token, words_of_pieces
from seqlens.data.batching import bucket_by_length
from seqlens.inference.traceable import TokenBatch, TraceableBase
from seqlens.workflows.explain.explanation import build_explanation
from seqlens.workflows.model import Model
from seqlens.workflows.model_info import ModelInfo

_VOCABULARY = 132
_START, _END = (Token(token, SPECIAL_LABELS[token], special=True) for token in (START, END))
LONGEST_SOURCE = 600
HOSTILE = [
    "</script><script>window.hacked=1</script>",
    '<img src=x onerror="window.hacked=1">',
    "<!--<script>",
    "$a_b^\\frac{$ & {{7*7}}",
    "ʃɑ̃ 한 中文 مرحبا",
    "a\tb\x00\x1b\u2028\u202e\udc80",
]


@dataclass
class Copier(TraceableBase):
    heads: tuple[Planted, ...] = (positional, lexical)
    bilinear: bool = True
    searched: list[Example] = field(default_factory=list)
    traced: list[Example] = field(default_factory=list)
    source_units = target_units = "characters"

    def search(self, examples, options):
        self.searched += examples
        return [self._predict(example.source) for example in examples]

    def _predict(self, source):
        if len(source) > LONGEST_SOURCE:
            return Prediction([], problem="The source is too long.")
        text = source.replace("q", "x").replace("z", "")
        runs_away = source.endswith("!")
        text += "!" * 50 * runs_away
        return Prediction([Candidate(text, -1.0, -1.0, list(text), [0.9] * len(text), None, runs_away)], list(source))

    def batches(self, examples):
        self.traced += examples
        sources = [[*_tokens(example.source), _END] for example in examples]
        targets = [[*_tokens(example.target or ""), _END] for example in examples]
        for rows in bucket_by_length(sources, targets, 600):
            inputs, outputs = (
                Tokens.of([[_START, *targets[row][:-1]] for row in rows]),
                Tokens.of([targets[row] for row in rows]),
            )
            yield TokenBatch(rows, Tokens.of([sources[row] for row in rows]), inputs, outputs, outputs.mask)

    def run(self, pairs, hooks, wanted):
        """Its probabilities, unlike its outputs, come from what the first head reads."""
        samples = [
            plant(self.heads or [positional], *ids)
            for ids in zip(pairs.decoder_inputs.ids, pairs.source.ids, strict=True)
        ]
        queries, keys = torch.stack([each.queries for each in samples]), torch.stack([each.keys for each in samples])
        values = one_hot(pairs.source.ids, _VOCABULARY).float()[:, None].expand(-1, keys.shape[1], -1, -1)
        mask, hooks = pairs.source.mask[:, None, None], hooks.at("cross") if self.heads else Hooks()
        operands = Operands(queries, keys, values, mask, rescore=None if self.bilinear else _squashed)
        scores = hooks("scores", (operands.rescore or _product)(queries, keys), 0, operands)
        heads = hooks("heads", hooks("weights", scores.masked_fill(~mask, -torch.inf).softmax(-1)) @ values)
        return None if wanted is None else 8 * heads[:, 0][wanted]

    def token_label(self, token, example):
        return str(token)

    def ranking_score(self, text, log_prob, length):
        return log_prob

    def greedy(self, pairs, hooks, limits):
        whole = TokenBatch(pairs.indices, pairs.source, pairs.source, pairs.source, pairs.source.mask)
        choices = self.score_batch(whole, hooks).choices.tolist()
        return ["".join(chr(token - 4) for token in row if token > END) for row in choices]


def explain_copier(copier, examples, history=(), facts=None, title="copier", **options):
    model = Model(copier, ModelInfo(Path(title), "a stand-in", facts or {}, history=list(history)))
    return build_explanation(model, examples, **options)


def _product(queries, keys):
    return queries @ keys.mT


def _squashed(queries, keys):
    return 3 * _product(queries, keys).tanh()


def _tokens(text):
    ids = [4 + ord(character) % (_VOCABULARY - 4) for character in text]
    return list(map(Token, ids, text, words_of_pieces(text, text)))


def words(count):
    """Distinct words to be copied."""
    torch.manual_seed(0)
    texts = ("".join(chr(97 + letter) for letter in torch.randperm(26)[: 5 + index % 6]) for index in range(count))
    return [Example(text, text) for text in texts]


HISTORY = [
    {
        "step": 100 * row,
        "epoch": row / 2,
        "seconds": 3.0 * row,
        "train_loss": 2 / row,
        "valid_loss": 0.2 + 2 / row,
        "metric": "accuracy",
        "valid_score": 70 - 2.0 * (row - 5) ** 2,
        "learning_rate": 1e-3,
        "tokens_per_second": 1e4,
        "best": row <= 5,
    }
    for row in range(1, 7)
]
