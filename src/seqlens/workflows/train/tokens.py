"""Settling the tokens of a new model, where the choices of `auto` meet those of a preset and of the user."""

from seqlens.core.log import log
from seqlens.data.splits import DataStatistics
from seqlens.data.tokens.config import TokensConfig
from seqlens.data.tokens.kinds import SegmenterConfig
from seqlens.workflows.config import Config, Table, combine, look_up, preset_layer
from seqlens.workflows.train.options import TrainOptions

_QUOTED_SHARE = 0.1  # of the targets' words. From here on, both sides need the same tokens for copying to work.
_SWITCHES = ("keep_spaces", "split_digits", "decompose")
_BY_GENERALITY = ("symbols", "characters", "bpe")  # the kinds that `auto` chooses from


def without_changes_to_symbols(options: TrainOptions, chosen: Table) -> Table:
    """Return `auto`'s table of tokens without its settings for a side on which symbols were asked for.

    Whoever asks for symbols has cut the text already, so a token is just what stands between spaces.
    """
    tokens = dict(chosen)
    for side, asked in _asked_tokens(options).items():
        if asked.get("kind") == "symbols":
            tokens[side] = {"kind": "symbols"}
    return tokens


def with_shared_tokens(options: TrainOptions, config: Config, profile: DataStatistics) -> Config:
    """Give both sides of a joint vocabulary the same tokens, if they are of one kind or the targets quote the sources.

    Otherwise each side keeps its own, as letters and phones do. No key that was asked for is changed.
    """
    source = config.tokens.source
    target = config.tokens.target
    if not config.joint_vocabulary or source == target:
        return config
    if source.kind != target.kind and profile.quoted < _QUOTED_SHARE:
        return config

    shared = _shared_tokens(source, target, _asked_tokens(options))
    if shared is not None:
        return config.model_copy(update={"tokens": TokensConfig(source=shared, target=shared)})
    if config.model.output.copies and source.kind != target.kind:
        log.warning(
            f"The targets repeat words of their sources, but {source.describe()} can seldom be copied as "
            f"{target.describe()}. Give tokens.source and tokens.target the same kind."
        )
    return config


def _asked_tokens(options: TrainOptions) -> dict[str, Table]:
    """Return the keys that the preset or the user set for each side."""
    layer = combine(preset_layer(options.preset), options.overrides)
    asked = {}
    for side in ("source", "target"):
        table = look_up(layer, "tokens", side) or {}
        if not isinstance(table, dict):
            table = {"kind": table}
        asked[side] = table
    if options.task.is_text_only:
        return dict.fromkeys(asked, asked["source"] | asked["target"])
    return asked


def _shared_tokens(source: SegmenterConfig, target: SegmenterConfig, asked: dict[str, Table]) -> SegmenterConfig | None:
    """Return tokens that suit both sides and agree with all that was asked for, or None if there are none."""
    leading = _leading_tokens(source, target, asked)
    if source.kind == "characters" and leading.kind in ("symbols", "words"):
        return None  # each source would be one token, or a few that training never showed

    table = leading.model_dump()
    for key in table.keys() & _SWITCHES:
        table[key] = getattr(source, key, False) or getattr(target, key, False)
    for keys in asked.values():
        table |= {key: value for key, value in keys.items() if key in table and key != "kind"}
    if not all(keys.items() <= table.items() for keys in asked.values()):
        return None
    return type(leading).model_validate(table)


def _leading_tokens(source: SegmenterConfig, target: SegmenterConfig, asked: dict[str, Table]) -> SegmenterConfig:
    """Return the tokens that the other side should take over: those that were asked for, or else the more general."""
    if asked["target"]:
        return target
    if asked["source"]:
        return source
    return max(target, source, key=lambda tokens: _BY_GENERALITY.index(tokens.kind))
