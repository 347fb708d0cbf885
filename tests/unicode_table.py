"""Writes the table of Unicode properties that seqlens.core.unicode reads. Run it with `make reference`."""

import json
import sys

import regex

from seqlens.core.unicode import PROPERTIES, TABLE_FILE

ALL_CHARACTERS = "".join(map(chr, range(sys.maxunicode + 1)))


def spans(pattern):
    runs = regex.finditer(f"{pattern}+", ALL_CHARACTERS, regex.V1)
    return " ".join(f"{run.start():X}-{run.end() - 1:X}" for run in runs)


if __name__ == "__main__":
    TABLE_FILE.write_text(json.dumps({name: spans(pattern) for name, pattern in PROPERTIES.items()}, indent=1) + "\n")
