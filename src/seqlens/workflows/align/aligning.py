"""`seqlens.align`: which words of each pair belong together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, get_args

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.links import Link, Linker, Links
from seqlens.core.registry import Settings
from seqlens.data.readers import Data, Dataset, ReadOptions, open_data
from seqlens.metrics.alignment import alignment_scores
from seqlens.phrases.config import AlignmentConfig
from seqlens.phrases.symmetrization import Symmetrization
from seqlens.workflows.align.gold import read_gold
from seqlens.workflows.model import Model, warn_of


class Alignment:
    """What `seqlens.align` returns. `scores` has `precision`, `recall` and `aer` in percent, given gold links."""

    def __init__(self, links: Links, scores: dict[str, float] | None) -> None:
        self._links, self.scores = links, scores

    def __repr__(self) -> str:
        return f"<Alignment of {len(self._links.starts) - 1:,} pairs>"

    @cached_property
    def links(self) -> list[list[Link]]:
        """For each row, its (source word, target word) links, counted from 0. A skipped row has none."""
        return [self._links.of(row) for row in range(len(self._links.starts) - 1)]

    def lines(self) -> Iterator[str]:
        """The links of each row in the Pharaoh format."""
        return self._links.pharaoh()


class _Options(Settings):
    alignment: AlignmentConfig = AlignmentConfig()


def align(
    data: Data,
    *,
    model: Model | str | Path | None = None,
    extra: Data | None = None,
    gold: str | Path | None = None,
    gold_base: int = 0,
    symmetrize: Symmetrization | None = None,
    settings: Mapping[str, Any] | Iterable[str] = (),
    prefix: str = "",
    source_language: str | None = None,
    target_language: str | None = None,
    device: str = "auto",
    reading: ReadOptions | None = None,
) -> Alignment:
    """Link the words between spaces: by an aligner that learns from `data` and `extra`, or else by a `model`."""
    if model is not None and (extra is not None or symmetrize or settings):
        raise SeqlensError(
            "--extra, --symmetrize and --set are for the aligner that learns from the data. Leave --model out."
        )
    if model is None and (prefix or source_language or target_language):
        raise SeqlensError("--prefix and the languages are for a model. Give --model too, or leave them out.")
    config, reading = _config(symmetrize, settings), reading or ReadOptions()
    if model is not None:
        from seqlens.workflows.loading import as_model  # without a model, nothing waits for torch

        model = as_model(
            model, device=device, prefix=prefix, source_language=source_language, target_language=target_language
        )
    dataset = open_data(data, reading, remembered=model.origin.columns if model else None)
    pairs = _rows(dataset)
    expected = None if gold is None else read_gold(gold, gold_base, pairs)
    if model is None:
        more = [] if extra is None else _rows(open_data(extra, reading, remembered=dataset.columns))
        links = learned_links(pairs, more, config)
    else:
        found = iter(model_links(model, [pair for pair in pairs if pair.source]))
        links = Links.from_sets([next(found) if pair.source else set() for pair in pairs])
    if expected is None:
        return Alignment(links, None)
    return Alignment(links, alignment_scores((set(links.of(row)) for row in expected.rows), expected.links))


def learned_links(pairs: Sequence[Example], extra: Sequence[Example], config: AlignmentConfig) -> Links:
    from seqlens.phrases.alignment.aligner import Aligner, Text  # needs Numba

    source = Text.of(pair.source.split() for pair in chain(pairs, extra))
    target = Text.of((pair.target or "").split() for pair in chain(pairs, extra))
    links = Aligner.train(source, target, config)[1]
    return links._replace(starts=links.starts[: len(pairs) + 1])


def model_links(model: Model, pairs: Sequence[Example]) -> list[set[Link]]:
    if isinstance(model.predictor, Linker):
        return model.predictor.word_links(pairs)
    from seqlens.workflows.align.attention_links import attention_links

    return attention_links(model, pairs)


def _rows(dataset: Dataset) -> list[Example]:
    """A skipped row becomes an empty pair, so that the output lines up with the input."""
    rows = [row if isinstance(row, Example) else Example("", "", line=row.line) for row in dataset.rows()]
    warn_of(dataset)
    return rows


def _config(symmetrize: Symmetrization | None, settings: Mapping[str, Any] | Iterable[str]) -> AlignmentConfig:
    flag = {"symmetrize": symmetrize} if symmetrize else {}
    if not settings and symmetrize in (None, *get_args(Symmetrization)):
        return AlignmentConfig.model_validate(flag)
    from seqlens.workflows.config import resolve_as, settings_layer  # imports torch

    return resolve_as(_Options, settings_layer(settings), {"alignment": flag}).alignment
