"""Views of a model of text: what surprises a language model, what it writes, and the latent space of a VAE."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from matplotlib.axes import Axes

from seqlens.core.constants import END, SPECIAL_LABELS
from seqlens.core.examples import Example
from seqlens.core.predictor import TextModel
from seqlens.core.sections import Figure, Finding, Section, Table
from seqlens.inference.generate import LIKELIEST
from seqlens.inference.language_models import ACTIVE_VARIANCE, LanguageModel, VariationalModel
from seqlens.inference.predictor import NeuralPredictor
from seqlens.report.figures.style import COLOURS
from seqlens.report.sections.heatmaps import ShadedText, heatmap_block
from seqlens.workflows.explain.views.base import ViewData

_NUM_SHOWN = 8
_SHADED_TEXT_CHARACTERS = 400  # texts up to these lengths are preferred
_TABLE_TEXT_CHARACTERS = 70
_DARKEST_SURPRISAL = 12  # nats
_TEMPERATURES = (0.7, 1.0)
_INTERPOLATION_STEPS = 7


def surprisal(model: NeuralPredictor, data: ViewData) -> Section | None:
    """Shade each token of some texts by its surprisal under a language model, −log p(token | earlier tokens)."""
    if not isinstance(model, LanguageModel):
        return None
    examples = _select_texts(data, _SHADED_TEXT_CHARACTERS)
    texts = []
    for example, log_probs in zip(examples, model.token_log_probs(examples), strict=True):
        labels = [*model.tokenizers.target.labels(example.source), SPECIAL_LABELS[END]]
        tokens = []
        for label, log_prob in zip(labels, log_probs or (), strict=False):
            tokens.append((label, -log_prob / _DARKEST_SURPRISAL, f"{-log_prob:.1f} nats"))
        texts.append(ShadedText(None, tokens))
    lead = "The darker a token, the less the model expected it after those before."
    return Section("Surprise", "What surprises it", lead, [heatmap_block("texts", texts)])


def samples(model: NeuralPredictor, data: ViewData) -> Section | None:
    """List some texts that are sampled from the model at each temperature."""
    if not isinstance(model, TextModel):
        return None
    count = _NUM_SHOWN // len(_TEMPERATURES)
    rows = []
    for temperature in _TEMPERATURES:
        predictions = model.sample(count, temperature=temperature, seed=int(10 * temperature))
        rows += [[prediction.text, f"{temperature:g}"] for prediction in predictions]
    table = Table("Drawn at random", ["Text", "Temperature"], rows, note="“seqlens generate” draws more.", wide=True)
    return Section("Samples", "What it writes", blocks=[table])


def latent_space(model: NeuralPredictor, data: ViewData) -> Section | None:
    """Show the KL divergence of each latent unit of a VAE, an interpolation between two codes, and reconstructions."""
    if not isinstance(model, VariationalModel):
        return None
    examples = _select_texts(data, _TABLE_TEXT_CHARACTERS)
    if not examples:
        return None
    divergences, variances = model.latent_statistics(data.examples)
    order = divergences.argsort(descending=True)
    is_active = (variances > ACTIVE_VARIANCE)[order].tolist()
    figure = Figure(
        "units",
        "Divergence of each unit",
        partial(_draw_units, divergences=divergences[order].tolist(), is_active=is_active),
        "A unit is active, and blue, if its mean varies with the text.",
    )
    reconstructions = _reconstruction_table(model, examples)
    interpolation = _interpolation_table(model, examples[0], examples[-1])
    finding = Finding(
        f"{sum(is_active)} of its {len(is_active)} units are active.",
        f"Together they diverge from the prior by {float(divergences.sum()):.1f} nats a text.",
    )
    units = []
    for divergence, variance in zip(divergences.tolist(), variances.tolist(), strict=True):
        units.append({"kl": divergence, "variance": variance})
    return Section(
        "Code",
        "What its code holds",
        "A unit’s divergence from the prior bounds what it can say of a text. Without any, this is a language model.",
        blocks=[figure, interpolation, reconstructions],
        findings=[finding],
        summary={"units": units},
    )


def _reconstruction_table(model: VariationalModel, examples: Sequence[Example]) -> Table:
    predictions = model.search(examples, LIKELIEST)
    rows = [[example.source, prediction.text] for example, prediction in zip(examples, predictions, strict=True)]
    return Table("Texts, written again from their codes", ["Text", "Likeliest output"], rows, text_columns=2, wide=True)


def _interpolation_table(model: VariationalModel, first: Example, last: Example) -> Table:
    predictions = model.interpolate(first, last, _INTERPOLATION_STEPS)
    rows = [[first.source, "given"]]
    for step, prediction in enumerate(predictions):
        rows.append([prediction.text, f"{step / (len(predictions) - 1):.0%}"])
    rows.append([last.source, "given"])
    return Table("From one text’s code to another’s", ["Likeliest output", "Way"], rows)


def _draw_units(axes: Axes, divergences: Sequence[float], is_active: Sequence[bool]) -> None:
    colour_of = {True: COLOURS["accent"], False: COLOURS["muted"]}
    axes.bar(range(len(divergences)), divergences, color=[colour_of[active] for active in is_active])
    axes.set(xticks=[], xlabel="Units, by divergence", ylabel="Nats")
    axes.grid(axis="y")


def _select_texts(data: ViewData, max_characters: int) -> list[Example]:
    """Return the user's own texts and a few others, preferably short ones, each with itself as its target."""
    user_examples = [outcome.example for outcome in data.shown]
    others = data.examples[len(user_examples) :]
    # All texts within the limit tie, and so keep their order.
    others = sorted(others, key=lambda example: max(len(example.source), max_characters))
    return [replace(example, target=example.source) for example in user_examples + others[:_NUM_SHOWN]]
