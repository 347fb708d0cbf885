"""Yoyodyne, a toolkit for small vocabularies, as in pronunciation and inflection."""

from pathlib import Path
from typing import Any, ClassVar

from benchmarks.corpora import SIDES, SPLITS, Corpus, read_lines, write_lines
from benchmarks.systems.peer import Peer


class Yoyodyne(Peer):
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
            pairs = zip(*(read_lines(corpus.tokens(split, side)) for side in SIDES), strict=True)
            write_lines(folder / f"{split}.tsv", map("\t".join, pairs))
        super().configure(template, corpus, folder, values)
