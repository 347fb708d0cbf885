"""Taking a folder for a run: one writer at a time, and nothing lost that the user did not give up."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from seqlens.core.errors import SeqlensError
from seqlens.core.files import PARTIAL_SUFFIX, output_folder
from seqlens.data.corpus import ATTACHMENT_FILE_NAMES, FILE_NAMES
from seqlens.data.media.loader import BACKBONE_FILES
from seqlens.data.tokens.media import BACKBONE_FOLDER
from seqlens.report.save import report_files
from seqlens.workflows.folder.layout import ModelFolder


@contextmanager
def claim(folder: ModelFolder, resume: bool, overwrite: bool) -> Iterator[None]:
    path = output_folder(folder.path)
    existed = path.exists()
    first_restart = ModelFolder(folder.restarts_folder / "1")
    written = [folder.config_file, *run_files(folder), *[folder.restarts_folder] * (not first_restart.is_ours())]
    if not folder.is_ours() and (foreign := [file for file in written if file.exists()]):
        raise SeqlensError(
            f"{path} is not a seqlens model folder, and a run would replace {foreign[0]}. Choose another --out."
        )
    lock = FileLock(path / ".seqlens.lock")
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise SeqlensError(f"Another run is writing to {path}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise SeqlensError(f"Cannot write to {path}: {error.strerror}. Choose another --out.") from error
    try:
        trained = folder.weights_file, folder.checkpoint_file, first_restart.checkpoint_file
        if any(file.exists() for file in trained) and not (resume or overwrite):
            raise SeqlensError(
                f"{path} already holds a model. Add --resume to go on with it or --overwrite to replace it, "
                "or choose another --out."
            )
        for parent in {file.parent for file in run_files(folder)}:
            for partial in parent.glob(f".*{PARTIAL_SUFFIX}"):  # what a killed run was writing
                partial.unlink()
        yield
    finally:
        lock.release()
        if not existed and not folder.config_file.exists():
            with suppress(OSError):
                Path(lock.lock_file).unlink(missing_ok=True)
                path.rmdir()


def clear(folder: ModelFolder, inputs: Collection[Path]) -> None:
    """Remove what an earlier run wrote, unless it is among the resolved paths that this one reads."""
    for file in run_files(folder):
        if file.resolve() not in inputs:
            file.unlink(missing_ok=True)


def corpus_files(folder: ModelFolder) -> list[Path]:
    return [folder.checkpoint_folder / name for name in reversed(ATTACHMENT_FILE_NAMES + FILE_NAMES)]


def run_files(folder: ModelFolder) -> list[Path]:
    """All that a run writes beside config.json, in an order that is safe to delete in."""
    return [
        folder.checkpoint_file,
        *corpus_files(folder),
        folder.weights_file,
        folder.tokenizers_file,
        *(folder.path / BACKBONE_FOLDER / name for name in BACKBONE_FILES),
        folder.metrics_file,
        folder.held_out_file,
        folder.feature_weights_file,
        folder.phrase_table_file,
        folder.reordering_table_file,
        folder.arpa_file,
        *report_files(folder.report_folder),
    ]
