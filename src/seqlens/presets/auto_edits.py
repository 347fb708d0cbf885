"""What `auto` chooses for a few pairs of words: an ensemble of edit transducers.

The constants were chosen on validation data, of the sets in docs/results.md and of samples of the larger ones.
"""

import math

from seqlens.presets.auto import Request, choose_soft, training_seconds
from seqlens.presets.auto_tokens import Table, is_calculation

_MAX_PAIRS = 3000
# Up to here one transducer is about as good as soft attention, and minutes buy one for each core.
_MAX_PAIRS_IN_MINUTES = 10_000
_MAX_MEAN_CHARACTERS = 30  # of the sources. The cost of a pair is the product of its two lengths.
_MAX_CHARACTERS = 200
_MAX_SYMBOLS = 300
_IN_ORDER = 0.6
_COPIES_IN_ORDER = 0.3  # affixes of many lengths blur the places of a stem
_MAX_MOVED = 0.25
_REPEATED = 0.1  # from this share on, the pairs are running text, whose common words are best looked up

_MAX_NETWORKS = 8
_NETWORKS_WITHOUT_BUDGET = 4
_STEPS_FOR_100_PAIRS = 800
_STEP_FLOPS = 3e8  # whatever its batch, a step takes as long as this many operations
_TOKEN_FLOPS = 1e6  # and this many more for each target token
_DEEPER_COST = 1.8  # the factor on both for a second layer and SOAP
_TRAINING_SHARE = 0.8  # of the time; each network adds to the cost of the final scores


def suits_edits(request: Request) -> bool:
    """Return whether the data is few pairs of words, and the targets follow the order of their sources."""
    profile = request.profile
    if not request.task.reads_plain_pairs or request.are_sentences or is_calculation(profile):
        return False
    if request.tokens["source"]["kind"] != "characters" or profile.source.characters > _MAX_MEAN_CHARACTERS:
        return False
    target_symbols = profile.target.decomposed_alphabet
    if request.tokens["target"]["kind"] == "symbols":
        target_symbols = profile.target.distinct_words
    max_pairs = _MAX_PAIRS
    if request.asked.minutes and not request.copies:
        max_pairs = _MAX_PAIRS_IN_MINUTES
    return (
        _distinct_pairs(request) <= max_pairs
        and profile.longest <= _MAX_CHARACTERS
        and max(profile.source.decomposed_alphabet, target_symbols) <= _MAX_SYMBOLS
        and profile.order >= (_COPIES_IN_ORDER if request.copies else _IN_ORDER)
        and profile.moved <= _MAX_MOVED
    )


def choose_edits(request: Request) -> Table:
    """Return a layer of the configuration whose networks are edit transducers."""
    layer = choose_soft(request)
    pairs = _distinct_pairs(request)
    hundreds = max(1, pairs / 100)
    batch_tokens = 50 * math.ceil(round(16 * hundreds**0.3) * request.target_length / 50)
    steps = round(_STEPS_FOR_100_PAIRS * hundreds**0.3)
    # Without this noise, a network tells a few words apart by their letters, and learns each by heart.
    noise = {"source_unknown": round(0.1 / hundreds**0.5, 2), "target_unknown": round(0.3 / hundreds**0.5, 2)}

    layer["model"] = {
        "width": 32,
        "dropout": round(0.3 / max(1, pairs / 1000) ** 0.1, 2),
        "noise": noise,
        "tie_embeddings": "none",
        "encoder": {"kind": "recurrent", "hidden": 64, "shortcuts": True},
        "decoder": {"kind": "plain", "hidden": 64},
        "output": {"kind": "edits", "copy_action": request.copies},
    }
    layer["training"] |= {
        "batch_tokens": batch_tokens,
        "optimizer": "adam",
        "learning_rate": 0.02,
        "weight_decay": 0.1,
        "copy_variants": 0,
        "keep": "last",  # a few held-out pairs cannot tell the best weights from lucky ones
        "learn_held_out": True,
        "remember": request.profile.repeated >= _REPEATED,
    }
    if not request.copies:  # every letter and its context matter
        layer["model"]["noise"] = {"source_unknown": 0.02}
        layer["model"]["encoder"]["layers"] = 2
        layer["training"] |= {"optimizer": "soap", "learning_rate": 0.01}
    if request.asked.minutes:
        # Beyond these steps a network only learns its pairs by heart, and more minutes would give a worse model.
        useful_steps = _STEPS_FOR_100_PAIRS * hundreds
        layer["training"]["max_epochs"] = math.ceil(useful_steps * batch_tokens / (pairs * request.target_length))
    layer["training"] |= _spend_budget(request, steps, batch_tokens)
    return layer


def _distinct_pairs(request: Request) -> float:
    return request.profile.examples * (1 - request.profile.repeated)


def _spend_budget(request: Request, steps: int, batch_tokens: int) -> Table:
    """Spend minutes on as many networks as can get these steps. Steps and epochs are for one network."""
    asked = request.asked
    if asked.steps or asked.epochs or asked.restarts > 1:
        return {}
    if not asked.minutes:
        return {"steps": steps, "ensemble": _NETWORKS_WITHOUT_BUDGET}
    cores = min(request.machine.cores, _MAX_NETWORKS)
    seconds = steps * (_STEP_FLOPS + _TOKEN_FLOPS * batch_tokens) / request.machine.core_flops
    if not request.copies:
        seconds *= _DEEPER_COST
    turns = max(1, math.floor(_TRAINING_SHARE * training_seconds(asked) / seconds))
    return {"ensemble": cores * min(turns, _MAX_NETWORKS // cores)}
