"""One model, trained as far as is asked and then measured. Run as a module, this is a worker's process."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from seqlens.analysis.dynamics.readouts import distinctive_partners
from seqlens.analysis.heads.measure import measure_heads
from seqlens.core.errors import Interrupted, SeqlensError
from seqlens.core.examples import Example, typical_outputs
from seqlens.core.files import write_text
from seqlens.core.predictor import SearchOptions
from seqlens.data.readers import ReadOptions, open_data
from seqlens.data.tasks import TASKS
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.evaluation import evaluate
from seqlens.reproduction.experiments import TRANSLATION_MINUTES, PreparedCorpus, settings_of
from seqlens.reproduction.results import Measured, Run
from seqlens.workflows.explain.measure import dynamics_of
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.load import load
from seqlens.workflows.model import Model
from seqlens.workflows.train.main import train

_DECODED_BLIND = 1000
TEST_PAIRS = 1000
_PARTNERS, _PARTNER_PAIRS = 200, 1_000_000
_MINUTES_SPENT = 0.9  # a run in minutes stops early enough for its closing work


def measure(model: Model, examples: Sequence[Example], partners: Mapping[str, str], with_bleu: bool) -> Measured:
    """States are taken along the model's own outputs, as in the paper."""
    predictor = model.predictor
    assert isinstance(predictor, NeuralPredictor)
    evaluation = evaluate(predictor, examples, SearchOptions(beam=1))
    rows = list(zip(evaluation.inputs, evaluation.predictions, strict=True))
    followed = [replace(rows[row][0], target=rows[row][1].text) for row in typical_outputs(evaluation.predictions)]
    heads = measure_heads(list(predictor.trace(followed))).heads
    last = model.info.history[-1]
    return Measured(
        steps=last["step"],
        kept_step=max(row["step"] for row in model.info.history if row["best"]),
        seconds=last["seconds"],
        word_accuracy=evaluation.scores["token_accuracy"],
        padded_accuracy=padded_accuracy([found.text for _, found in rows], [each[0] for each in evaluation.references]),
        phrase_accuracy=evaluation.scores["accuracy"],
        bleu=evaluation.scores.get("bleu") if with_bleu else None,
        paper_shares=heads[0].terms.paper_shares if heads else None,
        shares=heads[0].terms.shares if heads else None,
        dynamics=dynamics_of(predictor, followed, evaluation.inputs[:_DECODED_BLIND]),
        partners=dict(partners),
    )


def padded_accuracy(outputs: Sequence[str], references: Sequence[str]) -> float:
    """Over the places of the longest reference and its end token. Padding counts as right, whatever was written."""
    places, wrong = 1 + max(len(reference.split()) for reference in references), 0
    for output, reference in zip(outputs, references, strict=True):
        written, wanted = [*output.split(), None], [*reference.split(), None]
        wrong += len(wanted) - sum(ours == theirs for ours, theirs in zip(written, wanted, strict=False))
    return 100 * (1 - wrong / (places * len(references)))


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
