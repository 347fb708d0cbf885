"""Choosing the class of predictor that suits a network, or an ensemble of them."""

from collections.abc import Sequence
from dataclasses import replace

from seqlens.core.errors import SeqlensError
from seqlens.data.task_spec import TaskSpec
from seqlens.data.tokens import Tokenizers
from seqlens.inference.ensemble import EnsemblePredictor
from seqlens.inference.language_models import LanguageModel, LanguageModelEnsemble, VariationalModel
from seqlens.inference.predictor import NeuralPredictor
from seqlens.models.network import Network
from seqlens.search.config import SearchConfig


def build_predictor(network: Network, tokenizers: Tokenizers, config: SearchConfig, task: TaskSpec) -> NeuralPredictor:
    """Wrap a network as a language model, a variational autoencoder or a plain predictor."""
    if not network.config.encoder.reads_tokens:
        # Its input is the start of its output, which must stay as it was typed.
        return LanguageModel(network, replace(tokenizers, allows_twins=False), config)
    if task.is_text_only and network.config.bottleneck.has_prior:
        return VariationalModel(network, tokenizers, config)
    return NeuralPredictor(network, tokenizers, config)


def build_ensemble(members: Sequence[NeuralPredictor]) -> EnsemblePredictor:
    """Join predictors that have equal tokenizers into one."""
    kinds = {type(member) for member in members}
    if kinds == {NeuralPredictor}:
        return EnsemblePredictor(members)
    if kinds == {LanguageModel}:
        return LanguageModelEnsemble(members)
    raise SeqlensError("A language model forms an ensemble only with others, and a VAE with none.")
