"""Regular expressions with Unicode's properties, from a stored table.

The runtime has no `regex` package, and a model should cut its text in the same way under every version of Python.
`make reference` writes the table from that package.
"""

import json
import re
from functools import cache
from pathlib import Path

TABLE_FILE = Path(__file__).with_name("unicode.json")

# Each property by its name here, as `regex` spells it.
PROPERTIES = {
    **{name: rf"\p{{{name}}}" for name in ("L", "Lu", "Ll", "Lm", "M", "No", "Sk", "Han")},
    "Word": r"\w",  # unlike that of the standard library, it has the combining marks
    # An accent, a tone mark or a vowel point. The virama is left out, since it changes the consonant.
    "Accent": r"[[\p{Mn}&&\p{Diacritic}]--\p{ccc=Virama}]",
    "Unspaced": (  # the scripts that put no spaces between words
        r"[\p{Han}\p{Yi}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Tai_Tham}"
        r"\p{New_Tai_Lue}\p{Javanese}\p{Balinese}]"
    ),
}


@cache
def unicode_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a pattern that has `\\p{NAME}` inside its square brackets, for names in `PROPERTIES`."""
    return re.compile(re.sub(r"\\p\{(\w+)\}", lambda found: _ranges(found[1]), pattern))


@cache
def _ranges(name: str) -> str:
    spans = (span.split("-") for span in _table()[name].split())
    return "".join(f"{re.escape(chr(int(first, 16)))}-{re.escape(chr(int(last, 16)))}" for first, last in spans)


@cache
def _table() -> dict[str, str]:
    return json.loads(TABLE_FILE.read_bytes())
