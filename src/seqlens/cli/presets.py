"""seqlens presets"""

from seqlens.presets import list_presets, preset_text


def presets(name: str | None = None, /) -> None:
    """List the presets, or print one as TOML that --config accepts.

    Parameters
    ----------
    name
        The preset to print.
    """
    if name is not None:
        print(preset_text(name), end="")
        return
    for each, summary in list_presets().items():
        print(f"{each:<14}{summary}")
