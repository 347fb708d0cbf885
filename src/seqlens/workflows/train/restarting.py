"""Several runs from different seeds, of which the best on the training data is kept (Sukhbaatar et al. 2015)."""

import random
import shutil
import time
from collections.abc import Callable
from dataclasses import replace

from seqlens.core.files import write_bytes
from seqlens.core.log import log
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.scores import LOWER_IS_BETTER
from seqlens.training.distributed import Team
from seqlens.training.validation import Validator
from seqlens.workflows.config import Config, combine, resolve
from seqlens.workflows.folder import ModelFolder
from seqlens.workflows.model import Model
from seqlens.workflows.stored import open_folders
from seqlens.workflows.train.claim import clear, run_files
from seqlens.workflows.train.preparation import Material
from seqlens.workflows.train.run import Run

_JUDGED_AT_MOST = 20_000
_CLOSING_SHARE = 0.08  # of a budget in minutes, for the choice, the final scores and the report


def restarts_of(run: Run) -> int:
    """Once the choice is made, resuming goes on with the model that was chosen."""
    return (
        1
        if run.goes_on and not run.folder.restarts_folder.exists()
        else run.request.alone("training").training.restarts
    )


def best_of_restarts(
    run: Run, restarts: int, material: Material, team: Team, train: Callable[[Run, Material, Team], Model]
) -> Model:
    """Each restart is an ordinary run in a folder of its own, so a stopped one goes on and a finished one is kept."""
    asked, folders, errors = run.request.alone("training").training, [], []
    judged = random.Random(0).sample(material.data.sample, min(len(material.data.sample), _JUDGED_AT_MOST))
    for number in range(restarts):
        log.info("Restart %d of %d", number + 1, restarts)
        own: dict[str, float] = {"seed": (asked.seed + number) % 2**32}
        own |= {"minutes": asked.minutes * (1 - _CLOSING_SHARE) / restarts} if asked.minutes else {}
        request = replace(run.request, layer=combine(run.request.layer, {"training": own}))
        folders.append(ModelFolder(run.folder.restarts_folder / str(number + 1)))
        started = time.monotonic() if number else run.started
        model = train(replace(run, request=request, folder=folders[-1], report=False, started=started), material, team)
        assert isinstance(model.predictor, NeuralPredictor)
        metric = team.from_leader(lambda: folders[-1].read_description().config.training.metric)
        score, loss = Validator(model.predictor, judged, metric, _JUDGED_AT_MOST)()
        log.info("Restart %d has %s %.2f on the training data.", number + 1, metric, score)
        errors.append((score if metric in LOWER_IS_BETTER else -score, loss))
    best = errors.index(min(errors))
    log.info("Keeping restart %d.", best + 1)
    if not team.leads:
        return model
    _promote(folders[best], run.folder, material, asked.minutes)
    for folder in folders:
        shutil.rmtree(folder.path)
    if not any(run.folder.restarts_folder.iterdir()):
        run.folder.restarts_folder.rmdir()
    return open_folders([run.folder], team.device)


def _promote(best: ModelFolder, folder: ModelFolder, material: Material, minutes: float | None) -> None:
    clear(folder, material.files)
    for file in [best.config_file, *reversed(run_files(best))]:
        place = folder.path / file.relative_to(best.path)
        if file.exists() and place.resolve() not in material.files:
            write_bytes(place, file.read_bytes())
    if minutes:  # the whole run's, or the same command would look like a larger budget to --resume
        config, provenance = folder.read_config(Config)
        folder.save_config(resolve(config.model_dump(), {"training": {"minutes": minutes}}), provenance)
    if (logs := best.path / "tensorboard").exists():
        shutil.copytree(logs, folder.path / logs.name, dirs_exist_ok=True)
