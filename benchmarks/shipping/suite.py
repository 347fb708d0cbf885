"""The suite `shipping`: ONNX exports, control over the output, and the server. It needs Linux."""

from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial

from benchmarks.common.rows import Figures, Job, Row, Suite, at_least, at_most
from benchmarks.shipping import controls, exports, serving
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
_GLOSSARY = [at_least("Terms that appear, %", 99), at_least("BLEU gained", 0)]
_CLIENTS = [at_least("Ratio", 3, aim=8)]
_ENDURANCE = [
    at_most("Good requests without their answer", 0),
    at_most("Malformed requests not refused", 0),
    at_most("Memory growth", 1.05),
]


def _translating(measure: Callable[..., Figures], job: Job) -> Figures:
    return measure(MULTI30K.folder(job), job, "test" if job.options.split == "test" else "valid")


def _served(measure: Callable[..., Figures], is_exported: bool, job: Job) -> Figures:
    folder = CMUDICT.export(job, "float32") if is_exported else CMUDICT.folder(job)
    return measure(folder, CMUDICT.task(job).inputs, job)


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
    Row("controls/glossary", partial(_translating, controls.glossary), _GLOSSARY),
    Row("controls/sentences", partial(_translating, controls.split_sentences), [at_most("BLEU lost", 1)]),
    Row("controls/copy-through", partial(_translating, controls.copy_through)),
    Row("clients/torch", partial(_served, serving.clients, False), _CLIENTS),
    Row("clients/onnx", partial(_served, serving.clients, True), _CLIENTS),
    Row("endurance/torch", partial(_served, serving.endurance, False), _ENDURANCE),
    Row("endurance/onnx", partial(_served, serving.endurance, True), _ENDURANCE),
]


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="what is scored (%(default)s)")


SUITE = Suite(lambda options: ROWS, _add_options)
