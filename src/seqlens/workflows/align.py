"""`seqlens.align`: which words of each pair belong together."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, get_args

from seqlens.analysis.heads.alignment import choose_aligners, word_links
from seqlens.analysis.layers import CROSS
from seqlens.analysis.trace_cache import TraceCache
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.links import Link, Linker, Links
from seqlens.core.log import ProgressLog, log
from seqlens.core.predictor import Traceable, why_left_out
from seqlens.core.registry import Settings
from seqlens.data.readers import Data, Dataset, ReadOptions, open_data, read_inputs
from seqlens.metrics.alignment import GoldLinks, alignment_scores, parse_gold
from seqlens.phrases.config import AlignmentConfig
from seqlens.phrases.symmetrization import Symmetrization
from seqlens.workflows.model import Model, warn_of

_CHOSEN_ON = 500  # pairs


def attention_links(model: Model, pairs: Sequence[Example]) -> list[set[Link]]:
    """For each pair its (source word, target word) links, from 0, over the words between spaces and without the prefix.

    The heads are chosen on a seeded sample of these same pairs.
    """
    predictor = model.predictor
    if model.columns.files:
        raise SeqlensError(f"{model.path} reads files, which have no words to link. `seqlens explain` shows its heads.")
    if not isinstance(predictor, Traceable):
        raise SeqlensError(f"{model.path} has no attention to take links from. Leave --model out.")
    order = random.Random(0).sample(range(len(pairs)), len(pairs))
    shuffled = [model.prefixed(pairs[index]) for index in order]
    sample, rest = shuffled[:_CHOSEN_ON], shuffled[_CHOSEN_ON:]
    traces = TraceCache(lambda: predictor.trace(sample, sites=CROSS))
    aligners = choose_aligners(traces, sample, model.prefix)
    if pairs and not aligners:
        reason = "it has no attention over the source" if any(traces) else why_left_out(predictor, sample[0])
        raise SeqlensError(f"{model.path} can link none of these pairs: {reason}.")
    log.info("Links come from the heads %s.", ", ".join(f"{each.head} ({each.step})" for each in aligners))

    links: dict[int, set[Link]] = {}
    ticker = ProgressLog("Linking pairs", len(pairs))
    for first, part, of_part in ((0, sample, traces), (len(sample), rest, predictor.trace(rest, sites=CROSS))):
        for index, found in word_links(of_part, part, aligners, model.prefix):
            links[order[first + index]] = found
            ticker.advance()
    full = (pair for index, pair in enumerate(pairs) if index not in links and pair.source and pair.target)
    if left_out := list(full):
        reason = why_left_out(predictor, model.prefixed(left_out[0]))
        log.warning("Pairs without links: %d. The first is on line %d: %s.", len(left_out), left_out[0].line, reason)
    return [links.get(index, set()) for index in range(len(pairs))]


@dataclass(frozen=True)
class Gold:
    rows: range  # the pairs that the links belong to
    links: list[GoldLinks]


def read_gold(path: str | Path, base: int, pairs: Sequence[Example]) -> Gold:
    """A file with fewer lines than there are pairs belongs to the first pairs or to the last, whichever it fits."""
    if base not in (0, 1):
        raise SeqlensError(f"--gold-base must be 0 or 1, not {base}.")
    file = read_inputs(path)
    links = [
        parse_gold(item.example.source if item.example else item.problem or "", base, f"{file.name}, line {item.line}")
        for chunk in file
        for item in chunk
    ]
    if not any(each.possible for each in links):
        raise SeqlensError(f"{file.name} holds no links. Give one line of links such as 0-0 1-2 for each pair.")
    while len(links) != len(pairs) and not links[-1].possible:
        links.pop()
    if len(links) > len(pairs):
        raise SeqlensError(
            f"{file.name} has {len(links):,} lines of links, but there are only {len(pairs):,} pairs. "
            "Give one line for each pair."
        )

    first, last = range(len(links)), range(len(pairs) - len(links), len(pairs))
    misfits = {rows: _misfits(links, [pairs[row] for row in rows]) for rows in (first, last)}
    rows = min(misfits, key=lambda rows: len(misfits[rows]))
    counts_from_one = base == 0 and not any(0 in link for each in links for link in each.possible)
    if misfits[rows]:
        line, fault = misfits[rows][0]
        advice = (
            "No link has a 0, so try --gold-base 1."
            if counts_from_one
            else "Links go from source to target, over the words between spaces. Check their order and --gold-base."
        )
        raise SeqlensError(f"{file.name}, line {line}: {fault}. {advice}")
    if counts_from_one:
        log.warning("No link in %s has a 0. If it counts words from 1, add --gold-base 1.", file.name)
    if first != last:
        end = "first" if rows == first else "last"
        log.warning(f"{file.name} is shorter than the data, and is taken to belong to its {end} {len(rows):,} pairs.")
    return Gold(rows, links)


def _misfits(links: Sequence[GoldLinks], pairs: Sequence[Example]) -> list[tuple[int, str]]:
    """Each line with a link beyond the end of its pair."""
    found = []
    for line, (gold, pair) in enumerate(zip(links, pairs, strict=True), 1):
        sources, targets = len(pair.source.split()), len((pair.target or "").split())
        if any(source >= sources or target >= targets for source, target in gold.possible):
            found.append((line, f"a link lies outside its pair, which has {sources} and {targets} words"))
    return found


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
        from seqlens.workflows.load import as_model  # without a model, nothing waits for torch

        model = as_model(
            model, device=device, prefix=prefix, source_language=source_language, target_language=target_language
        )
    dataset = open_data(data, reading, remembered=model.info.columns if model else None)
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
    from seqlens.workflows.align import attention_links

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
