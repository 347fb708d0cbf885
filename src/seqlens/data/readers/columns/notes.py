"""Tell the user about the columns that are ignored, and about a choice that what they hold speaks against."""

from collections.abc import Iterator

from seqlens.core.option_names import by_interface, reading_option
from seqlens.data.readers.columns.ambiguity import Ambiguities
from seqlens.data.readers.columns.choice import INPUT_ROLES, Choice
from seqlens.data.readers.columns.lookup import Layout
from seqlens.data.readers.columns.profile import Kind, Profile
from seqlens.data.readers.tables.table import Sample
from seqlens.data.readers.text.tally import excerpt

_MAX_COLUMNS_LISTED = 8
_NO_TEXT = (Kind.IDS, Kind.NUMBERS, Kind.LANGUAGES, Kind.CREDITS, Kind.CONSTANT, Kind.TAGS)


def ignored_columns(layout: Layout, profiles: list[Profile], choice: Choice) -> list[int]:
    """Return the indices of the columns that have a name or any text, and are not read."""
    present = {index for index, profile in enumerate(profiles) if profile.filled}
    return sorted(present.union(layout.occupied).difference(choice.used))


def column_notes(layout: Layout, profiles: list[Profile], body: Sample, choice: Choice, is_new: bool) -> Iterator[str]:
    """Yield the notes on a choice of columns.

    Args:
        layout: The table's columns.
        profiles: What each of them holds.
        body: The first rows below the header.
        choice: The columns that are read.
        is_new: Whether the data is for a new model, which could still be given features.
    """
    ignored = ignored_columns(layout, profiles, choice)
    if ignored:
        listed = ", ".join(map(layout.describe, ignored[:_MAX_COLUMNS_LISTED]))
        if len(ignored) > _MAX_COLUMNS_LISTED:
            listed += f" and {len(ignored) - _MAX_COLUMNS_LISTED:,} more"
        choices = by_interface(
            "--source, --target and --features", "`ReadOptions(source=..., target=..., features=...)`"
        )
        yield f"{layout.file}: ignored {listed}. Choose columns with {choices}."
    yield from _doubts(layout, profiles, choice, ignored)
    if ignored and "target" in choice.indices:
        yield from _ambiguity_notes(layout, profiles, body, choice, ignored, is_new)


def _doubts(layout: Layout, profiles: list[Profile], choice: Choice, ignored: list[int]) -> Iterator[str]:
    """Yield a note for each column that holds no text and that the user did not choose."""
    source = choice.indices["source"]
    if "source" in choice.guessed and profiles[source].kind is Kind.IDS and (ignored or profiles[source].name):
        yield (
            f"{layout.file}: the source, {layout.describe(source)}, looks like row numbers or ids. "
            f"Check {reading_option('source')}."
        )
    others = [*ignored, *(index for role, index in choice.indices.items() if role == "features")]
    if not any(profiles[index].kind is Kind.TEXT for index in others):
        return
    for role in ("source", "target"):
        if role in choice.by_number and profiles[choice.indices[role]].kind in _NO_TEXT:
            index = choice.indices[role]
            yield (
                f"{layout.file}: the {role} is {layout.describe(index)}, as in the training data, but its cells are "
                f"{profiles[index].kind.value}. If this file has another layout, pass {reading_option(role)}."
            )


def _ambiguity_notes(
    layout: Layout, profiles: list[Profile], body: Sample, choice: Choice, ignored: list[int], is_new: bool
) -> Iterator[str]:
    """Yield a note on the first ignored column that tells apart the targets of a source."""
    candidates = [index for index in ignored if _may_explain(profiles[index])]
    if not candidates:
        return
    inputs = [choice.indices[role] for role in INPUT_ROLES if role in choice.indices]
    ambiguities = Ambiguities(body, inputs, choice.indices["target"])
    for index in sorted(candidates, key=lambda index: not profiles[index].recurs):
        found = ambiguities.told_apart_by(index)
        if found is None:
            continue
        first, second = found.lines
        remedy = reading_option("features", layout.label(index))
        if "features" in choice.indices:
            advice = "If the model should see it, join it to the features."
        elif is_new:
            advice = f"If the model should see it, pass {remedy}."
        else:
            advice = f"A model sees it only if it is trained with {remedy}."
        yield (
            f"{layout.file}: some sources have several targets, as {excerpt(found.source)} has in {layout.unit}s "
            f"{first} and {second}, and the ignored {layout.describe(index)} tells them apart. "
            f"Without it, any of a source's targets counts as right. {advice}"
        )
        return


def _may_explain(profile: Profile) -> bool:
    """Return whether a column could be a reason for different targets. Ids, scores and credits differ in any rows."""
    if profile.kind is Kind.NUMBERS:
        return profile.recurs and not profile.has_fractions
    if profile.kind in (Kind.TEXT, Kind.REMARKS):
        return profile.recurs or not profile.are_sentences or "context" in profile.name.casefold()
    return profile.kind in (Kind.TAGS, Kind.LABELS, Kind.LANGUAGES)
