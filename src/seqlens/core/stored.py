"""Reading files that seqlens stored, so that damage gets a message that names the file, and in JSON the key."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from seqlens.core.entry import is_out_of_memory
from seqlens.core.errors import SeqlensError

if TYPE_CHECKING:
    from pydantic import ValidationError

Value = TypeVar("Value")
_MAX_SHOWN = 60  # characters of a value
_MAX_REASON_CHARACTERS = 200


class BadKey(ValueError):
    """A key of a stored file is missing, unknown or has a wrong value. The message is a sentence that names it."""

    @classmethod
    def missing(cls, key: str) -> "BadKey":
        return cls(f"{key} is missing.")

    @classmethod
    def value(cls, key: str, value: object, reason: str) -> "BadKey":
        return cls(f"{key or 'Its content'} cannot be {shown(value)}. {reason}")


def shown(value: object) -> str:
    """Spell a value as its JSON file does, cut short if it is long."""
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > _MAX_SHOWN:
        return text[:_MAX_SHOWN] + "…"
    return text


@contextmanager
def reading(file: Path, remedy: str = "Copy the whole model folder again, or train anew.") -> Iterator[None]:
    """Report any failure within this block as damage to `file`."""
    try:
        yield
    except BadKey as fault:
        raise SeqlensError(
            f"{file} is damaged, or an edit does not fit: {fault} Undo the edit, or copy the whole folder again."
        ) from None
    except Exception as error:  # safetensors and ONNX Runtime raise classes of their own
        if isinstance(error, SeqlensError | ImportError) or is_out_of_memory(error):
            raise
        reason = " ".join(str(error).split())[:_MAX_REASON_CHARACTERS]
        if isinstance(error, OSError) and error.strerror:
            reason = error.strerror
        raise SeqlensError(f"{file} is damaged or incomplete ({reason}). {remedy}") from error


def parse(kind: Any, saved: Any, *path: str) -> Any:
    """Turn JSON into a value of some type, or raise `BadKey`.

    Nothing is converted, so that neither true nor "1" passes for a number.

    Args:
        kind: Any type that pydantic validates, such as a dataclass or a table of settings.
        saved: What the file holds at this place.
        *path: The keys that lead to this place.
    """
    from pydantic import TypeAdapter, ValidationError  # which the runtime lacks

    adapter = TypeAdapter(kind)
    try:
        parsed = adapter.validate_python(saved)
    except ValidationError as error:
        raise _describe(error, saved, path) from None
    _check_unconverted(saved, adapter.dump_python(parsed, mode="json"), path)
    return parsed


def parse_key(kind: type[Value], saved: Any, *path: str) -> Value:
    """Like `parse`, for the value that some keys lead to within the JSON of a whole file."""
    for depth, name in enumerate(path):
        if not isinstance(saved, dict):
            raise BadKey.value(".".join(path[:depth]), saved, "It should be a dictionary.")
        if name not in saved:
            raise BadKey.missing(".".join(path[: depth + 1]))
        saved = saved[name]
    return parse(kind, saved, *path)


def _describe(error: "ValidationError", saved: Any, path: Sequence[str]) -> BadKey:
    fault = error.errors()[0]
    names = list(path)
    for name in fault["loc"]:
        # A location also names the members of a union, which are no keys.
        is_item = isinstance(saved, list) and isinstance(name, int) and name < len(saved)
        if is_item or (isinstance(saved, dict) and name in saved):
            saved = saved[name]
            names.append(str(name))
    if fault["type"].startswith("missing"):
        return BadKey.missing(".".join([*names, str(fault["loc"][-1])]))
    key = ".".join(names)
    if fault["type"] == "extra_forbidden":
        return _unknown(key)
    if fault["type"] == "value_error":
        return BadKey(f"{key}: {fault['ctx']['error']}".removeprefix(": "))
    expected = (
        fault["msg"].replace("Input should", "It should").partition(" or instance of")[0].partition(", unable")[0]
    )
    if fault["type"] == "dataclass_type":
        expected = "It should be a dictionary"
    return BadKey.value(key, saved, f"{expected}.")


def _check_unconverted(saved: Any, parsed: Any, path: Sequence[str]) -> None:
    if isinstance(saved, dict) and isinstance(parsed, dict):
        for name, value in saved.items():
            if name not in parsed:
                raise _unknown(".".join([*path, name]))
            _check_unconverted(value, parsed[name], [*path, name])
    elif isinstance(saved, list) and isinstance(parsed, list):
        if list(map(type, saved)) != list(map(type, parsed)) or saved != parsed:  # a vocabulary is long
            for index, (item, parsed_item) in enumerate(zip(saved, parsed, strict=False)):
                _check_unconverted(item, parsed_item, [*path, str(index)])
    elif _type_name(saved) != _type_name(parsed):
        raise BadKey.value(".".join(path), saved, f"It should be {_type_name(parsed)}.")


def _type_name(value: object) -> str:
    names = {bool: "true or false", int: "a number", float: "a number", str: "a string", list: "a list"}
    return names.get(type(value), "a dictionary")


def _unknown(key: str) -> BadKey:
    return BadKey(f"there is no key {key}, unless a later seqlens has added it.")
