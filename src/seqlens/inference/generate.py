"""New texts from a network: samples, steps between two texts, and words for the gaps in one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import torch

from seqlens.core.constants import UNKNOWN
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.log import log
from seqlens.core.predictor import SearchOptions, TextModel
from seqlens.data.tokens.bpe import Subwords
from seqlens.inference.constraints import Constraints, Pattern
from seqlens.inference.predictor import NeuralPredictor
from seqlens.nn.bottlenecks import VectorConfig
from seqlens.search.constraints import Sampling

GAP = "_"
_FILLING_ROUNDS = 3
_GREEDY = SearchOptions(beam=1)
LIKELIEST = SearchOptions(length_penalty=0)  # from a code that says little, greedy outputs often go round in circles


def sample(
    model: NeuralPredictor, count: int, source: Example | None, prefix: str, sampling: Sampling, seed: int
) -> list[Prediction]:
    """Without a source, a code comes from the prior, if there is one."""
    bottleneck, codes = model.network.config.bottleneck, None
    if source is None and not isinstance(model, TextModel):
        raise SeqlensError("This model writes only in answer to an input. Give one with --text.")
    if source is not None and not model.network.config.encoder.reads_tokens:
        raise SeqlensError("A language model reads no input. Give the text that it should continue as --prefix.")
    if source is None and isinstance(bottleneck, VectorConfig):
        codes = torch.randn(count, bottleneck.size, generator=torch.Generator().manual_seed(seed))
    patterns = [_opening(model, prefix)] * count
    constraints = Constraints(model.tokenizers, patterns, codes=codes, sampling=sampling, seed=seed)
    return model.constrained_search([source or Example("")] * count, _GREEDY, constraints)


def interpolate(model: NeuralPredictor, first: Example, last: Example, count: int) -> list[Prediction]:
    """The likeliest outputs for evenly spaced codes on the line between the two, ends included (Bowman et al. 2016)."""
    config = model.network.config
    if not config.bottleneck.narrows or config.decoder.has_attention or len(model.networks) > 1:
        raise SeqlensError(
            "Only one model whose decoder sees nothing but a bottleneck, such as a VAE, can interpolate."
        )
    start, end = torch.from_numpy(model.embed([first, last]))
    if not (start.isfinite().all() and end.isfinite().all() and len(start)):
        raise SeqlensError("The model cannot read one of the two inputs. `seqlens predict` says why.")
    codes = torch.lerp(start, end, torch.linspace(0, 1, count)[:, None])
    longer = max(first, last, key=lambda example: len(example.source))  # which sets the limit on the outputs
    return model.constrained_search(
        [longer] * count, LIKELIEST, Constraints(model.tokenizers, [()] * count, codes=codes)
    )


def fill(model: NeuralPredictor, texts: Sequence[str], beam: int) -> list[Prediction]:
    """A token for each gap, by a beam search that must pass through the given ones.

    An encoder first reads the gaps as unknown, then its own guesses: iterated conditional modes (Bowman et al. 2016).
    """
    patterns = [_pattern(model, text) for text in texts]
    if whole := sum(None not in pattern for pattern in patterns):
        log.warning("Texts without a gap, which is an underscore between spaces: %d.", whole)
    constraints = Constraints(model.tokenizers, patterns, closed=True)
    found = model.constrained_search(
        list(map(Example, texts)), SearchOptions(beam), replace(constraints, reads_pattern=True)
    )
    for _ in range(_FILLING_ROUNDS - 1 if model.network.config.encoder.reads_tokens else 0):
        guesses = [Example(each.text or text) for text, each in zip(texts, found, strict=True)]
        found = model.constrained_search(guesses, SearchOptions(beam), constraints)
    return found


def _opening(model: NeuralPredictor, prefix: str) -> Pattern:
    """Punctuation may carry the space after it, and a comma may never have been seen without."""
    target = model.tokenizers.target
    tokens = target.segmenter.split(prefix)
    if tokens and target.ids(tokens[-1:]) == [UNKNOWN] != target.ids([tokens[-1] + " "]):
        tokens[-1] += " "
    return tokens


def _pattern(model: NeuralPredictor, text: str) -> Pattern:
    """A gap stands between spaces. Where spaces are tokens too, any underscore is one."""
    segmenter = model.tokenizers.target.segmenter
    if not isinstance(segmenter, Subwords):  # which would join a gap with the space before it
        return [None if token == GAP else token for token in segmenter.split(text)]
    stretches: list[list[str]] = [[]]
    for word in text.split(" "):
        if word == GAP:
            stretches.append([])
        else:
            stretches[-1].append(word)
    return list(chain.from_iterable([None, *segmenter.split(" ".join(words))] for words in stretches))[1:]
