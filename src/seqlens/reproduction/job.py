"""The work on one model: train it as far as is asked, and then measure it.

Run as a module, this is the program of a worker process. `workers.py` starts it with two arguments: the job as JSON,
and "cli" or "python", which says whom its messages are written for.
"""

import signal
import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from seqlens.analysis.dynamics.readouts import distinctive_partners
from seqlens.core.errors import Interrupted, SeqlensError
from seqlens.core.examples import Example
from seqlens.core.files import write_text
from seqlens.core.option_names import command_line
from seqlens.core.runtime import tune_process
from seqlens.data.readers import ReadOptions, open_data
from seqlens.data.tasks import TASKS, GeneratedTask
from seqlens.reproduction.corpus import PreparedCorpus
from seqlens.reproduction.experiments import TRANSLATION_MINUTES, settings_of
from seqlens.reproduction.measure import measure_model
from seqlens.reproduction.results import Measurements, Run
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.load import load
from seqlens.workflows.train.main import train

TEST_PAIRS = 1000  # of a synthetic task
_PARTNER_WORDS = 200
_MAX_PARTNER_PAIRS = 1_000_000
_MIN_FRACTION_OF_MINUTES = 0.9  # a run that is limited in minutes stops early enough for its closing work
_SIGNAL_STATUS = 128  # by the shell's convention, a process that a signal ended exits with this plus its number


@dataclass(frozen=True)
class Job:
    """One model to be trained and measured in the folder of a reproduction."""

    out: Path
    run: Run
    steps: int | None = None  # without steps, training takes `TRANSLATION_MINUTES`
    device: str = "auto"

    @property
    def folder(self) -> ModelFolder:
        return ModelFolder(self.out / "models" / self.run.name)

    def read_measurements(self) -> Measurements | None:
        """Return the stored measurements, or None if they are missing or damaged and so must be taken again."""
        try:
            return Measurements.model_validate_json(self._measurements_file.read_bytes())
        except (OSError, ValidationError):
            return None

    def is_done(self) -> bool:
        """Say whether the model is trained far enough, and was measured after its last step."""
        measurements = self.read_measurements()
        if not self._is_trained() or measurements is None:
            return False
        return measurements.steps == self.folder.read_history()[-1]["step"]

    def execute(self) -> None:
        """Train the model on from where it stopped, if it needs more steps, and store its measurements."""
        if self.run.task == "translation":
            corpus = PreparedCorpus(self.out / "corpus")
            self._train(corpus.train, corpus.valid)
            examples = list(open_data(corpus.test, ReadOptions()))
            partners = _corpus_partners(corpus)
        else:
            task = TASKS[self.run.task].model_validate({})
            self._train(task, valid=None)
            examples = [Example(*pair) for pair in task.pairs(TEST_PAIRS, "test")]
            partners = {}
            if self.run.task == "one-to-one":
                partners = dict(task.pieces())

        model = load(self.folder.path, device=self.device)
        measurements = measure_model(model, examples, partners, with_bleu=self.run.task == "translation")
        write_text(self._measurements_file, measurements.model_dump_json())

    @property
    def _measurements_file(self) -> Path:
        return self.folder.path / "measures.json"

    def _is_trained(self) -> bool:
        history = self.folder.read_history()
        if not history:
            return False
        if self.steps:
            return history[-1]["step"] >= self.steps
        return history[-1]["seconds"] >= _MIN_FRACTION_OF_MINUTES * 60 * TRANSLATION_MINUTES

    def _train(self, data: GeneratedTask | Path, valid: Path | None) -> None:
        if self._is_trained():
            return
        minutes = None if self.steps else TRANSLATION_MINUTES
        settings = settings_of(self.run)
        if self.folder.checkpoint_file.exists():  # an earlier release may have started it with other settings
            settings = {}
        train(
            data,
            valid=valid,
            out=self.folder.path,
            preset=self.run.architecture,
            settings=settings,
            steps=self.steps,
            minutes=minutes,
            seed=self.run.seed,
            resume=True,
            report=False,
            device=self.device,
        )


def _corpus_partners(corpus: PreparedCorpus) -> dict[str, str]:
    """Return the most distinctive target word for each of the commonest source words in the training pairs."""
    examples = islice(open_data(corpus.train, ReadOptions()), _MAX_PARTNER_PAIRS)
    pairs = ((example.source, example.target or "") for example in examples)
    return distinctive_partners(pairs, _PARTNER_WORDS)


def _worker_main(job_json: str, interface: str) -> int | str:
    """Execute a job, and return what `sys.exit` takes: a status, or the message of an error."""
    tune_process()  # this process is a program of its own, so it may be tuned
    job = TypeAdapter(Job).validate_json(job_json)
    try:
        if interface == "cli":
            with command_line():
                job.execute()
        else:
            job.execute()
    except Interrupted as stop:
        return _SIGNAL_STATUS + stop.signal
    except KeyboardInterrupt:
        return _SIGNAL_STATUS + signal.SIGINT
    except SeqlensError as error:
        return str(error)
    return 0


if __name__ == "__main__":
    sys.exit(_worker_main(job_json=sys.argv[1], interface=sys.argv[2]))
