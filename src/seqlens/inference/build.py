"""Choosing the class of predictor that suits a network, or an ensemble of them."""

from collections.abc import Sequence
from dataclasses import replace

from seqlens.core.errors import SeqlensError
from seqlens.data.task_spec import TaskSpec
from seqlens.data.tokens import Tokenizers
from seqlens.inference.language_models import LanguageModel, VariationalModel
from seqlens.inference.predictor import NeuralPredictor
from seqlens.models.network import Network
from seqlens.search.config import SearchConfig


def build_predictor(
    network: Network, tokenizers: Tokenizers, config: SearchConfig, task: TaskSpec, others: Sequence[Network] = ()
) -> NeuralPredictor:
    """Wrap a network, with any others of its ensemble, as a language model, a VAE or a plain predictor."""
    kind = _predictor_class(network, task)
    if any(kind is VariationalModel or _predictor_class(other, task) is not kind for other in others):
        raise SeqlensError("A language model forms an ensemble only with others, and a VAE with none.")
    if kind is LanguageModel:
        # Its input is the start of its output, which must stay as it was typed.
        tokenizers = replace(tokenizers, allows_twins=False)
    return kind(network, tokenizers, config, others)


def _predictor_class(network: Network, task: TaskSpec) -> type[NeuralPredictor]:
    if not network.config.encoder.reads_tokens:
        return LanguageModel
    if task.is_text_only and network.config.bottleneck.has_prior:
        return VariationalModel
    return NeuralPredictor
