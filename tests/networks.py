"""A tiny network for every preset and every registered part, so that a new part is tested without a new test."""

import random

import pytest
import torch

from seqlens.core.batch import Batch
from seqlens.core.special import END
from seqlens.data.batching import pad
from seqlens.models.config import DECODERS, ENCODERS
from seqlens.models.network import Network
from seqlens.nn.attention import SCORES, WEIGHTINGS
from seqlens.nn.cells import CELLS
from seqlens.nn.embedding import INPUTS
from seqlens.nn.outputs import OUTPUTS
from seqlens.nn.positions import POSITIONS
from seqlens.presets import list_presets
from seqlens.workflows.config import preset_layer, resolve, settings_layer

VOCABULARY = 7
FIRST_TOKEN = END + 1
NEURAL_PRESETS = [name for name in list_presets() if preset_layer(name).get("method", "neural") == "neural"]


def _variants():
    for preset in NEURAL_PRESETS:
        yield preset, preset, {}
    for preset in ("lstm", "transformer"):
        for key, kinds in [("attention.score", SCORES), ("attention.weighting", WEIGHTINGS), ("output", OUTPUTS)]:
            for kind in kinds:
                yield f"{preset}-{kind}", preset, {key: kind, "attention.heads": 2, "attention.projections": True}
    for kind in CELLS:
        cells = {"encoder.cell": kind, "decoder.cell": kind}
        yield (
            f"{kind}-deep",
            "lstm",
            cells | {"encoder.shortcuts": True, "encoder.layers": 2, "decoder.layers": 2, "decoder.layers_above": 1},
        )
        yield f"{kind}-fed", "lstm", cells | {"decoder.input_feeding": True, "encoder.bidirectional": False}
    for kind in POSITIONS:
        yield f"positions-{kind}", "transformer", {"positions": kind}
    for kind in SCORES:
        yield f"self-{kind}", "transformer", {"encoder.attention.score": kind, "decoder.attention.score": kind}
    for encoder in ENCODERS:
        for decoder in DECODERS:
            tied = "all" if decoder in ("recurrent", "transformer") else "none"  # the others have no map to that width
            yield f"{encoder}-{decoder}", "lstm", {"encoder": encoder, "decoder": decoder, "tie_embeddings": tied}
    for kind in INPUTS:
        yield f"inputs-{kind}", "lstm", {"inputs": kind}
    plain = {"decoder": "plain", "decoder.layers": 2, "tie_embeddings": "none"}
    yield "plain-reading", "lstm", plain | {"decoder.encoding": "input", "encoder.learned_start": True}
    continuing = {"decoder.encoding": "state", "encoder.bidirectional": False, "encoder.layers": 2}
    yield "plain-continuing", "lstm", plain | continuing | {"decoder.attends": True}
    yield "untied-tanh", "lstm", {"tie_embeddings": "none", "decoder.normalize": False, "decoder.output": 10}


every_variant = pytest.mark.parametrize("variant", [pytest.param(rest, id=name) for name, *rest in _variants()])


def tiny_config(preset, settings):
    layers = [preset_layer(preset), {"model": settings_layer(settings)}]
    model = resolve(*layers).model
    small = {"width": 8, "dropout": 0.0}
    for name in ("encoder", "decoder"):
        sizes = dict(getattr(model, name))
        small[name] = {key: min(sizes[key], most) for key, most in (("layers", 2), ("hidden", 12)) if key in sizes}
    return resolve(*layers, {"model": small})


def tiny_network(preset, settings=None):
    torch.manual_seed(0)
    network = Network(tiny_config(preset, settings or {}).model, VOCABULARY, VOCABULARY).eval()
    with torch.no_grad():
        for weight in network.parameters():  # zero biases and unit gains would hide mistakes
            weight += 0.2 * torch.randn_like(weight)
    return network


def random_sequences(lengths, seed):
    chance = random.Random(seed)
    return [[*(chance.randrange(FIRST_TOKEN, VOCABULARY) for _ in range(length)), END] for length in lengths]


SOURCES, TARGETS = random_sequences([5, 1, 3, 7], seed=1), random_sequences([2, 6, 0, 4], seed=2)


def batch_of(sources, targets=None):
    return Batch.of(pad(sources), None if targets is None else pad(targets))
