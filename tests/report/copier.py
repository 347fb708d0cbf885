"""A stand-in model that copies characters, but writes x for q, drops z and cannot stop after a final "!"."""

from dataclasses import dataclass, field, replace

import torch
from analysis.planted import Planted, lexical, make_traces, plant, positional

from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.special import END, SPECIAL_LABELS, START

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
class Copier:
    heads: tuple[Planted, ...] = (positional, lexical)
    bilinear: bool = True
    searched: list[Example] = field(default_factory=list)
    forced: list[Example] = field(default_factory=list)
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

    def trace(self, examples, hook=None):
        self.forced += examples
        samples = [
            plant(self.heads or [positional], _ids([START], example.target, []), _ids([], example.source, [END]))
            for example in examples
        ]
        for trace in make_traces(samples, batch_size=64, bilinear=self.bilinear):
            batch = [examples[index] for index in trace.indices]
            yield replace(
                trace,
                source=replace(trace.source, labels=[[*example.source, SPECIAL_LABELS[END]] for example in batch]),
                outputs=replace(trace.outputs, labels=[[*example.target, SPECIAL_LABELS[END]] for example in batch]),
                attention=trace.attention if self.heads else [],
            )


def _ids(before, text, after):
    return torch.tensor([*before, *(4 + ord(character) for character in text), *after])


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
