"""The ways to make a model. All share the reader, the folder and its claim, the final scores and the report."""

from collections.abc import Callable
from typing import Protocol

from seqlens.core.errors import SeqlensError, suggest
from seqlens.training.distributed import Team
from seqlens.workflows.config import combine, preset_layer
from seqlens.workflows.model import Model
from seqlens.workflows.train.fitting import fit
from seqlens.workflows.train.preparation import Material, prepare
from seqlens.workflows.train.restarting import best_of_restarts, restarts_of
from seqlens.workflows.train.run import Run


class Method(Protocol):
    """Making one checks all that can be checked without the data. Calling it fills the folder."""

    def __call__(self, material: Material, team: Team) -> Model: ...


def _neural(run: Run) -> Method:
    run.request.check()

    def train(material: Material, team: Team) -> Model:
        if (restarts := restarts_of(run)) > 1:
            return best_of_restarts(run, restarts, material, team, _train_once)
        return _train_once(run, material, team)

    return train


def _train_once(run: Run, material: Material, team: Team) -> Model:
    prepared = team.from_leader(lambda: prepare(run.request, material, run.folder, team, run.base, run.resume))
    return fit(prepared, material, run.folder, team, run.started, run.report, run.tensorboard)


def _phrase_based(run: Run) -> Method:
    from seqlens.workflows.train.phrase_training import PhraseTraining  # needs Numba

    return PhraseTraining(run)


_METHODS: dict[str, Callable[[Run], Method]] = {"neural": _neural, "phrase-based": _phrase_based}


def choose_method(run: Run) -> Method:
    """By the configuration's key `method`. A run that is resumed need not name it again."""
    usual = run.folder.method() if run.resume and run.folder.is_ours() else "neural"
    name = str(combine(preset_layer(run.request.preset), run.request.layer).get("method", usual))
    if name not in _METHODS:
        raise SeqlensError(f"There is no method {name}. {suggest(name, _METHODS)}")
    return _METHODS[name](run)
