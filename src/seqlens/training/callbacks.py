"""What shows a run as it goes: a progress bar, log lines and TensorBoard."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, final

from seqlens.core.errors import missing_extra
from seqlens.core.log import log


class Status(NamedTuple):
    step: int
    fraction: float
    loss: float
    tokens_per_second: float
    seconds_left: float | None


class Callback:
    def on_step(self, status: Status) -> None:
        """Called a few times a second at most."""

    def validated(self, row: dict[str, Any]) -> None:
        """`row` is a line of metrics.jsonl."""


@final
class _Console(Callback):
    def __init__(self, bar: Any) -> None:
        self._bar, self._task = bar, bar.add_task("starting", total=None)
        self._score = self._left = ""

    def on_step(self, status: Status) -> None:
        self._left = "" if status.seconds_left is None else f"  {timedelta(seconds=round(status.seconds_left))} left"
        text = f"loss {status.loss:.3f}  {status.tokens_per_second:,.0f} tokens/s{self._score}{self._left}"
        self._bar.update(self._task, description=text, completed=status.fraction, total=1 if self._left else None)
        self._bar.refresh()

    def validated(self, row: dict[str, Any]) -> None:
        self._score = f"  {row['metric']} {row['valid_score']:.1f}"
        log.info(
            f"step {row['step']:>6}  epoch {row['epoch']:5.1f}  loss {row['train_loss']:.3f}  "
            f"{row['tokens_per_second']:,.0f} tokens/s  valid: loss {row['valid_loss']:.3f}"
            f"{self._score}{self._left}{'  saved' * row['best']}"
        )


@contextmanager
def console_callback() -> Iterator[Callback]:
    """A line for each validation, and on a terminal a bar as well."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    shown = (console.is_terminal or console.is_jupyter) and log.isEnabledFor(logging.INFO)
    columns = BarColumn(bar_width=16), TextColumn("{task.description}", markup=False)
    bar = Progress(
        *columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False, disable=not shown
    )
    if not shown:
        yield _Console(bar)
        return
    with bar:
        yield _Console(bar)


@final
class _TensorBoard(Callback):
    def __init__(self, writer: Any) -> None:
        self._writer = writer

    def on_step(self, status: Status) -> None:
        self._writer.add_scalar("step/loss", status.loss, status.step)

    def validated(self, row: dict[str, Any]) -> None:
        for name, value in row.items():
            if isinstance(value, float):
                self._writer.add_scalar(row["metric"] if name == "valid_score" else name, value, row["step"])


def require_tensorboard() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise missing_extra("--tensorboard", "tensorboard") from None
    return SummaryWriter


@contextmanager
def tensorboard_callback(folder: Path, first_step: int) -> Iterator[Callback]:
    # Purging hides what an earlier start logged after the checkpoint that this one resumes from.
    with require_tensorboard()(str(folder), purge_step=first_step) as writer:
        yield _TensorBoard(writer)
