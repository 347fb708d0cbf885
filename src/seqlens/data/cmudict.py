"""The CMU pronouncing dictionary, prepared for the demo and the benchmarks."""

import random
import re
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from seqlens.core.errors import missing_extra

_SPLIT_SEED = 0


def cmudict_splits() -> dict[str, list[tuple[str, str]]]:
    """Alphabetic words with their first pronunciation, without stress, split 90/5/5 into train, valid and test."""
    try:
        # The package's code is GPL and its data BSD, so the file is read and the package never imported.
        path = Path(str(distribution("cmudict").locate_file("cmudict/data/cmudict.dict")))
    except PackageNotFoundError:
        raise missing_extra("The demo", "demo") from None
    entries = (line.partition("#")[0].split() for line in path.read_text(encoding="utf-8").splitlines())
    # Further pronunciations are listed as "word(2)", so they drop out with the other non-alphabetic entries.
    pairs = [
        (word, " ".join(phone.rstrip("012") for phone in phones))
        for word, *phones in entries
        if re.fullmatch("[a-z]+", word)
    ]
    random.Random(_SPLIT_SEED).shuffle(pairs)
    held = len(pairs) // 20
    return {"train": pairs[2 * held :], "valid": pairs[:held], "test": pairs[held : 2 * held]}
