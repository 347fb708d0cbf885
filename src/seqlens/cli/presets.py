"""The `seqlens presets` command, which lists the presets or prints one."""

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
    summaries = list_presets()
    width = max(map(len, summaries))
    for preset, summary in summaries.items():
        print(f"{preset:<{width}}  {summary}")
