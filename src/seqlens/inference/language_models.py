"""Networks that model text itself, and are judged by the probability that they give it."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, final

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.log import ProgressLog
from seqlens.core.predictor import SearchOptions
from seqlens.data.tokens import Tokenizers
from seqlens.inference.constraints import Constraints
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.evaluation import perplexity
from seqlens.models.network import Network
from seqlens.nn.bottlenecks import divergence
from seqlens.search.config import SearchConfig

ACTIVE_VARIANCE = 0.01  # of a unit's mean over the texts (Burda et al. 2016)
_SAMPLED_TOKENS, _SAMPLES = 300_000, (3, 100)  # by default: in all, and the bounds for one text


@final
class LanguageModel(NeuralPredictor):
    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        """Each source is continued."""
        patterns = [self.tokenizers.target.segmenter.split(example.source) for example in examples]
        return self.constrained_search(examples, options, Constraints(self.tokenizers, patterns))

    def likelihood(self, examples: Sequence[Example], samples: int | None = None) -> dict[str, float]:
        return {} if (value := perplexity(self, examples)) is None else {"perplexity": value}


class _Draws(NamedTuple):
    """Codes from the posteriors of one batch's texts."""

    rows: list[int]
    lengths: list[int]
    means: Float[Tensor, "batch code"]
    divergences: Float[Tensor, "batch code"]
    log_probs: Float[Tensor, "batch sample target"]
    log_ratios: Float[Tensor, "batch sample"]  # log p(z) − log q(z | x)


@final
class VariationalModel(NeuralPredictor):
    """A search reconstructs its source from the mean of the posterior."""

    def token_log_probs(self, examples: Sequence[Example]) -> list[list[float] | None]:
        """Given one drawn code. The end token also bears the divergence, so each sum estimates the ELBO."""
        found: list[list[float] | None] = [None] * len(examples)
        for draws in self._draws(examples, 1):
            rows = zip(draws.log_probs[:, 0].tolist(), draws.divergences.sum(dim=1).tolist(), strict=True)
            for row, length, (values, paid) in zip(draws.rows, draws.lengths, rows, strict=True):
                found[row] = [*values[: length - 1], values[length - 1] - paid]
        return found

    def likelihood(self, examples: Sequence[Example], samples: int | None = None) -> dict[str, float]:
        """In nats a text. `perplexity` follows from the ELBO, so it is an upper bound."""
        if samples is None:
            tokens = sum(len(self.tokenizers.encode_target(example)) for example in examples)
            samples = min(max(_SAMPLED_TOKENS // max(tokens, 1), _SAMPLES[0]), _SAMPLES[1])
        batches = [
            (each.log_probs.sum(dim=2), each.log_ratios, each.divergences, each.means, torch.tensor(each.lengths))
            for each in self._draws(examples, samples)
        ]
        if not batches:
            return {}
        given_code, log_ratios, divergences, means, lengths = map(torch.cat, zip(*batches, strict=True))
        reconstruction, kl = -float(given_code.mean()), float(divergences.sum(dim=1).mean())
        return {
            "perplexity": math.exp(min((reconstruction + kl) / float(lengths.float().mean()), 700)),
            "negative_elbo": reconstruction + kl,
            "reconstruction": reconstruction,
            "kl": kl,
            "importance_nll": math.log(samples) - float((given_code + log_ratios).logsumexp(dim=1).mean()),
            "samples": samples,
            "active_units": int((means.var(dim=0, correction=0) > ACTIVE_VARIANCE).sum()),
        }

    def units(self, examples: Sequence[Example]) -> tuple[Float[Tensor, " code"], Float[Tensor, " code"]]:
        """Each unit's mean divergence, and the variance of its mean over the texts."""
        with torch.inference_mode():
            posteriors = [self._posterior(batch) for _, batch, _ in self.forced_batches(examples)]
        means, log_variances = map(torch.cat, zip(*posteriors, strict=True))
        return divergence(means, log_variances).mean(dim=0), means.var(dim=0, correction=0)

    def _posterior(self, batch: Batch) -> tuple[Tensor, Tensor]:
        memory = self.network.encode(batch)
        assert memory.code is not None and memory.log_variance is not None
        return memory.code.cpu(), memory.log_variance.cpu()

    def _draws(self, examples: Sequence[Example], samples: int) -> Iterator[_Draws]:
        ticker = ProgressLog("Drawing codes", len(examples))
        for rows, batch, lengths in self.forced_batches(examples):
            with torch.inference_mode():
                mean, log_variance = self._posterior(batch)
                noise = torch.stack([_noise(examples[row].source, samples, mean.shape[1]) for row in rows])
                codes = mean[:, None] + (log_variance[:, None] / 2).exp() * noise
                # The decoder sees only the code, so the encoder need not read the text again.
                unread = {"source": batch.sources["source"][:, :1]}
                given = (replace(batch, sources=unread | {"code": code.to(self.device)}) for code in codes.unbind(1))
                log_probs = torch.stack([self.network.target_log_probs(each).cpu() for each in given], dim=1)
                log_ratios = (noise.square() + log_variance[:, None] - codes.square()).sum(dim=2) / 2
            yield _Draws(rows, lengths, mean, divergence(mean, log_variance), log_probs, log_ratios)
            ticker.advance(len(rows))


def _noise(text: str, samples: int, size: int) -> Tensor:
    """Seeded by the text, so that its score is the same alone and in any batch."""
    return torch.randn(samples, size, generator=torch.Generator().manual_seed(zlib.crc32(text.encode())))


def predictor_for(
    networks: Sequence[Network], tokenizers: Tokenizers, config: SearchConfig, own_target: bool
) -> NeuralPredictor:
    """`own_target` says that the networks learned from text alone."""

    def kind(network: Network) -> type[NeuralPredictor]:
        if not network.config.encoder.reads_tokens:
            return LanguageModel
        return VariationalModel if own_target and network.config.bottleneck.has_prior else NeuralPredictor

    kinds = set(map(kind, networks))
    if len(networks) > 1 and (len(kinds) > 1 or VariationalModel in kinds):
        raise SeqlensError("A language model forms an ensemble only with others, and a VAE with none.")
    return kinds.pop()(networks, tokenizers, config)
