"""Taking a folder for a run: one writer at a time, and nothing is lost that the user did not give up."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from seqlens.core.errors import SeqlensError
from seqlens.core.files import PARTIAL_SUFFIX
from seqlens.core.model_files import model_output_folder
from seqlens.core.option_names import option
from seqlens.workflows.folder.clear import run_files
from seqlens.workflows.folder.layout import ModelFolder


@contextmanager
def lock_folder(folder: ModelFolder, resume: bool, overwrite: bool) -> Iterator[None]:
    """Hold a folder for one run, after checking that the run would replace nothing without leave.

    A folder that was made here is removed again if the run ends before it has saved anything.
    """
    path = model_output_folder(folder.path)
    existed = path.exists()
    _refuse_other_files(folder)
    lock = _acquire(path)
    try:
        is_trained = folder.holds_a_run() or folder.restart(1).holds_a_run()
        if is_trained and not (resume or overwrite):
            raise SeqlensError(
                f"{path} already holds a model. Add {option('resume', True)} to go on with it or "
                f"{option('overwrite', True)} to replace it, or choose another {option('out')}."
            )
        _remove_partial_files(folder)
        yield
    finally:
        lock.release()
        if not existed and not folder.config_file.exists() and not folder.restarts_folder.exists():
            with suppress(OSError):
                Path(lock.lock_file).unlink(missing_ok=True)
                path.rmdir()


def _refuse_other_files(folder: ModelFolder) -> None:
    """Refuse a folder that is not a model's, if it has a file of a name that a run would write."""
    if folder.is_ours():
        return
    written = [folder.config_file]
    if not folder.has_unfinished_restarts():
        written += run_files(folder)
        for run in [*folder.restarts(), *folder.later_members()]:
            written += [run.config_file, *run_files(run)]
    for file in written:
        if file.exists():
            raise SeqlensError(
                f"{folder.path} is not a seqlens model folder, and a run would replace {file}. "
                f"Choose another {option('out')}."
            )


def _acquire(path: Path) -> FileLock:
    lock = FileLock(path / ".seqlens.lock")
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise SeqlensError(
            f"Another run is writing to {path}. Wait for it, or choose another {option('out')}."
        ) from None
    except OSError as error:
        raise SeqlensError(f"Cannot write to {path}: {error.strerror}. Choose another {option('out')}.") from error
    return lock


def _remove_partial_files(folder: ModelFolder) -> None:
    """Remove the temporary files that a killed run was writing."""
    runs = [folder, *folder.restarts(), *folder.later_members()]
    for parent in {file.parent for run in runs for file in run_files(run)}:
        for partial in parent.glob(f".*{PARTIAL_SUFFIX}"):
            partial.unlink()
