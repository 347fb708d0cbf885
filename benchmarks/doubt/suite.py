"""The suite `doubt`: confidence, the audit of data, the report's advice, and inputs longer than those in training.

Nothing is fitted on test data. To choose settings, measure on other data with `--split dev`.
"""

from argparse import ArgumentParser

from benchmarks.common.rows import Row, Suite, at_least, at_most
from benchmarks.doubt.advice import cut_short
from benchmarks.doubt.audit import FindSpoiled, captions, french_words
from benchmarks.doubt.confidence import WordTasks, demo, sentences
from benchmarks.doubt.forecast import forecast
from benchmarks.doubt.length import FollowAdvice, generated, scan
from benchmarks.quality.small import cmudict, inflection, pronunciation, transliteration

_OTHER_WORDS = [(pronunciation, "fre", 3), (transliteration, "hi", 5), (inflection("low"), "turkish", 1)]
_CMUDICT = [
    at_most("Calibration error", 0.04, aim=0.02),
    at_least("AUROC", 0.83, aim=0.87),
    at_least("Their accuracy", 93.5),
]
_SPOILED = [at_least("Spoiled in the top, %", 80, aim=92)]
_RELATIVE = ("--set", "model.attention.weighting=relative", "--set", "search.max_extra=31")
_LONGER = [at_least("Accuracy", 90, aim=99)]

ROWS = [
    Row("confidence/demo", WordTasks([(demo, "english", 2)]), [*_CMUDICT, at_least("Answered, %", 30, aim=45)]),
    # Its validation words have one pronunciation and its test words all, so the threshold is stricter than it need be.
    Row("confidence/cmudict", WordTasks([(cmudict, "english", 10)]), _CMUDICT),
    Row("confidence/words", WordTasks(_OTHER_WORDS), [at_most("Calibration error", 0.06, aim=0.02)]),
    Row("confidence/sentences", sentences, [at_least("Ahead", 0, aim=0.1)]),
    Row("audit/words", FindSpoiled(french_words), _SPOILED),
    Row("audit/sentences", FindSpoiled(captions), _SPOILED),
    Row("advice", cut_short, [at_least("Right", 7, aim=8)]),
    *(Row(f"length/{task}", FollowAdvice(generated(task), 400), _LONGER) for task in ("copy", "reverse", "one-to-one")),
    Row("length/scan", FollowAdvice(scan, 2000, _RELATIVE), [at_least("Accuracy", 0, aim=90)]),
    Row("forecast", forecast),
]


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="what is scored (%(default)s)")


SUITE = Suite(lambda options: ROWS, _add_options)
