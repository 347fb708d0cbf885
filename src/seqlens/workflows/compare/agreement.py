"""Measures how well a model's attention agrees with the word links of a statistical aligner."""

from collections.abc import Iterable, Sequence
from importlib.util import find_spec

from seqlens.analysis.heads.alignment import are_sentences
from seqlens.core.examples import Example
from seqlens.core.links import Linker
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.core.predictor import Traceable
from seqlens.data.readers import Data, ReadOptions, open_data
from seqlens.metrics.alignment import GoldLinks, alignment_scores
from seqlens.phrases.config import AlignmentConfig
from seqlens.workflows.align import learned_links, model_links
from seqlens.workflows.inputs import warn_of
from seqlens.workflows.model import Model

_MIN_PAIRS_TO_LEARN_FROM = 5000


def statistical_links(
    names: Sequence[str],
    models: Sequence[Model],
    inputs: Sequence[Example],
    sample_rows: Sequence[int],
    extra: Data | None,
    reading: ReadOptions,
) -> tuple[str | None, list[GoldLinks]]:
    """Link the words of the sampled pairs with a statistical aligner.

    If one of the models has an aligner of its own and there is no `extra` data, that aligner is used. Otherwise a new
    one learns from `inputs` and `extra`.

    Returns:
        A description of the aligner, and the links of each sampled pair. These are None and an empty list if the data
        are not sentences, no model has attention, or no aligner is available.
    """
    baseline = models[0]
    has_words = are_sentences(inputs) and not baseline.columns.files
    has_attention = any(isinstance(model.predictor, Traceable) for model in models)
    if not has_words or not has_attention:
        return None, []

    extra_pairs = []
    if extra is None:
        for name, model in zip(names, models, strict=True):
            if isinstance(model.predictor, Linker):
                links = model.predictor.word_links([inputs[row] for row in sample_rows])
                return f"the aligner of {name}", [_as_sure(pair_links) for pair_links in links]
        if not find_spec("numba"):
            log.info('Agreement with word alignment is left out, since it needs the "phrases" extra.')
            return None, []
    else:
        dataset = open_data(extra, reading, remembered=baseline.info.columns)
        extra_pairs = list(dataset)
        warn_of(dataset)

    learned = learned_links(inputs, extra_pairs, AlignmentConfig())
    pair_count = len(inputs) + len(extra_pairs)
    aligner = f"an aligner that learned from {pair_count:,} pairs"
    if pair_count < _MIN_PAIRS_TO_LEARN_FROM:
        log.warning("Agreement is with %s, which is few. Give the training data as %s.", aligner, option("extra"))
    return aligner, [_as_sure(learned.of(row)) for row in sample_rows]


def link_agreement(model: Model, pairs: Sequence[Example], links: Sequence[GoldLinks]) -> dict[str, float]:
    """Return the precision, recall and F1, in percent, of the model's word links against `links`."""
    scores = alignment_scores(model_links(model, pairs), links)
    # Where every link is sure, F1 is 100 minus the alignment error rate.
    return {"precision": scores["precision"], "recall": scores["recall"], "f1": 100 - scores["aer"]}


def _as_sure(links: Iterable[tuple[int, int]]) -> GoldLinks:
    """Treat the links of one pair as a gold alignment in which every link is sure."""
    sure = frozenset(links)
    return GoldLinks(sure, sure)
