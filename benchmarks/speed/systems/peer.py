"""What the peers share: an environment of their own, configuration templates and a driver to run."""

import json
import sys
import time
from dataclasses import asdict
from pathlib import Path
from string import Template
from typing import Any, ClassVar

from benchmarks.common.processes import run_on_cpu
from benchmarks.speed.corpora import Corpus, Split
from benchmarks.speed.systems.base import Decoding, Step, System, Training, drive
from benchmarks.speed.workloads import DECODING_BATCH, MAX_OUTPUT_TOKENS, Workload

TORCH = "torch==2.13.0"
# On a time budget the learning rate rises over WARMUP_STEPS, holds, and falls linearly to zero over the last
# DECAY_SHARE of the time. It follows the clock, so it ends with the budget on any machine.
WARMUP_STEPS = 60
DECAY_SHARE = 0.7

_CONFIGS = Path(__file__).parents[1] / "configs"


class Peer(System):
    """Another toolkit, which is configured by `configs/<name>/*.yaml` and run by `drivers/run_<name>.py`."""

    version: ClassVar[str]
    pip_installs: ClassVar[list[list[str]]]  # the arguments of each `pip install`, in order
    batch_units: ClassVar[dict[str, str]] = {}  # the peer's word for each `Workload.batch_unit`
    needs_torch: ClassVar[bool] = True

    @property
    def environment(self) -> Path:
        return self.work / "envs" / self.name

    def install(self) -> str:
        installs = self.pip_installs
        if self.needs_torch:
            # torch comes first and stays pinned, or a peer's own requirements would choose another build.
            installs = [[TORCH], *([TORCH, *arguments] for arguments in installs)]
        receipt = self.environment / "installed.json"
        if not receipt.exists() or json.loads(receipt.read_text()) != installs:
            log = self.environment / "install.log"
            print(f"Installing {self.name} (log: {log})", file=sys.stderr)
            self.environment.mkdir(parents=True, exist_ok=True)
            run_on_cpu([sys.executable, "-m", "venv", self.environment], log)
            for arguments in installs:
                run_on_cpu([self.environment / "bin/python", "-m", "pip", "install", *arguments], log)
            receipt.write_text(json.dumps(installs))
        return self.version

    def train(self, workload: Workload, corpus: Corpus, folder: Path) -> Training:
        values = asdict(workload)
        values["batch_unit"] = self.batch_units.get(workload.batch_unit)
        values["half_hidden"] = workload.hidden // 2
        self.configure(workload.name, corpus, folder, values)
        return self._train(folder, steps=workload.steps, warmup_steps=workload.warmup_steps)

    def train_for(self, minutes: float, corpus: Corpus, folder: Path, seed: int) -> Training:
        self.configure(f"best-{corpus.folder.name}", corpus, folder, {"seed": seed})
        deadline = time.time() + 60 * minutes
        return self._train(folder, deadline=deadline, warmup_steps=WARMUP_STEPS, decay_share=DECAY_SHARE)

    def decode(self, corpus: Corpus, folder: Path, beam: int, split: Split = "test") -> Decoding:
        sizes = {"beam": beam, "batch_size": DECODING_BATCH, "max_length": MAX_OUTPUT_TOKENS}
        record = self._drive("decode", folder, source=corpus.tokens(split, "src"), variant=self.variant, **sizes)
        return Decoding(record["seconds"], [corpus.detokenise(line) for line in record["outputs"]])

    def configure(self, template: str, corpus: Corpus, folder: Path, values: dict[str, Any]) -> None:
        """Write all that the peer needs into `folder`: at least the template, with `values` filled in."""
        text = (_CONFIGS / self.name / f"{template}.yaml").read_text()
        values = values | {"data": corpus.folder, "folder": folder, "variant": self.variant}
        (folder / "config.yaml").write_text(Template(text).substitute(values))

    def _train(self, folder: Path, **plan: object) -> Training:
        launched = time.time()
        record = self._drive("train", folder, **plan)
        return Training(launched, record["parameters"], [Step(**step) for step in record["steps"]])

    def _drive(self, action: str, folder: Path, **plan: object) -> dict[str, Any]:
        plan |= {"config": folder / "config.yaml", "model": folder / "model"}
        return drive(self.environment / "bin/python", self.name, action, folder, plan)
