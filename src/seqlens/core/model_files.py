"""Telling the files that a model needs from others in its folder, so that no command's output replaces one."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from seqlens.core.errors import SeqlensError
from seqlens.core.files import check_writable_file, output_folder
from seqlens.core.option_names import option

FORMAT = "seqlens"  # in config.json: the value of `format`, and in that of a fine-tuned model the key of our part
EXPORT_FILE = "seqlens.json"  # marks an exported folder

# Paths within a model's folder. `ModelFolder` in workflows/folder/ writes them, and a test keeps the two in step.
_OF_SEQLENS = (
    "config.json", "tokenizers.json", "model.safetensors", "metrics.jsonl", "held-out.jsonl", ".seqlens.lock",
    "wordlist.json", "remembered.jsonl", "confidence.json", "ngrams.safetensors",
    "checkpoint/state.safetensors", "checkpoint/corpus.*", "backbone/*", "tensorboard/events.out.tfevents.*",
    "report/report.html", "report/summary.json", "report/.figures", "report/figures/*.svg",
    "phrases/phrase-table.gz", "phrases/reordering-table.gz", "phrases/lm.arpa", "phrases/weights.json",
)  # fmt: skip
# Those of transformers and of exports.
_OF_OTHERS = (
    "config.json", "*_config.json", "*.safetensors", "*model*.bin", "*.index.json", "*.h5", "*.msgpack", "*.onnx",
    "tokenizer.json", "*vocab.json", "vocab.txt", "*vocabulary.json", "merges.txt", "*.spm", "*.model",
    "special_tokens_map.json", "added_tokens.json", "normalizer.json",
    EXPORT_FILE, "lexicon.json", "weights.bin", "ngrams.npz",
)  # fmt: skip
_DEEPEST = 3  # folders between a model's file and its config.json
_MAX_LINKS = 40
_OUR_FORMAT = re.compile(rb'"format"\s*:\s*"%s"' % FORMAT.encode())


def names_our_format(config: bytes) -> bool:
    """Return whether the text of a config.json, which need not be whole, says that seqlens wrote it."""
    return bool(_OUR_FORMAT.search(config))


def output_file(
    out: str | os.PathLike[str],
    name: str = "out",
    inputs: Iterable[object] = (),
    models: Iterable[str | Path | None] = (),
) -> Path:
    """Check that a file can be written and that nothing is lost by it, before the long work. Nothing is made.

    Args:
        out: The file, which need not exist.
        name: The option that gave it.
        inputs: What the command reads.
        models: The folders of the models in use.

    Returns:
        The file's path.
    """
    refuse_to_overwrite_inputs(out, inputs, models)
    path = Path(out).expanduser()
    check_writable_file(path, name)
    return path


def model_output_folder(out: str | os.PathLike[str], name: str = "out") -> Path:
    """Check a folder for a model as `output_folder` does. One with an export would go on opening as that export."""
    folder = output_folder(out, name=name)
    if (folder / EXPORT_FILE).exists():
        raise SeqlensError(f"{folder} holds an exported model. Choose another {option(name)}.")
    return folder


def refuse_to_replace_model(output: str | os.PathLike[str], models: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Raise an error if writing a file would replace a file of any model. Other names in a model's folder are free.

    Args:
        output: The file to be written.
        models: The folders of the models in use, whose files may be links to other places.
    """
    path = Path(output).expanduser()
    for name in _names_of(path):
        for folder in name.parents[:_DEEPEST]:
            if _belongs_to(folder, name):
                raise _would_replace(output, folder)
    if not path.is_file():
        return
    for folder in (Path(model).expanduser() for model in models):
        for file in (*folder.glob("*"), *folder.glob("*/*")):
            if file.is_file() and file.samefile(path) and _belongs_to(folder, file):
                raise _would_replace(output, folder)


def refuse_to_overwrite_inputs(
    output: str | os.PathLike[str] | None, inputs: Iterable[object], models: Iterable[str | Path | None] = ()
) -> None:
    """Raise an error if the output would overwrite an input file, or a file of these models or of any other.

    An input that is no path, such as a list of pairs, is passed over.
    """
    if not output:
        return
    refuse_to_replace_model(output, filter(None, models))
    output_path = Path(output).expanduser()
    if not output_path.is_file():
        return
    input_paths = [Path(name).expanduser() for name in inputs if isinstance(name, str | os.PathLike)]
    for path in input_paths:
        if path.exists() and path.samefile(output_path):
            raise SeqlensError(f"{output} is an input file. Choose another output, so that the input is kept.")


def _names_of(path: Path) -> Iterator[Path]:
    """Yield a path and each link that it leads through, since a model's file may itself be a link."""
    for _ in range(_MAX_LINKS):
        yield path.absolute()
        path = Path(os.path.realpath(path.parent), path.name)
        yield path
        if not path.is_symlink():
            return
        path = path.parent / path.readlink()


def _belongs_to(folder: Path, file: Path) -> bool:
    # Lower case, for the file systems that ignore case.
    name = file.relative_to(folder).as_posix().lower()
    is_named_as_ours = any(fnmatchcase(name, pattern) for pattern in _OF_SEQLENS)
    is_named_as_others = file.parent == folder and any(fnmatchcase(name, pattern) for pattern in _OF_OTHERS)
    if not (is_named_as_ours or is_named_as_others):
        return False
    # Until a run has chosen among its restarts, only they have a config.json.
    config = _content(folder / "config.json") or _content(folder / "restarts" / "1" / "config.json")
    is_of_transformers = b'"model_type"' in config
    if names_our_format(config):
        return is_named_as_ours or (is_named_as_others and is_of_transformers)
    return is_named_as_others and (is_of_transformers or (folder / EXPORT_FILE).exists())


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""


def _would_replace(output: str | os.PathLike[str], folder: Path) -> SeqlensError:
    return SeqlensError(f"{output} is a file of the model in {folder}. Choose another name, so that the model is kept.")
