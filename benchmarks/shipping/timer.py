"""Times one model on one core, in a process of its own: `timer.py KIND FOLDER WORDS OUTPUT`."""

import json
import logging
import os
import sys
import time
from pathlib import Path

_SINGLE_WORDS = 500
_BATCH_SIZES = (None, 128, 256)  # the best counts


def main(kind: str, folder: str, words_file: str, output: str) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["OMP_NUM_THREADS"] = "1"
    if kind == "plain":  # as on a machine without a C compiler
        from seqlens.core.fast_paths import KERNELS

        os.environ["SEQLENS_PLAIN"] = ",".join(KERNELS)
    logging.disable(logging.WARNING)
    import seqlens

    model = seqlens.load(folder) if kind in ("torch", "plain") else seqlens.ExportedModel(folder)
    words = Path(words_file).read_text().splitlines()
    some = words[:: len(words) // _SINGLE_WORDS]
    model.predict(some)
    seconds = {}
    for name, beam in (("greedy", 1), ("beam", 5)):
        start = time.perf_counter()
        for word in some:
            model.predict([word], beam=beam)
        seconds[name] = (time.perf_counter() - start) / len(some)
    whole_set = []
    for batch_size in _BATCH_SIZES:
        start = time.perf_counter()
        model.predict(words, beam=1, batch_size=batch_size)
        whole_set.append(time.perf_counter() - start)
    seconds["batch"] = min(whole_set) / len(words)
    Path(output).write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
