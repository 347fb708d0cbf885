"""Finding the model of a run with restarts that has not yet chosen among them."""

import math

from seqlens.metrics.scores import LOWER_IS_BETTER
from seqlens.workflows.folder.layout import ModelFolder


def folder_with_model(folder: ModelFolder) -> ModelFolder:
    """Return the folder itself or, if its restarts are unfinished, the restart that has validated best so far."""
    if folder.config_file.exists() or not folder.has_unfinished_restarts():
        return folder
    saved = [restart for restart in folder.restarts() if restart.weights_file.exists()]
    return max(saved, key=_validation_score, default=folder.restart(1))


def _validation_score(folder: ModelFolder) -> float:
    """Return the score of a folder's weights, signed so that higher is better."""
    for row in reversed(folder.read_history()):
        if row.get("best") and "valid_score" in row:
            sign = -1 if row.get("metric") in LOWER_IS_BETTER else 1
            return sign * row["valid_score"]
    return -math.inf
