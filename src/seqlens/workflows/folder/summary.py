"""A model and its training in a few lines, for the start of a run and for the report."""

from torch import nn

from seqlens.data.tokens import Tokenizer
from seqlens.models.network import Network
from seqlens.training.config import BUDGET_KEYS, TrainingConfig
from seqlens.training.distributed import Distributed
from seqlens.training.updater import compute_type
from seqlens.workflows.folder.layout import ModelSpec


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def model_facts(spec: ModelSpec, network: Network) -> dict[str, str]:
    config, tokenizers, training = spec.config, spec.tokenizers, spec.config.training
    tokens = f"source {_tokens(tokenizers.source)}, target {_tokens(tokenizers.target)}"
    tokens += ", one vocabulary" * (tokenizers.source is tokenizers.target)
    tokens += f", {len(tokenizers.features):,} features" * bool(tokenizers.features)
    batch = f"{training.batch_tokens:,} tokens" + f" and {training.batch_size} pairs" * bool(training.batch_size)
    return {
        "Tokens": tokens,
        "Network": config.model.describe(),
        "Parameters": f"{count_parameters(network):,}",
        "Regularisation": (
            f"dropout {config.model.dropout:g}, label smoothing {training.label_smoothing:g}, "
            f"weight decay {training.weight_decay:g}" + f", L2 {training.l2:g}" * bool(training.l2)
        ),
        "Optimiser": f"{training.optimizer.title()} at {training.learning_rate:.2g}, batches of up to {batch}",
    }


def run_facts(training: TrainingConfig, distributed: Distributed) -> dict[str, str]:
    budgets = [f"{getattr(training, key):,.10g} {key}" for key in BUDGET_KEYS if getattr(training, key)]
    precision = str(compute_type(training, distributed.device)).removeprefix("torch.")
    return {
        "Budget": budgets[0] if budgets else "until validation stops improving",
        "Device": f"{distributed.device}, {precision}" + f", {distributed.size} processes" * (distributed.size > 1),
    }


def _tokens(tokenizer: Tokenizer) -> str:
    return f"{len(tokenizer.vocabulary):,} {tokenizer.config.describe()}"
