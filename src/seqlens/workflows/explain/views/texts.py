"""What a model of text expects, writes, and keeps in its code."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from matplotlib.axes import Axes

from seqlens.core.constants import END, SPECIAL_LABELS
from seqlens.core.examples import Example
from seqlens.core.predictor import TextModel
from seqlens.core.sections import Figure, Finding, Section, Table
from seqlens.inference import generate as generation
from seqlens.inference.language_models import ACTIVE_VARIANCE, LanguageModel, VariationalModel
from seqlens.inference.predictor import NeuralPredictor
from seqlens.report.figures.style import COLOURS
from seqlens.report.sections.heatmaps import ShadedText, shaded
from seqlens.search.constraints import Sampling
from seqlens.workflows.explain.views.base import Observed

_SHOWN, _CHARACTERS_AT_MOST, _SHORT = 8, 400, 70
_MOST_SURPRISE = 12  # nats, for the darkest shade


def surprise(model: NeuralPredictor, observed: Observed) -> Section | None:
    if not isinstance(model, LanguageModel):
        return None
    examples, texts = _few(observed, _CHARACTERS_AT_MOST), []
    for example, log_probs in zip(examples, model.token_log_probs(examples), strict=True):
        labels = [*model.tokenizers.target.labels(example.source), SPECIAL_LABELS[END]]
        pairs = zip(labels, log_probs or (), strict=False)
        texts.append(ShadedText(None, [(label, -each / _MOST_SURPRISE, f"{-each:.1f} nats") for label, each in pairs]))
    lead = "The darker a token, the less the model expected it after those before."
    return Section("Surprise", "What surprises it", lead, [shaded("texts", texts)])


def samples(model: NeuralPredictor, observed: Observed) -> Section | None:
    if not isinstance(model, TextModel):
        return None
    rows = [
        [found.text, f"{temperature:g}"]
        for temperature in (0.7, 1.0)
        for found in generation.sample(model, _SHOWN // 2, None, "", Sampling(temperature), seed=int(10 * temperature))
    ]
    table = Table("Drawn at random", ["Text", "Temperature"], rows, note="“seqlens generate” draws more.", wide=True)
    return Section("Samples", "What it writes", blocks=[table])


def latent_space(model: NeuralPredictor, observed: Observed) -> Section | None:
    if not isinstance(model, VariationalModel) or not (examples := _few(observed, _SHORT)):
        return None
    divergences, variances = model.units(observed.examples)
    order = divergences.argsort(descending=True)
    active = (variances > ACTIVE_VARIANCE)[order].tolist()
    outputs = model.search(examples, generation.LIKELIEST)
    steps = generation.interpolate(model, examples[0], examples[-1], _SHOWN - 1)
    draw = partial(_draw_units, divergences=divergences[order].tolist(), active=active)
    between = [
        [examples[0].source, "given"],
        *([each.text, f"{n / (len(steps) - 1):.0%}"] for n, each in enumerate(steps)),
        [examples[-1].source, "given"],
    ]
    return Section(
        "Code",
        "What its code holds",
        "A unit’s divergence from the prior bounds what it can say of a text. Without any, this is a language model.",
        [
            Figure(
                "units",
                "Divergence of each unit",
                draw,
                "A unit is active, and blue, if its mean varies with the text.",
            ),
            Table("From one text’s code to another’s", ["Likeliest output", "Way"], between),
            Table(
                "Texts, written again from their codes",
                ["Text", "Likeliest output"],
                [[a.source, b.text] for a, b in zip(examples, outputs, strict=True)],
                2,
                wide=True,
            ),
        ],
        [
            Finding(
                f"{sum(active)} of its {len(active)} units are active.",
                f"Together they diverge from the prior by {float(divergences.sum()):.1f} nats a text.",
            )
        ],
        {
            "units": [
                {"kl": kl, "variance": each} for kl, each in zip(divergences.tolist(), variances.tolist(), strict=True)
            ]
        },
    )


def _draw_units(axes: Axes, divergences: Sequence[float], active: Sequence[bool]) -> None:
    axes.bar(range(len(active)), divergences, color=[COLOURS["accent" if each else "muted"] for each in active])
    axes.set(xticks=[], xlabel="Units, by divergence", ylabel="Nats")
    axes.grid(axis="y")


def _few(observed: Observed, characters: int) -> list[Example]:
    """The user's own texts, and short ones if there are any."""
    own = [outcome.example for outcome in observed.shown]
    rest = sorted(observed.examples[len(own) :], key=lambda example: max(len(example.source), characters))
    return [replace(example, target=example.source) for example in own + rest[:_SHOWN]]
