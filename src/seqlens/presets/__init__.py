"""Named configurations: one TOML file each, whose first line is a comment that says what it is."""

from importlib.resources import files

from seqlens.core.errors import SeqlensError, suggest


def list_presets() -> dict[str, str]:
    """Return the name of each preset, with a line that says what it is."""
    file_names = [entry.name for entry in files(__name__).iterdir()]
    names = sorted(name.removesuffix(".toml") for name in file_names if name.endswith(".toml"))
    return {name: _read(name).splitlines()[0].removeprefix("# ") for name in names}


def preset_text(name: str) -> str:
    """Return a preset as TOML. It has the key `preset`, so as a configuration file it trains what the preset does."""
    if name not in list_presets():
        raise SeqlensError(f"There is no preset {name}. {suggest(name, list_presets())}")
    comment, _, options = _read(name).partition("\n\n")
    if options.startswith("["):
        options = "\n" + options
    return f'{comment.rstrip()}\n\npreset = "{name}"\n{options}'


def _read(name: str) -> str:
    return files(__name__).joinpath(f"{name}.toml").read_text(encoding="utf-8")
