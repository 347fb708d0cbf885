"""Finding the training pairs that are most like an input."""

import heapq
from collections.abc import Iterable
from pathlib import Path

from rapidfuzz.distance import Indel

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.option_names import option
from seqlens.core.predictor import Units
from seqlens.data.readers import Data, ReadOptions
from seqlens.data.tokens.tokenizers import split_features
from seqlens.metrics.units import length_units, split_units
from seqlens.report.diagnosis_data import Neighbour, Neighbours
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.model import Model

_SHOWN = 8


def find_neighbours(model: Model, example: Example, data: Data | None, reading: ReadOptions | None) -> Neighbours:
    """Look through `data`, or else through the files that the model was trained on, if they are still there."""
    if model.predictor.source_units == "files":
        return Neighbours([], "Its sources are files, which are not compared.")
    if data is not None:
        return _among(model.open(data, reading, need_target=True), model, example, "the given data")
    remedy = f"Give its training pairs as {option('data')} to see those most like this input."
    files = model.info.training_files
    if not files:
        return Neighbours([], f"The model does not know the files that it learned from. {remedy}")
    names = " and ".join(Path(file).name for file in files)
    if not all(Path(file).is_file() for file in files):
        return Neighbours([], f"The model learned from {names}, which is no longer where it was. {remedy}")
    try:
        return _among(model.open(list(files), reading, need_target=True), model, example, names)
    except SeqlensError as error:
        return Neighbours([], f"{error} {remedy}")


def _among(pairs: Iterable[Example], model: Model, example: Example, name: str) -> Neighbours:
    folder = ModelFolder(model.path)
    held_out = {pair.input for pair in folder.read_examples(folder.held_out_file)} - model.info.learned_held_out
    units = length_units([example.source], model.predictor.source_units)
    wanted = _parts(example, units)
    learned = (pair for pair in pairs if pair.input not in held_out)
    scored = (Neighbour(pair, _similarity(wanted, _parts(pair, units))) for pair in learned)
    nearest = heapq.nlargest(_SHOWN, scored, key=lambda neighbour: neighbour.similarity)
    return Neighbours([neighbour for neighbour in nearest if neighbour.similarity > 0], f"They come from {name}.")


def _parts(example: Example, units: Units) -> list[list[str]]:
    """Return the tokens of each part of an input."""
    texts = [example.source, example.second_source or ""]
    return [*(split_units(text.casefold(), units) for text in texts), sorted(split_features(example.features))]


def _similarity(wanted: list[list[str]], other: list[list[str]]) -> float:
    """Return the share of tokens that two inputs have in the same order, averaged over their parts."""
    shares = [Indel.normalized_similarity(one, two) for one, two in zip(wanted, other, strict=True) if one or two]
    return sum(shares) / len(shares)
