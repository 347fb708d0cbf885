"""`seqlens.align`: word alignment, by a statistical aligner that learns from the pairs or by a trained model."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from seqlens.analysis.heads.alignment import choose_aligners, word_links
from seqlens.analysis.layers import CROSS
from seqlens.analysis.trace_cache import TraceCache
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.links import Link, Linker, Links
from seqlens.core.log import ProgressLog, log
from seqlens.core.option_names import command, option
from seqlens.core.predictor import Traceable, why_left_out
from seqlens.core.registry import Settings
from seqlens.core.scripts import lack_spaces
from seqlens.data.readers import Data, Dataset, ReadOptions, open_data
from seqlens.metrics.alignment import alignment_scores
from seqlens.phrases.config import AlignmentConfig
from seqlens.phrases.symmetrization import Symmetrization
from seqlens.workflows.gold_links import read_gold
from seqlens.workflows.inputs import warn_of
from seqlens.workflows.model import Model

_PAIRS_TO_CHOOSE_HEADS = 500
_PAIRS_TO_CHECK_SPACES = 2000


class Alignment:
    """The word links of some pairs, as `seqlens.align` returns them.

    Words are what stands between spaces, and they are counted from 0. There is an entry for each row of the data, in
    order. A row that had to be skipped has no links.

    Attributes:
        links: For each row, its sorted (source word, target word) links.
        scores: If gold links were given, `precision`, `recall` and `aer`, the alignment error rate, all in percent.
            Otherwise None.
    """

    def __init__(self, links: Links, scores: dict[str, float] | None) -> None:
        self._links = links
        self._num_pairs = len(links.starts) - 1
        self.scores = scores

    def __repr__(self) -> str:
        return f"<Alignment of {self._num_pairs:,} pairs>"

    @cached_property
    def links(self) -> list[list[Link]]:
        """The (source word, target word) links of each row, such as `[(0, 0), (1, 2)]`."""
        return [self._links.of(row) for row in range(self._num_pairs)]

    def lines(self) -> Iterator[str]:
        """Yield the links of each row as a line in the Pharaoh format, such as `0-0 1-2`, without a newline."""
        return self._links.pharaoh()


@entry_point
def align(
    data: Data,
    *,
    model: Model | str | Path | None = None,
    extra: Data | None = None,
    gold: str | Path | None = None,
    gold_base: int = 0,
    symmetrize: Symmetrization | None = None,
    settings: Mapping[str, Any] | Iterable[str] = (),
    prefix: str | None = None,
    source_language: str | None = None,
    target_language: str | None = None,
    device: str = "auto",
    reading: ReadOptions | None = None,
) -> Alignment:
    """Link the words of each source to the words of its target. Words are what stands between spaces.

    Without `model`, a statistical aligner (IBM Models 1 and 2, then an HMM) learns the links from the pairs themselves.
    That needs the `phrases` extra.

    Args:
        data: The pairs to align: the path of a table, the paths of two files that are parallel by line, or a list of
            (source, target) pairs.
        model: A model to take the links from, or what `seqlens.load` needs to open one. A neural model gives them by
            its attention, and a phrase-based model by the aligner that it was trained with.
        extra: More pairs for the statistical aligner to learn from. Their links are not returned.
        gold: A file of gold links to score against, with a line for each pair. `i-j` is a sure link and `ipj` a
            possible one. A shorter file is matched to the first pairs or to the last, whichever it fits.
        gold_base: The number that the gold links give the first word, 0 or 1.
        symmetrize: How the statistical aligner combines its two directions: `posterior` (the default), `intersection`,
            `grow-diag-final-and` or `union`. `forward` and `reverse` keep one direction.
        settings: Configuration keys of the statistical aligner, as `{"alignment.hmm": 5}` or `["alignment.hmm=5"]`.
        prefix: Text that the model reads before each source, such as T5's task. Its words get no links.
        source_language: The language of the sources, for a model of many languages, in the model's own code.
        target_language: The language of the targets, likewise.
        device: Where the model runs, such as `cpu` or `cuda`. This, the prefix and the languages are passed to
            `seqlens.load`, so they cannot be given with a model that is loaded already.
        reading: How to read the files. By default their format, encoding and columns are detected.

    Returns:
        The links of each row of `data`, and their scores if `gold` was given.

    Raises:
        SeqlensError: If a file cannot be read, the gold links do not fit the pairs, the model can give no links, or
            arguments for the statistical aligner are combined with those for a model.
    """
    if model is not None and (extra is not None or symmetrize or settings):
        aligner_options = f"{option('extra')}, {option('symmetrize')} and {option('settings', flag='set')}"
        raise SeqlensError(
            f"{aligner_options} are for the aligner that learns from the data. Leave {option('model')} out."
        )
    if model is None and (prefix or source_language or target_language):
        raise SeqlensError(
            f"{option('prefix')} and the languages are for a model. Give {option('model')} too, or leave them out."
        )
    config = _aligner_config(symmetrize, settings)
    reading = reading or ReadOptions()

    training_columns = None
    if model is not None:
        from seqlens.workflows.load import as_model

        model = as_model(
            model, device=device, prefix=prefix, source_language=source_language, target_language=target_language
        )
        training_columns = model.info.columns
    dataset = open_data(data, reading, remembered=training_columns)
    pairs = _read_pairs(dataset)
    _warn_of_missing_spaces(pairs)

    # The gold links are read first, so that a mistake in them is reported before the slow part.
    expected = None
    if gold is not None:
        expected = read_gold(gold, gold_base, pairs)

    if model is None:
        extra_pairs = []
        if extra is not None:
            extra_pairs = _read_pairs(open_data(extra, reading, remembered=dataset.columns))
        links = learned_links(pairs, extra_pairs, config)
    else:
        links = _model_links_of_rows(model, pairs)

    if expected is None:
        return Alignment(links, None)
    predicted = (set(links.of(row)) for row in expected.rows)
    return Alignment(links, alignment_scores(predicted, expected.links))


def learned_links(pairs: Sequence[Example], extra: Sequence[Example], config: AlignmentConfig) -> Links:
    """Train the statistical aligner on `pairs` and `extra` together, and return the links of `pairs`."""
    from seqlens.phrases.alignment.aligner import Aligner, CorpusSide  # needs Numba

    all_pairs = [*pairs, *extra]
    source = CorpusSide.of(pair.source.split() for pair in all_pairs)
    target = CorpusSide.of((pair.target or "").split() for pair in all_pairs)
    _, links = Aligner.train(source, target, config)
    return links._replace(starts=links.starts[: len(pairs) + 1])


def model_links(model: Model, pairs: Sequence[Example]) -> list[set[Link]]:
    """Return each pair's links, from the model's own aligner if it has one, and otherwise from its attention."""
    if isinstance(model.predictor, Linker):
        return model.predictor.word_links(pairs)
    return attention_links(model, pairs)


def attention_links(model: Model, pairs: Sequence[Example]) -> list[set[Link]]:
    """Return each pair's (source word, target word) links, read off the attention heads that align best.

    The heads are chosen on a seeded sample of these same pairs. Words count from 0, without the model's prefix.
    """
    predictor = model.predictor
    if model.columns.files:
        advice = f"{command('explain')} shows its heads."
        raise SeqlensError(f"{model.path} reads files, which have no words to link. {advice}")
    if not isinstance(predictor, Traceable):
        raise model.refusal(f"has no attention to take links from. Leave {option('model')} out.")

    shuffled_rows = random.Random(0).sample(range(len(pairs)), len(pairs))
    sample_rows = shuffled_rows[:_PAIRS_TO_CHOOSE_HEADS]
    other_rows = shuffled_rows[_PAIRS_TO_CHOOSE_HEADS:]
    sample = [model.prefixed(pairs[row]) for row in sample_rows]
    others = [model.prefixed(pairs[row]) for row in other_rows]

    # The sample's traces serve twice: to choose the heads, and then to link the sample itself.
    sample_traces = TraceCache(lambda: predictor.trace(sample, sites=CROSS))
    heads = choose_aligners(sample_traces, sample, model.prefix)
    if pairs and not heads:
        reason = "it has no attention over the source"
        if not any(sample_traces):
            reason = why_left_out(predictor, sample[0])
        raise SeqlensError(f"{model.path} can link none of these pairs: {reason}.")
    log.info("Links come from the heads %s.", ", ".join(f"{chosen.head} ({chosen.step})" for chosen in heads))

    links_by_row: dict[int, set[Link]] = {}
    progress = ProgressLog("Linking pairs", len(pairs))
    for index, links in word_links(sample_traces, sample, heads, model.prefix):
        links_by_row[sample_rows[index]] = links
        progress.advance()
    for index, links in word_links(predictor.trace(others, sites=CROSS), others, heads, model.prefix):
        links_by_row[other_rows[index]] = links
        progress.advance()

    left_out = [pair for row, pair in enumerate(pairs) if row not in links_by_row and pair.source and pair.target]
    if left_out:
        reason = why_left_out(predictor, model.prefixed(left_out[0]))
        log.warning("Pairs without links: %d. The first is on line %d: %s.", len(left_out), left_out[0].line, reason)
    return [links_by_row.get(row, set()) for row in range(len(pairs))]


def _model_links_of_rows(model: Model, pairs: Sequence[Example]) -> Links:
    """Return the model's links for every row. A row without a source is not shown to the model, and gets none."""
    rows = [row for row, pair in enumerate(pairs) if pair.source]
    links = model_links(model, [pairs[row] for row in rows])
    links_by_row = dict(zip(rows, links, strict=True))
    return Links.from_sets([links_by_row.get(row, set()) for row in range(len(pairs))])


