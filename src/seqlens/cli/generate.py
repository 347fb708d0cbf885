"""seqlens generate"""

from typing import Annotated

from cyclopts import Parameter

from seqlens.cli.flags import Device, Loading, Texts
from seqlens.cli.output import one_line
from seqlens.core.errors import SeqlensError

_STEPS_BETWEEN = 7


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
    """Write random texts, one a line; or the steps between two texts; or words for the gaps in one.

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
        Two texts. An autoencoder writes for evenly spaced codes from the first's to the second's.
    fill
        A text with _ in place of each missing word. May be repeated.
    beam
        For --fill: hypotheses kept at each step. 15 by default.
    """
    drawing = {"--prefix": prefix or None, "--text": text, "--temperature": temperature, "--top-k": top_k}
    given = drawing | {"--top-p": top_p, "--seed": seed, "--count": count, "--beam": beam, "--between": between}
    mode, takes = (
        ("--fill", {"--beam"})
        if fill
        else ("--between", {"--between", "--count"})
        if between
        else ("sampling", given.keys() - {"--beam"})
    )
    if unused := [flag for flag, value in given.items() if value is not None and flag not in takes]:
        raise SeqlensError(f"{unused[0]} has no effect with {mode}. Leave it out.")
    loaded = Loading(device=device).load(model)
    if fill:
        texts = loaded.fill(fill, beam=beam)
    elif between:
        texts = loaded.interpolate(*between, _STEPS_BETWEEN if count is None else count)
    else:
        temperature, count = 1.0 if temperature is None else temperature, 1 if count is None else count
        texts = loaded.generate(
            count, prefix=prefix, text=text, temperature=temperature, top_k=top_k, top_p=top_p, seed=seed
        )
    for each in texts:
        print(one_line(each))
