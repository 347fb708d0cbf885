"""Named configurations: a TOML file each, whose first comment line says what it is."""

from importlib.resources import files

from seqlens.core.errors import SeqlensError, suggest


def list_presets() -> dict[str, str]:
    """Each preset's name and what it is."""
    names = sorted(
        entry.name.removesuffix(".toml") for entry in files(__name__).iterdir() if entry.name.endswith(".toml")
    )
    return {name: _text(name).partition("\n")[0].removeprefix("# ") for name in names}


def preset_text(name: str) -> str:
    """With the key `preset`, so that the text as a configuration file trains what the preset does."""
    if name not in list_presets():
        raise SeqlensError(f"There is no preset {name}. {suggest(name, list_presets())}")
    about, _, options = _text(name).partition("\n\n")
    return f'{about.rstrip()}\n\npreset = "{name}"\n' + "\n" * options.startswith("[") + options


def _text(name: str) -> str:
    return files(__name__).joinpath(f"{name}.toml").read_text(encoding="utf-8")
