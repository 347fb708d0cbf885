"""Predictors for models of text alone, which are judged by the probability that they give a text."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, final

import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.examples import Example, Prediction
from seqlens.core.hooks import Site
from seqlens.core.log import ProgressLog
from seqlens.core.predictor import Objective, SearchOptions
from seqlens.core.trace import Tokens
from seqlens.inference.constraints import Constraints
from seqlens.inference.continuations import shared_length, whole_text
from seqlens.inference.predictor import NeuralPredictor
from seqlens.inference.searcher import SearchBatch
from seqlens.inference.traceable import TokenBatch
from seqlens.metrics.evaluation import perplexity
from seqlens.nn.bottlenecks import kl_divergence
from seqlens.search.decoding import Hypothesis, Link
from seqlens.search.stepping import Stepping

# A unit of the code is active if its mean varies by more than this over the texts (Burda et al. 2016).
ACTIVE_VARIANCE = 0.01

# By default, each text gets as many samples as this many tokens allow in all, within the bounds below.
_SAMPLED_TOKENS = 300_000
_MIN_SAMPLES = 3
_MAX_SAMPLES = 100

_MAX_EXPONENT = 700  # math.exp overflows soon after


@final
class LanguageModel(NeuralPredictor):
    """A model without an encoder: its input is the start of a text, and its output the whole."""

    objective: Objective = "causal"
    sites: tuple[Site, ...] = ("decoder",)  # any cross-attention has a single key, which is the same for every text

    def batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        """Yield batches without a source. A target that is not the source itself is scored as its continuation."""
        whole = [self._as_whole(example) for example in examples]
        for batch in super().batches(whole):
            prompt_lengths = torch.tensor(
                [self._prompt_length(examples[index], whole[index].source) for index in batch.indices]
            )
            after_prompt = torch.arange(batch.scored.shape[1]) >= prompt_lengths[:, None]
            no_source = Tokens.of([[]] * len(batch.indices))
            yield replace(batch, source=no_source, scored=batch.scored & after_prompt)

    def token_log_probs(self, examples: Sequence[Example]) -> list[list[float] | None]:
        """Score the tokens that `batches` marks as scored, which leaves out those of a prompt."""
        whole = [self._as_whole(example) for example in examples]
        results = super().token_log_probs(whole)
        for row, log_probs in enumerate(results):
            if log_probs is not None:
                results[row] = log_probs[self._prompt_length(examples[row], whole[row].source) :]
        return results

    def answer_batches(self, examples: Sequence[Example]) -> Iterator[TokenBatch]:
        for batch in self.batches(examples):
            yield replace(batch, scored=batch.scored & ~batch.outputs.special)  # the text goes on after an answer

    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        return self.constrained_search(examples, options, self._prompts(examples))

    def likelihood(self, examples: Sequence[Example], samples: int | None = None) -> dict[str, float]:
        value = perplexity(self, examples)
        if value is None:
            return {}
        return {"perplexity": value}

    def _prompts(self, examples: Sequence[Example]) -> Constraints:
        """Return the constraint that each output starts with its source."""
        patterns = [self.tokenizers.target.segmenter.split(example.source) for example in examples]
        return Constraints(self.tokenizers, patterns)

    def _watched_search(self, batch: SearchBatch, options: SearchOptions, links: list[Link]) -> list[list[Hypothesis]]:
        rows = list(range(len(batch.examples)))
        model, sources, limits, banned = self._prompts(batch.examples).apply(
            rows,
            self._searched_model(len(rows)),
            self.make_batch(batch.examples, batch.sources),
            torch.tensor(batch.limits, device=self.device),
        )
        return self._beam_search(Stepping(model, sources), limits.tolist(), options, banned=banned, links=links)

    def _as_whole(self, example: Example) -> Example:
        text = whole_text(example, self.target_units)
        return replace(example, source=text, target=text)

    def _prompt_length(self, example: Example, text: str) -> int:
        if text == example.source:
            return 0
        split = self.tokenizers.target.segmenter.split
        return shared_length(split(example.source), split(text))

    def _network_batch(self, batch: TokenBatch, target: Int[Tensor, "batch target"] | None) -> Batch:
        return self.make_batch(batch.extra, self.pipeline.encode_sources(batch.extra), target)


class _PosteriorSamples(NamedTuple):
    """Codes z drawn from the posteriors q(z | x) of one batch of texts, with what they imply."""

    rows: list[int]
    lengths: list[int]
    means: Float[Tensor, "batch code"]
    divergences: Float[Tensor, "batch code"]  # KL(q(z | x) ‖ p(z)), for each unit
    log_probs: Float[Tensor, "batch sample target"]  # log p(x | z), for each token
    log_ratios: Float[Tensor, "batch sample"]  # log p(z) − log q(z | x)


@final
class VariationalModel(NeuralPredictor):
    """A variational autoencoder. A search reconstructs its input from the mean of the posterior."""

    objective: Objective = "variational"

    def token_log_probs(self, examples: Sequence[Example]) -> list[list[float] | None]:
        """Score each text given one drawn code. The end token also bears the KL term, so a sum estimates the ELBO."""
        results: list[list[float] | None] = [None] * len(examples)
        for drawn in self._sample_posteriors(examples, 1):
            log_probs = drawn.log_probs[:, 0].tolist()
            divergences = drawn.divergences.sum(dim=1).tolist()
            for row, length, values, kl in zip(drawn.rows, drawn.lengths, log_probs, divergences, strict=True):
                results[row] = [*values[: length - 1], values[length - 1] - kl]
        return results

    def likelihood(self, examples: Sequence[Example], samples: int | None = None) -> dict[str, float]:
        """Return the ELBO and its terms, in nats for each text. `perplexity` follows from it, so is an upper bound."""
        if samples is None:
            samples = self._default_samples(examples)
        batches = [
            (drawn.log_probs.sum(dim=2), drawn.log_ratios, drawn.divergences, drawn.means, torch.tensor(drawn.lengths))
            for drawn in self._sample_posteriors(examples, samples)
        ]
        if not batches:
            return {}
        log_probs, log_ratios, divergences, means, lengths = map(torch.cat, zip(*batches, strict=True))
        reconstruction = -float(log_probs.mean())
        kl = float(divergences.sum(dim=1).mean())
        loss_per_token = (reconstruction + kl) / float(lengths.float().mean())
        log_importance_sums = (log_probs + log_ratios).logsumexp(dim=1)
        return {
            "perplexity": math.exp(min(loss_per_token, _MAX_EXPONENT)),
            "negative_elbo": reconstruction + kl,
            "reconstruction": reconstruction,
            "kl": kl,
            "importance_nll": math.log(samples) - float(log_importance_sums.mean()),
            "samples": samples,
            "active_units": int((means.var(dim=0, correction=0) > ACTIVE_VARIANCE).sum()),
        }

    def latent_statistics(self, examples: Sequence[Example]) -> tuple[Float[Tensor, " code"], Float[Tensor, " code"]]:
        """Return, for each unit of the code, its mean KL term and the variance of its mean over the texts."""
        with torch.inference_mode():
            posteriors = [self._posterior(forced.batch) for forced in self.forced_batches(examples)]
        means, log_variances = map(torch.cat, zip(*posteriors, strict=True))
        return kl_divergence(means, log_variances).mean(dim=0), means.var(dim=0, correction=0)

    def _default_samples(self, examples: Sequence[Example]) -> int:
        tokens = sum(len(self.tokenizers.encode_target(example)) for example in examples)
        affordable = _SAMPLED_TOKENS // max(tokens, 1)
        return min(max(affordable, _MIN_SAMPLES), _MAX_SAMPLES)

    def _posterior(self, batch: Batch) -> tuple[Float[Tensor, "batch code"], Float[Tensor, "batch code"]]:
        """Return the mean and the log-variance of each text's code."""
        memory = self.network.encode(batch)
        assert memory.code is not None and memory.log_variance is not None
        return memory.code.cpu(), memory.log_variance.cpu()

    def _sample_posteriors(self, examples: Sequence[Example], samples: int) -> Iterator[_PosteriorSamples]:
        progress = ProgressLog("Drawing codes", len(examples))
        for rows, batch, lengths in self.forced_batches(examples):
            with torch.inference_mode():
                mean, log_variance = self._posterior(batch)
                noise = torch.stack([_noise(examples[row].source, samples, mean.shape[1]) for row in rows])
                codes = mean[:, None] + (log_variance[:, None] / 2).exp() * noise
                log_probs = torch.stack([self._log_probs_given(code, batch) for code in codes.unbind(1)], dim=1)
                log_ratios = (noise.square() + log_variance[:, None] - codes.square()).sum(dim=2) / 2
            yield _PosteriorSamples(rows, lengths, mean, kl_divergence(mean, log_variance), log_probs, log_ratios)
            progress.advance(len(rows))

    def _log_probs_given(self, code: Float[Tensor, "batch code"], batch: Batch) -> Float[Tensor, "batch target"]:
        # The decoder sees only the code, so the encoder is given one token and not the whole text again.
        sources = {"source": batch.sources["source"][:, :1], "code": code.to(self.device)}
        return self.network.target_log_probs(replace(batch, sources=sources)).cpu()


def _noise(text: str, samples: int, size: int) -> Float[Tensor, "sample code"]:
    """Draw standard normal noise that is seeded by the text, so that its score is the same alone and in any batch."""
    generator = torch.Generator().manual_seed(zlib.crc32(text.encode()))
    return torch.randn(samples, size, generator=generator)
