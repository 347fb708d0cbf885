"""Yoyodyne, a toolkit for small vocabularies, as in pronunciation and inflection."""

from pathlib import Path
from typing import Any, ClassVar

from benchmarks.common.files import write_lines
from benchmarks.speed.corpora import SPLITS, Corpus
from benchmarks.speed.systems.peer import Peer


class Yoyodyne(Peer):
    """How Yoyodyne is installed, and the TSV files that it reads in place of parallel ones."""

    name = "yoyodyne"
    version = "0.5.27"
    # It requires torchaudio and torchvision but uses neither, and they would replace the pinned torch.
    pip_installs: ClassVar = [
        ["--no-deps", f"yoyodyne=={version}"],
        ["jsonargparse[signatures]<5", "lightning<3", "maxwell", "numpy<3", "omegaconf"],
        ["rich", "torchmetrics", "wandb<1", "PyYAML"],
    ]

    def configure(self, template: str, corpus: Corpus, folder: Path, values: dict[str, Any]) -> None:
        for split in SPLITS:
            write_lines(folder / f"{split}.tsv", map("\t".join, corpus.token_pairs(split)))
        super().configure(template, corpus, folder, values)
