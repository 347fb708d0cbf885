"""Word links from a model's attention."""

import random
from collections.abc import Sequence

from seqlens.analysis.heads.alignment import choose_aligners, word_links
from seqlens.analysis.layers import CROSS
from seqlens.analysis.trace_cache import Replay
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.links import Link
from seqlens.core.log import Ticker, log
from seqlens.core.predictor import Traceable, why_left_out
from seqlens.workflows.model import Model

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
    traces = Replay(lambda: predictor.trace(sample, sites=CROSS))
    aligners = choose_aligners(traces, sample, model.prefix)
    if pairs and not aligners:
        reason = "it has no attention over the source" if any(traces) else why_left_out(predictor, sample[0])
        raise SeqlensError(f"{model.path} can link none of these pairs: {reason}.")
    log.info("Links come from the heads %s.", ", ".join(f"{each.head} ({each.step})" for each in aligners))

    links: dict[int, set[Link]] = {}
    ticker = Ticker("Linking pairs", len(pairs))
    for first, part, of_part in ((0, sample, traces), (len(sample), rest, predictor.trace(rest, sites=CROSS))):
        for index, found in word_links(of_part, part, aligners, model.prefix):
            links[order[first + index]] = found
            ticker.advance()
    full = (pair for index, pair in enumerate(pairs) if index not in links and pair.source and pair.target)
    if left_out := list(full):
        reason = why_left_out(predictor, model.prefixed(left_out[0]))
        log.warning("Pairs without links: %d. The first is on line %d: %s.", len(left_out), left_out[0].line, reason)
    return [links.get(index, set()) for index in range(len(pairs))]
