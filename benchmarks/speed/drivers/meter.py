"""Times, schedules and stops a peer's training. Like every driver, it runs in the peer's own environment.

The peers' logs round their figures and count tokens in different ways, and none can end its learning-rate decay on a
clock. So a driver starts the peer's own entry point with this meter hooked on torch's optimisers. The peer's
batching, model, loss and optimiser are untouched.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook


class Meter:
    """Records each step of any torch optimiser in this process, and sets its learning rate.

    The `plan` has `warmup_steps`, the `output` file for the record, and either a number of `steps` to stop at or a
    `deadline` with a `decay_share`.
    """

    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.steps: list[dict[str, float]] = []
        self.parameters = 0
        self.peak_rate = 0.0
        self.tokens = 0
        self.loss = 0.0
        register_optimizer_step_pre_hook(self._set_rate)
        register_optimizer_step_post_hook(self._end_step)

    @property
    def done(self) -> bool:
        if "deadline" in self.plan:
            return time.time() >= self.plan["deadline"]
        return len(self.steps) >= self.plan["steps"]

    def count(self, tokens: int, summed_loss: float) -> None:
        """Add a batch to the current step: its real target tokens, end tokens included."""
        self.tokens += tokens
        self.loss += summed_loss

    def save(self) -> None:
        Path(self.plan["output"]).write_text(json.dumps({"parameters": self.parameters, "steps": self.steps}))

    def _set_rate(self, optimizer: Optimizer, *_: object) -> None:
        if not self.parameters:
            for group in optimizer.param_groups:
                self.parameters += sum(weight.numel() for weight in group["params"])
            self.peak_rate = optimizer.param_groups[0]["lr"]
        factor = min(1.0, (len(self.steps) + 1) / self.plan["warmup_steps"])
        if "deadline" in self.plan and self.steps:
            deadline = self.plan["deadline"]
            share_left = (deadline - time.time()) / (deadline - self.steps[0]["time"])
            factor *= max(0.0, min(1.0, share_left / self.plan["decay_share"]))
        for group in optimizer.param_groups:
            group["lr"] = self.peak_rate * factor

    def _end_step(self, *_: object) -> None:
        self.steps.append({"time": time.time(), "tokens": self.tokens, "loss": self.loss})
        self.tokens = 0
        self.loss = 0.0


def run_driver(**actions: Callable[[dict[str, Any]], None]) -> None:
    """Call the action that the command line names, `train` or `decode`, with the plan that follows it as JSON."""
    action, plan = sys.argv[1:]
    actions[action](json.loads(plan))


def save_decoding(plan: dict[str, Any], seconds: float, outputs: list[str]) -> None:
    Path(plan["output"]).write_text(json.dumps({"seconds": seconds, "outputs": outputs}))
