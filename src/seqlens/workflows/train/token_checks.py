"""Warnings, before training starts, about tokens that do not suit the data."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from seqlens.core.constants import UNKNOWN
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import option, setting
from seqlens.data.splits import DataSplits
from seqlens.data.tokens import Tokenizer, Tokenizers
from seqlens.data.tokens.kinds import SpacedConfig, WordsConfig
from seqlens.data.tokens.spaced import has_extra_spaces
from seqlens.workflows.config import Config

if TYPE_CHECKING:
    from seqlens.phrases.build import Corpus  # importing it would make a network's run wait for Numba

_MOST = 0.5
_CHECK_DATA = "Check that this data is like the training data, with its columns in the same order."


def warn_of_unsuitable_tokens(config: Config, tokenizers: Tokenizers, splits: DataSplits, inherited: bool) -> None:
    """Warn of targets that the tokens cannot give back, and of validation data that is mostly unknown.

    Args:
        config: The run's configuration.
        tokenizers: Its tokenizers.
        splits: The data.
        inherited: Whether the tokenizers are those of a model that is fine-tuned, whose settings cannot be changed.
    """
    _warn_of_lost_spaces(tokenizers.target, splits, inherited)
    if not config.task.is_text_only:
        _warn_of_lost_capitals(tokenizers.target, splits, inherited)
    _warn_of_unknown_targets(tokenizers, splits, inherited)
    if inherited and tokenizers.source.config.units != "files" and not config.task.is_text_only:
        _warn_of_new_source_symbols(tokenizers, splits)
    _warn_of_unknown_validation(config, tokenizers, splits, inherited)


def warn_of_unsuitable_phrase_tokens(corpus: "Corpus", splits: DataSplits) -> None:
    """Warn of the same faults in the tokens of a phrase-based model, given its tokenised training data."""
    tokenizer = corpus.tokenizer
    if tokenizer.target_units != "characters":
        cause = "a phrase-based model keeps no runs of spaces, tabs or line breaks"
        remedy = f"If they matter, leave {option('preset')} out to train a network, which keeps them."
        _warn_of_lost_targets(splits, _has_layout, cause, remedy)

    tokens = [token for example in splits.valid for token in tokenizer.source_tokens(example.source)]
    unknown = sum(token not in corpus.source_vocabulary for token in tokens)
    _warn_if_mostly_unknown(f"source tokens ({tokenizer.source_units})", unknown, len(tokens), _CHECK_DATA)


def _has_layout(example: Example) -> bool:
    target = example.target or ""
    return has_extra_spaces(target) or "\n" in target or "\t" in target


def _warn_of_lost_targets(splits: DataSplits, is_lost: Callable[[Example], bool], cause: str, remedy: str) -> None:
    """Warn once of the training targets, if any, that a model's tokens cannot give back."""
    count, line = _count(splits, is_lost)
    if count:
        log.warning(
            f"{splits.name}: the model cannot write {count:,} of the {splits.size:,} training targets as they stand "
            f"(first on line {line}), since {cause}. {remedy}"
        )


def _count(examples: Iterable[Example], condition: Callable[[Example], bool]) -> tuple[int, int]:
    """Return how many examples meet a condition, and the line of the first."""
    lines = (example.line for example in examples if condition(example))
    first = next(lines, None)
    if first is None:
        return 0, 0
    return 1 + sum(1 for _ in lines), first


def _anew() -> str:
    return f"{option('init')} keeps the model's kinds of tokens, so train without it to get ones that suit this data."


def _warn_of_lost_spaces(target: Tokenizer, splits: DataSplits, inherited: bool) -> None:
    config = target.config
    if not isinstance(config, SpacedConfig) or config.keep_spaces or not splits.targets_with_extra_spaces:
        return
    remedy = f"To keep them, use {setting('tokens.target.keep_spaces', True)}."
    if inherited:
        remedy = _anew()
    cause = "its tokens read a run of spaces as one"
    _warn_of_lost_targets(splits, lambda example: has_extra_spaces(example.target or ""), cause, remedy)


def _warn_of_lost_capitals(target: Tokenizer, splits: DataSplits, inherited: bool) -> None:
    def has_capitals(example: Example) -> bool:
        text = example.target or ""
        return text != text.lower()

    if not isinstance(target.config, WordsConfig) or not target.config.lowercase:
        return
    remedy = f"To keep capitals, use {setting('tokens.target.lowercase', False)}."
    if inherited:
        remedy = _anew()
    _warn_of_lost_targets(splits, has_capitals, "its tokens are in lower case, as the references will be", remedy)


def _warn_of_unknown_targets(tokenizers: Tokenizers, splits: DataSplits, inherited: bool) -> None:
    config = tokenizers.target.config
    drops_rare_tokens = config.min_count > 1  # on purpose
    if drops_rare_tokens or (tokenizers.target.complete and not inherited):
        return
    remedy = (
        f"Raise the limit with {setting('tokens.target.max_vocabulary')}, or use {setting('tokens.target', 'bpe')}."
    )
    if inherited:
        remedy = _anew()
    cause = "they hold tokens that are outside the vocabulary"
    _warn_of_lost_targets(splits, lambda example: UNKNOWN in tokenizers.encode_target(example), cause, remedy)


def _warn_of_new_source_symbols(tokenizers: Tokenizers, splits: DataSplits) -> None:
    def has_new_symbol(example: Example) -> bool:
        return UNKNOWN in tokenizers.encode_source(example) or bool(tokenizers.twins(example))

    if not tokenizers.source.complete:  # its first training had unknown tokens too
        return
    count, line = _count(splits, has_new_symbol)
    if count:
        log.warning(
            f"{splits.name}: {count:,} of the {splits.size:,} training sources hold symbols that are outside the "
            f"vocabulary (first on line {line}). Each is read as a known twin, such as e for é, or as unknown."
        )


def _warn_of_unknown_validation(config: Config, tokenizers: Tokenizers, splits: DataSplits, inherited: bool) -> None:
    """Warn of each side on which most validation tokens are unknown. A target token that can be copied is known."""
    target_ids = [index for example in splits.valid for index in tokenizers.encode_target(example)[:-1]]
    sides = {"target": target_ids}
    reads_spellings = config.model.inputs.kind == "characters"
    if not (config.task.is_text_only or config.task.reads_files or reads_spellings):
        tokens = [token for example in splits.valid for token in tokenizers.read(example.source).tokens]
        sides = {"source": tokenizers.source.ids(tokens), **sides}

    for side, ids in sides.items():
        tokenizer: Tokenizer = getattr(tokenizers, side)
        remedy = _CHECK_DATA
        if inherited:
            remedy = _anew()
        elif not tokenizer.segmenter.spells_out and tokenizer.config.units != "labels":
            remedy += f" If it is, choose smaller tokens, as with {setting(f'tokens.{side}', 'characters')}."
        _warn_if_mostly_unknown(f"{side} tokens ({tokenizer.config.describe()})", ids.count(UNKNOWN), len(ids), remedy)


def _warn_if_mostly_unknown(tokens: str, unknown: int, total: int, remedy: str) -> None:
    if unknown > _MOST * total:
        log.warning(
            f"{unknown / total:.0%} of the {tokens} in the validation data are unknown, so the model is unlikely to "
            f"work on new inputs. {remedy}"
        )
