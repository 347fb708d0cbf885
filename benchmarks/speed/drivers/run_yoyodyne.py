"""Trains and decodes with Yoyodyne."""

import csv
import sys
import time
from pathlib import Path

from meter import Meter, run_driver, save_decoding


def train(plan):
    from yoyodyne.cli.main import python_interface
    from yoyodyne.models import BaseModel
    from yoyodyne.special import PAD_IDX

    meter = Meter(plan)

    def count(model, outputs, batch, _index):
        # Targets have an end token and no start token. Lightning has stepped by now, so the count is added afterwards.
        tokens = int((batch.target.tensor != PAD_IDX).sum())
        meter.steps[-1] |= {"tokens": tokens, "loss": float(outputs["loss"]) * tokens}
        if meter.done:
            model.trainer.save_checkpoint(Path(plan["model"]) / "last.ckpt")
            model.trainer.should_stop = True

    BaseModel.on_train_batch_end = count
    sys.argv = sys.argv[:1]
    python_interface(["fit", "--config", plan["config"]])
    meter.save()


def decode(plan):
    from yoyodyne.cli.main import python_interface
    from yoyodyne.models import BaseModel

    times = []

    def note_time(_model):
        times.append(time.perf_counter())

    BaseModel.on_predict_start = note_time
    BaseModel.on_predict_end = note_time
    predictions = Path(plan["model"]) / "predictions.tsv"
    options = {
        "config": plan["config"],
        "ckpt_path": Path(plan["model"]) / "last.ckpt",
        "data.predict": plan["source"],
        "data.target_col": 0,
        "data.batch_size": plan["batch_size"],
        "model.init_args.beam_width": plan["beam"],
        "prediction.path": predictions,
    }
    sys.argv = sys.argv[:1]
    python_interface(["predict", *(f"--{key}={value}" for key, value in options.items())])
    outputs = predictions.read_text(encoding="utf-8").splitlines()
    if plan["beam"] > 1:
        outputs = [best for best, *_ in csv.reader(outputs, delimiter="\t")]
    save_decoding(plan, times[-1] - times[0], outputs)


if __name__ == "__main__":
    run_driver(train=train, decode=decode)
