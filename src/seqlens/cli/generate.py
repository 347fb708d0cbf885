"""The `seqlens generate` command, which samples, interpolates or fills in texts."""

from collections.abc import Mapping
from typing import Annotated

from cyclopts import Parameter

from seqlens.cli.flags import Device, LoadFlags, Texts
from seqlens.cli.output import one_line
from seqlens.core.errors import SeqlensError

_DEFAULT_INTERPOLATION_STEPS = 7


def generate(
    model: str,
    /,
    *,
    count: int | None = None,
    prefix: Annotated[str, Parameter(show_default=False, allow_leading_hyphen=True)] = "",
    text: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: int | None = None,
    between: Annotated[tuple[str, str] | None, Parameter(negative="")] = None,
    fill: Texts = None,
    beam: int | None = None,
    device: Device = "auto",
) -> None:
    """Sample random texts, interpolate between two texts, or fill the gaps in a text. Each result is one line.

    Parameters
    ----------
    model
        A model folder.
    count
        How many texts: 1 by default, or 7 with --between.
    prefix
        Text that each sample starts with.
    text
        The input to answer, for a model that is neither a language model nor a VAE.
    temperature
        Below 1, likely tokens are likelier still; 0 always takes the likeliest.
    top_k
        Draw only among this many likeliest tokens.
    top_p
        Draw only among the likeliest tokens that together have this probability.
    seed
        The same seed gives the same texts. By default each call gives others.
    between
        Two texts. An autoencoder decodes evenly spaced latent codes, from that of the first to that of the second.
    fill
        A text with _ in place of each missing word. May be repeated.
    beam
        For --fill: hypotheses kept at each step. 15 by default.
    """
    flags = {
        "--prefix": prefix or None,
        "--text": text,
        "--temperature": temperature,
        "--top-k": top_k,
        "--top-p": top_p,
        "--seed": seed,
        "--count": count,
        "--beam": beam,
        "--between": between,
    }
    if fill:
        _refuse_unused_flags(flags, "--fill", used={"--beam"})
    elif between:
        _refuse_unused_flags(flags, "--between", used={"--between", "--count"})
    else:
        _refuse_unused_flags(flags, "sampling", used=flags.keys() - {"--beam"})

    loaded = LoadFlags(device=device).load(model)
    if fill:
        outputs = loaded.fill(fill, beam=beam)
    elif between:
        if count is None:
            count = _DEFAULT_INTERPOLATION_STEPS
        outputs = loaded.interpolate(*between, count)
    else:
        if count is None:
            count = 1
        if temperature is None:
            temperature = 1.0
        outputs = loaded.generate(
            count, prefix=prefix, text=text, temperature=temperature, top_k=top_k, top_p=top_p, seed=seed
        )

    for output in outputs:
        print(one_line(output))


def _refuse_unused_flags(flags: Mapping[str, object], mode: str, used: set[str]) -> None:
    """Raise an error for the first flag that was given but has no effect in this mode."""
    for flag, value in flags.items():
        if value is not None and flag not in used:
            raise SeqlensError(f"{flag} has no effect with {mode}. Leave it out.")
