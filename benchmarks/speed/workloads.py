"""The models and settings that every system must use in the speed rows."""

from dataclasses import dataclass, replace
from typing import Literal

DECODING_BATCH = 128
# Longer than any reference in either data set, so that no sound output is cut.
MAX_OUTPUT_TOKENS = 80


@dataclass(frozen=True, kw_only=True)
class Workload:
    """A model and a short training run that every system reproduces as nearly as it can.

    The model is that of a preset, whose sizes are repeated here for the peers. Each system computes in its fastest
    number type. Training uses plain Adam on the mean loss per token, without label smoothing, weight decay or gradient
    clipping. The learning rate at step n, counted from 1, is `learning_rate * min(1, n / warmup_steps)`.
    """

    name: str
    preset: str
    corpus: str
    layers: int  # in the encoder, and as many in the decoder
    embedding: int
    hidden: int
    feed_forward: int = 0
    heads: int = 1
    batch_size: int
    batch_unit: Literal["pairs", "tokens"]  # tokens: pairs times the longest source or target, padding included
    learning_rate: float
    warmup_steps: int
    steps: int
    untimed_steps: int  # the first steps fill allocators and caches
    loss_every: int  # the loss is reported as the mean over each run of this many steps
    dropout: float = 0.1
    beta1: float = 0.9
    beta2: float = 0.999
    seed: int = 1


# Stacked LSTMs that read one way, the "general" score and input feeding, which is also Eole's usual recurrent model.
# The trained model is also the one that the decoding rows use.
LSTM = Workload(
    name="lstm",
    preset="luong",
    corpus="cmudict",
    layers=2,
    embedding=128,
    hidden=128,
    batch_size=128,
    batch_unit="pairs",
    learning_rate=0.005,
    warmup_steps=20,
    steps=400,
    untimed_steps=20,
    loss_every=50,
)

# Pre-norm, ReLU, sinusoidal positions; one Xavier-uniform matrix for both embeddings and the output layer; dropout
# on the embeddings, the feed-forward activations and each sublayer's output.
TRANSFORMER = Workload(
    name="transformer",
    preset="transformer",
    corpus="multi30k-8k",
    layers=3,
    embedding=256,
    hidden=256,
    feed_forward=1024,
    heads=4,
    batch_size=2000,
    batch_unit="tokens",
    learning_rate=0.001,
    warmup_steps=20,
    steps=60,
    untimed_steps=5,
    loss_every=10,
)

# What `auto` builds for CMUdict in two minutes, trained as `auto` trains it. Only seqlens's own versions run this.
DEFAULT = replace(LSTM, name="default", preset="auto", embedding=64, steps=300)
