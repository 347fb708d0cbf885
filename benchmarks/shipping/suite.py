"""The suite `shipping`: ONNX exports, control over the output, and the server. It needs Linux."""

from argparse import ArgumentParser
from functools import partial

from benchmarks.common.rows import Row, Suite, at_least, at_most
from benchmarks.shipping import exports
from benchmarks.shipping.models import CMUDICT, MULTI30K, TURKISH

_FAITHFUL = [
    at_least("Same, greedy, %", 99.8, aim=100),
    at_least("Same, beam 5, %", 99.8, aim=100),
    at_most("Lost by int8", 0.5),
]
_FASTER = [
    at_least("Gain, greedy, float32", 5, aim=10),
    at_least("Gain, beam, float32", 3, aim=6),
    at_least("Gain, batch, float32", 1.3),
]

ROWS = [
    *(
        Row(f"fidelity/{each.name}", partial(exports.fidelity, each), _FAITHFUL)
        for each in (CMUDICT, TURKISH, MULTI30K)
    ),
    Row("speed/onnx", exports.speed, _FASTER),
    Row("speed/phonetisaurus", exports.phonetisaurus),
    Row(
        "environment", exports.environment, [at_most("Environment, MB", 200), at_most("Share of torch's launch", 0.25)]
    ),
]


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="what is scored (%(default)s)")


SUITE = Suite(lambda options: ROWS, _add_options)
