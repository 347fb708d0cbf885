"""A neural model and its training in a few labelled lines, for the start of a run and for the report."""

from torch import nn

from seqlens.data.tokens import Tokenizer, Tokenizers
from seqlens.inference.lexicon import Lexicon
from seqlens.models.network import Network
from seqlens.nn.kernels.library import prepare_for_training
from seqlens.training.config import BUDGET_KEYS, TrainingConfig
from seqlens.training.distributed import Distributed
from seqlens.training.updater import compute_type
from seqlens.workflows.folder.spec import ModelSpec


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def model_facts(spec: ModelSpec, network: Network) -> dict[str, str]:
    """Describe the tokens, the network and the way it is trained."""
    training = spec.config.training
    regularisation = (
        f"dropout {spec.config.model.dropout:g}, label smoothing {training.label_smoothing:g}, "
        f"weight decay {training.weight_decay:g}"
    )
    if training.l2:
        regularisation += f", L2 {training.l2:g}"
    return {
        "Tokens": _describe_tokens(spec.tokenizers),
        "Network": spec.config.model.describe(),
        "Parameters": f"{count_parameters(network):,}",
        "Regularisation": regularisation,
        "Optimiser": describe_optimizer(training),
    }


def describe_optimizer(training: TrainingConfig) -> str:
    batch = f"{training.batch_tokens:,} tokens"
    if training.batch_size:
        batch += f" and {training.batch_size} pairs"
    return f"{training.optimizer.title()} at {training.learning_rate:.2g}, batches of up to {batch}"


def lexicon_facts(lexicon: Lexicon) -> dict[str, str]:
    """Describe what a model knows by heart."""
    facts = {}
    if lexicon.answers:
        facts["Remembered"] = f"the answers to {len(lexicon.answers):,} inputs, which overrule the network"
    if lexicon.wordlist is not None:
        facts["Word list"] = f"{len(lexicon.wordlist.entries):,} entries, with a weight of {lexicon.wordlist.weight:g}"
    return facts


def run_facts(training: TrainingConfig, distributed: Distributed) -> dict[str, str]:
    """Describe the budget and the device of a run."""
    dtype = compute_type(training, distributed.device)
    device = f"{distributed.device}, {str(dtype).removeprefix('torch.')}"
    if prepare_for_training(distributed.device, dtype):
        device += ", compiled kernels"
    if distributed.size > 1:
        device += f", {distributed.size} processes"
    return {"Budget": _describe_budget(training), "Device": device}


def _describe_budget(training: TrainingConfig) -> str:
    if training.minutes and training.max_epochs:
        return f"{training.minutes:,.10g} min or {training.max_epochs:,.10g} passes over the data, whichever ends first"
    for unit in BUDGET_KEYS:
        amount = getattr(training, unit)
        if amount == 1:
            return f"1 {unit.removesuffix('s')}"
        if amount:
            return f"{amount:,.10g} {unit}"
    return "until validation stops improving"


def _describe_tokens(tokenizers: Tokenizers) -> str:
    parts = [f"source {_describe_vocabulary(tokenizers.source)}", f"target {_describe_vocabulary(tokenizers.target)}"]
    if tokenizers.joint:
        parts.append("one vocabulary")
    if tokenizers.features:
        parts.append(f"{len(tokenizers.features):,} features")
    return ", ".join(parts)


def _describe_vocabulary(tokenizer: Tokenizer) -> str:
    return f"{len(tokenizer.vocabulary):,} {tokenizer.config.describe()}"
