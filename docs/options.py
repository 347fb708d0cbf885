"""Prints reference/options.md from the configuration classes. `make reference` runs it, and a test checks the page."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import get_args

from seqlens.core.registry import Part, Settings
from seqlens.data.tokens.config import SEGMENTERS
from seqlens.models.config import DECODERS, ENCODERS, ModelConfig
from seqlens.nn.attention import SCORES, WEIGHTINGS, AttentionConfig
from seqlens.nn.bottlenecks import BOTTLENECKS
from seqlens.nn.cells import CELLS
from seqlens.nn.embedding import INPUTS
from seqlens.nn.noise import NoiseConfig
from seqlens.nn.outputs import OUTPUTS
from seqlens.nn.positions import POSITIONS
from seqlens.phrases.config import PhraseConfig
from seqlens.search.config import SearchConfig
from seqlens.training.config import TrainingConfig
from seqlens.workflows.config import Config
from seqlens.workflows.fine_tuning_config import FineTuningConfig

INTRODUCTION = """# Options

This page lists every configuration key. `make reference` generates it from the source, so do not edit it by hand.

Set a key with `--set KEY=VALUE`, in a `--config` file, or with `settings=` in Python.
[Training](../guide/training.md#configuration) says how these combine. A default below applies only if neither `auto`
nor a preset chooses another value."""
PHRASE_BASED = """
## Phrase-based models

All the keys above are for neural models, which have `method = "neural"`. The preset `phrase-based` sets
`method = "phrase-based"`, and then the keys below apply instead. `seqlens align` takes the keys under `alignment`.
"""
FINE_TUNED = """
## Fine-tuned Hugging Face models

With a Hugging Face model as `--init`, only the keys below apply. The optimiser is always Adam.
"""
TABLES = {
    "`model`": ModelConfig,
    "`model.noise`": NoiseConfig,
    "`training`": TrainingConfig,
    "`search`": SearchConfig,
    "`model.attention`, and a Transformer's `model.encoder.attention` and `model.decoder.attention`": AttentionConfig,
}
FAMILIES = {
    "`tokens.source`, `tokens.target`": SEGMENTERS,
    "`model.encoder`": ENCODERS,
    "`model.bottleneck`": BOTTLENECKS,
    "`model.decoder`": DECODERS,
    "`model.encoder.cell`, `model.decoder.cell`": CELLS,
    "`model.inputs`": INPUTS,
    "`model.positions`": POSITIONS,
    "`model.attention.score`": SCORES,
    "`model.attention.weighting`": WEIGHTINGS,
    "`model.output`": OUTPUTS,
}
KEY_HEADER = ["| Key | Default | Meaning |", "| --- | --- | --- |"]
KIND_HEADER = ["| Kind | Key | Default | Meaning |", "| --- | --- | --- | --- |"]


def one_line(text: str) -> str:
    return " ".join(text.split())


def field_docstrings(settings: type[Settings]) -> dict[str, str]:
    """Return the string that stands under each field in the source, which Python itself does not keep."""
    docstrings = {}
    for base in reversed(settings.__mro__):
        if not issubclass(base, Settings):
            continue
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        for field, below in pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                docstrings[field.target.id] = one_line(below.value.value)
    return docstrings


def format_default(default: object) -> str:
    """Spell a default value for the page. A part is shown by its kind, and a table of further keys is left blank."""
    if isinstance(default, Part):
        default = default.kind
    if default is None or isinstance(default, Settings):
        return ""
    return f"`{json.dumps(default)}`"


def key_rows(settings: type[Settings], prefix: str = "") -> Iterator[str]:
    """Yield a table row for each key of a configuration class."""
    docstrings = field_docstrings(settings)
    for name, field in settings.model_fields.items():
        if name == "kind":
            continue
        meaning = docstrings.get(name, "")
        choices = [f"`{choice}`" for choice in get_args(field.annotation) if isinstance(choice, str)]
        if choices:
            meaning = f"One of {', '.join(choices)}. {meaning}".strip()
        yield f"| `{prefix}{name}` | {format_default(field.default)} | {meaning} |"


def page() -> str:
    """Return the whole page as Markdown."""
    lines = [INTRODUCTION, "", *KEY_HEADER]
    lines += [row for row in key_rows(Config) if row.startswith("| `targets`")]

    for title, settings in TABLES.items():
        lines += [f"\n## {title}\n", *KEY_HEADER, *key_rows(settings)]

    for title, registry in FAMILIES.items():
        lines += [f"\n## Kinds of {title}\n", *KIND_HEADER]
        for kind in registry:
            lines.append(f"| `{kind}` | | | {one_line(registry[kind].__doc__ or '')} |")
            lines += [f"| {row}" for row in key_rows(registry[kind])]

    lines += [PHRASE_BASED, *KEY_HEADER]
    for name, field in PhraseConfig.model_fields.items():
        if isinstance(field.default, Settings):
            lines += key_rows(type(field.default), prefix=f"{name}.")

    lines += [FINE_TUNED, *KEY_HEADER]
    for name in ("text", "model", "training", "search"):
        lines += key_rows(type(FineTuningConfig.model_fields[name].default), prefix=f"{name}.")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
