"""Runs the seqlens command line with each step recorded, or times decoding. It uses the project's own environment."""

import json
import sys
import time
from pathlib import Path

SINGLE_INPUTS = 300


def record_steps():
    """Patch `Updater.update`, and return the list to which it then adds the record of each step."""
    from seqlens.training.updater import Updater

    steps = []
    update = Updater.update

    def recorded_update(self, *args, **kwargs):
        loss_before = self.loss_sums.get("nll", 0.0)
        tokens = update(self, *args, **kwargs)
        steps.append({"time": time.time(), "tokens": tokens, "loss": float(self.loss_sums["nll"] - loss_before)})
        return tokens

    Updater.update = recorded_update
    return steps


def train(plan):
    from seqlens.cli import main

    steps = []
    if plan["records_steps"]:  # which imports torch before a budget in minutes would start to count
        steps = record_steps()
    sys.argv = ["seqlens", *plan["arguments"]]
    try:
        main()
    except SystemExit as end:
        if end.code:
            raise
    Path(plan["output"]).write_text(json.dumps({"parameters": count_parameters(plan["model"]), "steps": steps}))


def count_parameters(model_folder):
    from safetensors.numpy import load_file

    weights = load_file(Path(model_folder, "model.safetensors"))
    return sum(weight.size for weight in weights.values())


def load_model(plan):
    import seqlens

    if plan.get("export_options"):
        return seqlens.ExportedModel(plan["model"], **plan["export_options"])
    return seqlens.load(plan["model"])


def decode(plan):
    if not plan["import_from"]:
        from seqlens.core.runtime import tune_process

        tune_process()  # as the command line does
    model = load_model(plan)
    lines = Path(plan["source"]).read_text(encoding="utf-8").splitlines()
    options = {"beam": plan["beam"], "batch_size": plan["batch_size"]}
    model.predict(lines[: plan["batch_size"]], **options)
    start = time.perf_counter()
    outputs = model.predict(lines, **options)
    Path(plan["output"]).write_text(json.dumps({"seconds": time.perf_counter() - start, "outputs": outputs}))


def single(plan):
    model = load_model(plan)
    seconds = []
    for line in Path(plan["source"]).read_text(encoding="utf-8").splitlines()[:SINGLE_INPUTS]:
        start = time.perf_counter()
        model.predict([line], beam=1)
        seconds.append(time.perf_counter() - start)
    Path(plan["output"]).write_text(json.dumps({"seconds": seconds}))


if __name__ == "__main__":
    plan = json.loads(sys.argv[2])
    if plan["import_from"]:
        sys.path.insert(0, plan["import_from"])
    actions = {"train": train, "decode": decode, "single": single}
    actions[sys.argv[1]](plan)