def _read_pairs(dataset: Dataset) -> list[Example]:
    """Read a pair for every row. A skipped row becomes an empty pair, so that the output lines up with the input."""
    pairs = []
    for row in dataset.rows():
        if isinstance(row, Example):
            pairs.append(row)
        else:
            pairs.append(Example("", "", line=row.line))
    warn_of(dataset)
    return pairs


def _warn_of_missing_spaces(pairs: Sequence[Example]) -> None:
    """Warn of each side whose words are run together, as in Chinese, Japanese or Thai."""
    sample = pairs[:: 1 + len(pairs) // _PAIRS_TO_CHECK_SPACES]
    sides = {"sources": [pair.source for pair in sample], "targets": [pair.target or "" for pair in sample]}
    for side, texts in sides.items():
        if lack_spaces(texts):
            log.warning(
                "The %s have no spaces between their words, so a whole phrase or sentence is linked as one word. "
                "Segment them first, with a word segmenter for the language or with a space after each character.",
                side,
            )


class _AlignSettings(Settings):
    """The configuration keys that `align` takes."""

    alignment: AlignmentConfig = AlignmentConfig()


def _aligner_config(symmetrize: Symmetrization | None, settings: Mapping[str, Any] | Iterable[str]) -> AlignmentConfig:
    """Resolve the statistical aligner's configuration. `symmetrize` overrides the same key in `settings`."""
    overrides = {}
    if symmetrize:
        overrides["symmetrize"] = symmetrize
    # The general resolver is slow to import. It is needed only for settings, and to explain a wrong value.
    if not settings and symmetrize in (None, *get_args(Symmetrization)):
        return AlignmentConfig.model_validate(overrides)
    from seqlens.workflows.config import resolve_as, settings_layer

    return resolve_as(_AlignSettings, settings_layer(settings), {"alignment": overrides}).alignment
