"""The public surface, one promise a line. `python tests/compatibility/surface.py` adds what is new to surface.txt."""

import dataclasses
import inspect
from collections.abc import Iterator
from pathlib import Path

import seqlens
from seqlens.cli import app
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.registry import Registry, Settings
from seqlens.data.tasks import TASKS
from seqlens.phrases.config import PhraseConfig
from seqlens.presets import list_presets
from seqlens.workflows.config import Config

FILE = Path(__file__).with_name("surface.txt")
METHODS = {
    "Model": "predict search evaluate score embed generate interpolate fill report",
    "Explanation": "heads summary save",
    "Comparison": "summary save",
    "Embedding": "save neighbours plot",
    "Alignment": "lines",
    "ExportedModel": "__init__ predict",
    "Vocabulary": "__init__",
    "ReadOptions": "__init__",
}


def commands() -> Iterator[str]:
    for command in (name for name in app if not name.startswith("-")):
        yield f"command {command}"
        for argument in app[command].assemble_argument_collection():
            yield from (f"command {command} {name}" for name in argument.names if name.startswith("--"))


def arguments(name: str, function: object) -> Iterator[str]:
    yield f"python {name}"
    if inspect.isfunction(function):
        given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
        for place, each in enumerate(given):
            yield f"python {name}({each.name})" + f" at {place}" * (each.kind != each.KEYWORD_ONLY)


def python() -> Iterator[str]:
    for name in seqlens.__all__:
        yield from arguments(name, getattr(seqlens, name))
        for method in METHODS.get(name, "").split():
            yield from arguments(f"{name}.{method}", getattr(getattr(seqlens, name), method))
    for result in (Example, Prediction, Candidate):
        yield from (f"python {result.__name__}.{field.name}" for field in dataclasses.fields(result))


def keys(settings: type[Settings], path: str) -> Iterator[str]:
    """A family of kinds is listed once, under the name of its base class."""
    for name, field in settings.model_fields.items():
        if name == "kind":
            continue
        yield f"key {path}{name}"
        yield from (
            f"key {path}{name}={each}" for each in getattr(field.annotation, "__args__", ()) if isinstance(each, str)
        )
        inner = [field.annotation, *getattr(field.annotation, "__args__", ())]
        marks = [*field.metadata, *(mark for each in inner for mark in getattr(each, "__metadata__", ()))]
        if registry := next((mark for mark in marks if isinstance(mark, Registry)), None):
            family = "tokens" if path == "tokens." else name
            for kind in registry:
                yield f"kind {family}={kind}"
                yield from keys(registry[kind], f"{family}={kind}.")
        elif isinstance(field.default, Settings):
            yield from keys(type(field.default), "attention." if name == "attention" else f"{path}{name}.")


def surface() -> set[str]:
    tasks = (line for name in TASKS for line in (f"task {name}", *keys(TASKS[name], f"task={name}.")))
    presets = (f"preset {name}" for name in list_presets())
    return {*commands(), *python(), *keys(Config, ""), *keys(PhraseConfig, "phrase-based."), *tasks, *presets}


if __name__ == "__main__":
    promised = FILE.read_text().splitlines() if FILE.exists() else []
    FILE.write_text("".join(line + "\n" for line in sorted(surface().union(promised))))
