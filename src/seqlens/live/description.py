"""What the page knows of a model before anything is typed."""

import random
from pathlib import Path
from typing import Any

from seqlens.core.examples import Example
from seqlens.core.predictor import Editable, Predictor, TextModel
from seqlens.data.readers import input_parts
from seqlens.inference.answering import Answering
from seqlens.inference.searcher import HasTokenizers

_EXPORT_FOLDERS = ("onnx", "ctranslate2")  # which lie in the folder of their model
_EXAMPLES = 8
_MAX_EXAMPLE_CHARACTERS = 400
_MAX_TAGS = 100


def describe_model(model: Answering) -> dict[str, Any]:
    """Return the model's name, the parts of its input, and what its numbers mean."""
    predictor = model.predictor
    confidence = model.confidence_model
    return {
        "name": _name(model.path),
        "parts": input_parts(model.columns),
        "tags": _feature_tags(predictor),
        "prefix": model.prefix,
        "sourceUnits": predictor.source_units,
        "targetUnits": predictor.target_units,
        "continues": continues_text(predictor),
        "networks": len(predictor.members()) if isinstance(predictor, Editable) else 1,
        "measure": confidence and confidence.calibration.measure,
        "isCalibrated": confidence is not None and confidence.calibration.inputs > 0,
        "isPhraseBased": confidence is not None and confidence.engine == "phrases",
    }


def continues_text(predictor: Predictor) -> bool:
    """Return whether the model's output is its input with more added, as a language model's is."""
    return isinstance(predictor, TextModel) and predictor.objective != "variational"


def input_texts(model: Answering, example: Example) -> list[str]:
    """Return what each of the page's boxes holds for an example."""
    return [getattr(example, part) or "" for part in input_parts(model.columns)]


def first_inputs(model: Answering) -> list[list[str]]:
    """Return a few held-out inputs to start from. They are on the short side, which draws best."""
    if model.predictor.source_units == "files":
        return []
    distinct = {example.input: input_texts(model, example) for example in model.held_out()}
    inputs = sorted(distinct.values(), key=_length)
    quarter = len(inputs) // 4
    usual = inputs[quarter : 2 * quarter + _EXAMPLES]
    fitting = [texts for texts in usual if _length(texts) <= _MAX_EXAMPLE_CHARACTERS]
    return random.Random(0).sample(fitting, min(_EXAMPLES, len(fitting)))


def _name(path: Path) -> str:
    """Return a model's name. The rest of its path is private to the user."""
    path = path.absolute()
    if path.name in _EXPORT_FOLDERS:
        return f"{path.parent.name}/{path.name}"
    return path.name


def _length(texts: list[str]) -> int:
    return sum(map(len, texts))


def _feature_tags(predictor: Predictor) -> list[str]:
    """Return the tags that training showed, which a visitor has no other way to know."""
    if not isinstance(predictor, HasTokenizers):
        return []
    return predictor.tokenizers.user_features[:_MAX_TAGS]
