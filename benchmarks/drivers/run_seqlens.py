"""Runs the seqlens command line with each step recorded, or times decoding. It uses the project's own environment."""

import json
import sys
import time
from pathlib import Path


def train(plan):
    from seqlens.cli import main
    from seqlens.training.updater import Updater

    steps, update = [], Updater.update

    def recorded(self, *arguments):
        before = self.loss_sums.get("nll", 0.0)
        tokens = update(self, *arguments)
        steps.append({"time": time.time(), "tokens": tokens, "loss": float(self.loss_sums["nll"] - before)})
        return tokens

    Updater.update = recorded
    sys.argv = ["seqlens", *plan["arguments"]]
    try:
        main()
    except SystemExit as end:
        if end.code:
            raise
    from safetensors import safe_open

    with safe_open(Path(plan["model"], "model.safetensors"), "np") as weights:
        parameters = sum(weights.get_tensor(name).size for name in weights.keys())  # noqa: SIM118
    Path(plan["output"]).write_text(json.dumps({"parameters": parameters, "steps": steps}))


def decode(plan):
    import seqlens

    if plan["exported"]:
        model = seqlens.ExportedModel(plan["model"], intra_threads=plan["threads"], compute_type="float32")
    else:
        model = seqlens.load(plan["model"])
    lines = Path(plan["source"]).read_text(encoding="utf-8").splitlines()
    options = {"beam": plan["beam"], "batch_size": plan["batch_size"]}
    model.predict(lines[: plan["batch_size"]], **options)
    start = time.perf_counter()
    outputs = model.predict(lines, **options)
    Path(plan["output"]).write_text(json.dumps({"seconds": time.perf_counter() - start, "outputs": outputs}))


if __name__ == "__main__":
    {"train": train, "decode": decode}[sys.argv[1]](json.loads(sys.argv[2]))
