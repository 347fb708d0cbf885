"""The public names that the code declares: commands and flags, functions and arguments, and configuration keys."""

import dataclasses
import inspect
from collections.abc import Iterator

import seqlens
from seqlens.cli import app
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.registry import Registry, Settings
from seqlens.data.tasks import TASKS
from seqlens.phrases.config import PhraseConfig
from seqlens.presets import list_presets
from seqlens.workflows.config import Config
from seqlens.workflows.fine_tuning_config import FineTuningConfig

METHODS = {
    "Audit": "suspects save",
    "Diagnosis": "summary save",
    "Model": "predict search evaluate score embed generate interpolate fill report trace intervene show save",
    "Explanation": "heads summary save terms components",
    "Components": "load save terms",
    "Difference": "heads summary save",
    "Comparison": "summary save",
    "Embedding": "save neighbours plot",
    "Alignment": "lines",
    "ExportedModel": "__init__ predict search",
    "Vocabulary": "__init__",
    "ReadOptions": "__init__",
}


def commands() -> Iterator[str]:
    for command in (name for name in app if not name.startswith("-")):
        yield f"command {command}"
        for argument in app[command].assemble_argument_collection(default_parameter=app.default_parameter):
            if argument.index is not None and argument.field_info.is_positional_only:
                yield f"command {command} {argument.field_info.name.upper()} at {argument.index}"
            yield from (f"command {command} {name}" for name in argument.names if name.startswith("--"))


def arguments(name: str, function: object) -> Iterator[str]:
    yield f"python {name}"
    if inspect.isfunction(function):
        given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
        for place, each in enumerate(given):
            if each.kind == each.KEYWORD_ONLY:
                yield f"python {name}({each.name})"
            else:
                yield f"python {name}({each.name}) at {place}"


def python() -> Iterator[str]:
    for name in seqlens.__all__:
        yield from arguments(name, getattr(seqlens, name))
        for method in METHODS.get(name, "").split():
            yield from arguments(f"{name}.{method}", getattr(getattr(seqlens, name), method))
    for result in (Example, Prediction, Candidate):
        yield from (f"python {result.__name__}.{field.name}" for field in dataclasses.fields(result) if field.repr)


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


def names() -> Iterator[str]:
    yield from commands()
    yield from python()
    yield from keys(Config, "")
    yield from keys(PhraseConfig, "phrase-based.")
    yield from keys(FineTuningConfig, "fine-tuned.")
    for name in TASKS:
        yield f"task {name}"
        yield from keys(TASKS[name], f"task={name}.")
    yield from (f"preset {name}" for name in list_presets())
