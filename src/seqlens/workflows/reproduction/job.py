"""One model, trained as far as is asked and then measured. Run as a module, this is a worker's process."""

import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from seqlens.analysis.dynamics.readouts import distinctive_partners
from seqlens.core.errors import Interrupted, SeqlensError
from seqlens.core.examples import Example
from seqlens.core.files import write_text
from seqlens.data.readers import ReadOptions, open_data
from seqlens.data.tasks import TASKS
from seqlens.report.reproduction.content import Measured, Run
from seqlens.workflows.folder import ModelFolder
from seqlens.workflows.loading import load
from seqlens.workflows.reproduction.corpus import PreparedCorpus
from seqlens.workflows.reproduction.experiments import TRANSLATION_MINUTES, settings_of
from seqlens.workflows.reproduction.measuring import measure
from seqlens.workflows.train.training import train

TEST_PAIRS = 1000
_PARTNERS, _PARTNER_PAIRS = 200, 1_000_000
_MINUTES_SPENT = 0.9  # a run in minutes stops early enough for its closing work


@dataclass(frozen=True)
class Job:
    out: Path
    run: Run
    steps: int | None = None  # None: the minutes of a translation model
    device: str = "auto"

    @property
    def folder(self) -> ModelFolder:
        return ModelFolder(self.out / "models" / self.run.name)

    def measured(self) -> Measured | None:
        """A file that cannot be read is only measured again."""
        try:
            return Measured.model_validate_json(self._measures_file.read_bytes())
        except (OSError, ValidationError):
            return None

    def is_done(self) -> bool:
        measured = self.measured()
        return self._is_trained() and measured is not None and measured.steps == self.folder.read_history()[-1]["step"]

    def do(self) -> None:
        run, corpus = self.run, PreparedCorpus(self.out / "corpus")
        task = None if run.task == "translation" else TASKS[run.task].model_validate({})
        if not self._is_trained():
            train(
                task or corpus.train,
                valid=None if task else corpus.valid,
                out=self.folder.path,
                preset=run.architecture,
                settings=settings_of(run),
                steps=self.steps,
                minutes=None if self.steps else TRANSLATION_MINUTES,
                seed=run.seed,
                resume=True,
                report=False,
                device=self.device,
            )
        if task:
            examples = [Example(*pair) for pair in task.pairs(TEST_PAIRS, "test")]
            partners = dict(task.pieces()) if run.task == "one-to-one" else {}
        else:
            examples = list(open_data(corpus.test, ReadOptions()))
            trained_on = islice(open_data(corpus.train, ReadOptions()), _PARTNER_PAIRS)
            partners = distinctive_partners(((each.source, each.target or "") for each in trained_on), _PARTNERS)
        measured = measure(load(self.folder.path, device=self.device), examples, partners, with_bleu=task is None)
        write_text(self._measures_file, measured.model_dump_json())

    @property
    def _measures_file(self) -> Path:
        return self.folder.path / "measures.json"

    def _is_trained(self) -> bool:
        if not (history := self.folder.read_history()):
            return False
        if self.steps:
            return history[-1]["step"] >= self.steps
        return history[-1]["seconds"] >= _MINUTES_SPENT * 60 * TRANSLATION_MINUTES


def _work(job: str) -> int | str:
    try:
        TypeAdapter(Job).validate_json(job).do()
    except Interrupted as stop:
        return 128 + stop.signal
    except KeyboardInterrupt:
        return 130
    except SeqlensError as error:
        return str(error)
    return 0


if __name__ == "__main__":
    sys.exit(_work(sys.argv[1]))
