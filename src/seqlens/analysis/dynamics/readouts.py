"""Input components against the readouts: the dictionary that a model has learned.

The readout of an output token is the vector whose dot product with a context, or with a decoder state, gives that
token's logit. If the input component χ(x) of a source token points along the readout of y, attending to x outputs y.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.analysis.dynamics.activations import Activations
from seqlens.analysis.dynamics.results import DictionaryEntry, TwoReadouts
from seqlens.analysis.dynamics.states import FlatStates
from seqlens.analysis.geometry import EPSILON, angle_degrees
from seqlens.core.trace import Readouts

_DICTIONARY_SIZE = 500
_OUTPUTS_COMPARED = 100  # the first in the vocabulary, which starts with the commonest
_STEPS_PER_CHUNK = 500


def centre_readouts(readouts: Float[Tensor, "token width"]) -> Float[Tensor, "token width"]:
    """Subtract the mean readout. A vector that is added to every readout changes no probability."""
    return readouts - readouts.mean(0)


def implied_dictionary(values: FlatStates, readouts: Readouts) -> list[DictionaryEntry]:
    """For the commonest source tokens, find what attending to each would output, whatever its position and context."""
    common_tokens = values.tokens.most_common[:_DICTIONARY_SIZE]
    if readouts.of_context is None or not common_tokens:
        return []
    input_components = values.input_components([token for token, _ in common_tokens])
    readout_vectors = centre_readouts(readouts.of_context)
    logits = input_components @ readout_vectors.T
    top_outputs = logits.argmax(1)
    nearest_outputs = (logits / readout_vectors.norm(dim=1).clamp(min=EPSILON)).argmax(1)
    angles = angle_degrees(input_components, readout_vectors[nearest_outputs]).tolist()
    return [
        DictionaryEntry(
            word=values.tokens.labels[token],
            count=count,
            translation=readouts.labels[top_outputs[row]],
            nearest=readouts.labels[nearest_outputs[row]],
            degrees=angles[row],
        )
        for row, (token, count) in enumerate(common_tokens)
    ]


def distinctive_partners(pairs: Iterable[tuple[str, str]], count: int) -> dict[str, str]:
    """Derive a dictionary from parallel text alone, to check an implied dictionary against.

    Each of the `count` commonest source words gets the target word with which it has the highest Dice coefficient over
    the pairs. The texts are split at spaces, and a word has a letter or a digit in it.
    """
    word_pairs = [(_words(source), set(_words(target))) for source, target in pairs]
    source_frequencies = Counter[str]()
    for source, _ in word_pairs:
        source_frequencies.update(source)
    common_words = dict(source_frequencies.most_common(count))

    # These count pairs, not occurrences.
    source_counts = Counter[str]()
    target_counts = Counter[str]()
    joint_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for source, target in word_pairs:
        target_counts.update(target)
        for word in common_words.keys() & source:
            source_counts[word] += 1
            joint_counts[word].update(target)

    partners = {}
    for word in common_words:
        # Sorted, so that a tie goes to the first in the alphabet.
        candidates = sorted(joint_counts[word].items())
        dice = {other: 2 * joint / (source_counts[word] + target_counts[other]) for other, joint in candidates}
        if dice:
            partners[word] = max(dice, key=dice.__getitem__)
    return partners


def _words(text: str) -> list[str]:
    return [word for word in text.split() if any(map(str.isalnum, word))]


def compare_readouts(activations: Activations, readouts: Readouts) -> TwoReadouts | None:
    """Compare the readouts of the context with those of the decoder's state, in a model that has both (section B.5)."""
    if activations.attention is None or readouts.of_context is None or readouts.of_state is None:
        return None
    context_readouts = readouts.of_context[readouts.ordinary]
    state_readouts = readouts.of_state[readouts.ordinary]
    step_mask = activations.outputs.ordinary
    if len(context_readouts) < 2 or not step_mask.any():
        return None
    degrees_between = None
    if context_readouts.shape == state_readouts.shape:
        degrees_between = float(angle_degrees(context_readouts, state_readouts)[:_OUTPUTS_COMPARED].mean())
    return TwoReadouts(
        degrees_between=degrees_between,
        degrees_among_context=_mean_pairwise_angle(context_readouts[:_OUTPUTS_COMPARED]),
        degrees_among_state=_mean_pairwise_angle(state_readouts[:_OUTPUTS_COMPARED]),
        context_margin=_mean_logit_margin(activations.attention.contexts[step_mask], context_readouts),
        state_margin=_mean_logit_margin(activations.decoder.vectors[step_mask], state_readouts),
    )


def _mean_pairwise_angle(vectors: Float[Tensor, "token width"]) -> float:
    first, second = torch.triu_indices(len(vectors), len(vectors), 1)
    return float(angle_degrees(vectors[first], vectors[second]).mean())


def _mean_logit_margin(vectors: Float[Tensor, "step width"], readouts: Float[Tensor, "token width"]) -> float:
    """Return the mean over the steps of the largest logit less the second largest."""
    top_logits = torch.cat([(chunk @ readouts.T).topk(2).values for chunk in vectors.split(_STEPS_PER_CHUNK)])
    return float((top_logits[:, 0] - top_logits[:, 1]).mean())
