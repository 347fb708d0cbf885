"""Trains and decodes with Eole."""

import sys
import time
from pathlib import Path

from meter import Meter, run_driver, save_decoding


def train(plan):
    from eole.bin.main import main
    from eole.trainer import BatchProcessor, Trainer

    meter = Meter(plan)
    compute_loss = BatchProcessor._compute_loss
    accumulate = Trainer._accum_batches

    def counted_loss(*args):
        loss, statistics = compute_loss(*args)
        # n_tokens counts the labels that are not padding: the end token, but not the start token.
        meter.count(statistics.n_tokens, statistics.loss)
        return loss, statistics

    def until_done(*args):
        for batches in accumulate(*args):
            yield batches
            if meter.done:
                return

    BatchProcessor._compute_loss = counted_loss
    Trainer._accum_batches = until_done
    sys.argv = ["eole", "train", "--config", plan["config"]]
    main()
    meter.save()


def decode(plan):
    from eole.config.run import PredictConfig
    from eole.inference_engine import InferenceEnginePY

    top_k = 1 if plan["beam"] == 1 else 0
    config = PredictConfig(
        model_path=plan["model"],
        src=plan["source"],
        beam_size=plan["beam"],
        top_k=top_k,
        batch_size=plan["batch_size"],
        batch_type="sents",
        max_length=plan["max_length"],
        # The default, twice the source's length, would cut abbreviations short.
        max_length_ratio=0,
        compute_dtype=plan["variant"],
        self_attn_backend="pytorch",
    )
    engine = InferenceEnginePY(config)
    lines = Path(plan["source"]).read_text(encoding="utf-8").splitlines()
    engine.infer_list(lines[: plan["batch_size"]])
    start = time.perf_counter()
    _, _, outputs = engine.infer_list(lines)
    save_decoding(plan, time.perf_counter() - start, [best for best, *_ in outputs])
    engine.terminate()


if __name__ == "__main__":
    run_driver(train=train, decode=decode)
