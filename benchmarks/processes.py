"""Runs other programs, with their output kept in a log."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from benchmarks.errors import BenchmarkError


def run(command: Sequence[str | Path], log: Path) -> None:
    """Runs `command` on the CPU, in the log's folder."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "WANDB_MODE": "disabled"}
    # Without cached bytecode, a launch would mostly time Python's compiler.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with log.open("w") as output:
        status = subprocess.run(command, stdout=output, stderr=output, cwd=log.parent, env=environment).returncode
    if status:
        ending = "\n".join(log.read_text(errors="replace").splitlines()[-10:])
        raise BenchmarkError(f"{command[0]} ended with status {status}. The end of {log}:\n{ending}")
