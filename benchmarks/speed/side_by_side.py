"""Each system's last measurement for a row of `speed` or `score`, from which the row's figures are put together."""

from argparse import ArgumentParser
from collections.abc import Iterable, Sequence

from benchmarks.common.errors import BenchmarkError
from benchmarks.common.hardware import describe_hardware
from benchmarks.common.rows import Figures, Job
from benchmarks.common.workspace import Workspace
from benchmarks.speed.systems import SYSTEMS
from benchmarks.speed.systems.seqlens import Seqlens

OURS = Seqlens.name


def add_systems_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--systems", nargs="+", choices=list(SYSTEMS), help="measure only these, and use the others' last measurements"
    )


def start_afresh(job: Job, row: str) -> None:
    """Forget the row's measurements of the systems that `--systems` names, or of all without it."""
    for name in job.options.systems or SYSTEMS:
        job.workspace.forget(_key(row, name))


def save_measurement(workspace: Workspace, row: str, system: str, version: str, figures: Figures) -> None:
    workspace.save(_key(row, system), {"figures": figures, "version": version, "hardware": describe_hardware()})


def load_measurements(workspace: Workspace, row: str, required: Sequence[str] = ()) -> dict[str, Figures]:
    """Return the row's figures by system, leaving out those from other hardware. Raise if one `required` has none."""
    measurements = {}
    for name in SYSTEMS:
        record = workspace.load(_key(row, name))
        if record.get("hardware") == describe_hardware():
            measurements[name] = record["figures"]
    for name in required:
        if name not in measurements:
            raise BenchmarkError(f"{name} has not been measured for this row on this machine. Add it to --systems.")
    return measurements


def peers_of(measurements: dict[str, Figures]) -> Iterable[Figures]:
    return [figures for name, figures in measurements.items() if name != OURS]


def label_by_system(measurements: dict[str, Figures]) -> Figures:
    """Return the figures of all systems together, under names such as "eole: tokens/s"."""
    labelled = {}
    for system, figures in measurements.items():
        labelled |= {f"{system}: {name}": value for name, value in figures.items()}
    return labelled


def _key(row: str, system: str) -> str:
    return f"systems/{row}/{system}"
