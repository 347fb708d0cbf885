"""Trains and decodes with JoeyNMT."""

import sys
import time

from meter import Meter, run_driver, save_decoding


def train(plan):
    from joeynmt.__main__ import main
    from joeynmt.training import TrainManager

    meter = Meter(plan)
    train_step = TrainManager._train_step

    def counted_step(manager, batch):
        if meter.done:
            # JoeyNMT's way to stop early: it saves the model and returns.
            raise KeyboardInterrupt
        mean_loss, correct = train_step(manager, batch)
        # ntokens counts the labels that are not padding: the end token, but not the start token.
        meter.count(batch.ntokens, mean_loss * batch.ntokens)
        return mean_loss, correct

    TrainManager._train_step = counted_step
    sys.argv = ["joeynmt", "train", plan["config"], "--skip-test"]
    main()
    meter.save()


def decode(plan):
    from joeynmt.config import load_config, parse_global_args
    from joeynmt.prediction import predict, prepare

    config = load_config(plan["config"])
    config["testing"] |= {
        "load_model": f"{plan['model']}/latest.ckpt",
        "beam_size": plan["beam"],
        "batch_size": plan["batch_size"],
        "batch_type": "sentence",
        "max_output_length": plan["max_length"],
    }
    args = parse_global_args(config, mode="test")
    model, _, _, test = prepare(args, rank=0, mode="test")

    def predict_test():
        return predict(model, test, args.device, n_gpu=0, args=args.test, autocast=args.autocast)[2]

    # Its data sets cannot be sliced, so the warm-up is a whole pass.
    predict_test()
    start = time.perf_counter()
    outputs = predict_test()
    save_decoding(plan, time.perf_counter() - start, outputs)


if __name__ == "__main__":
    run_driver(train=train, decode=decode)
