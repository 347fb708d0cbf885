"""CTranslate2, which trains nothing: it decodes a seqlens Transformer, exported in float32."""

from pathlib import Path

from benchmarks.common.hardware import usable_cores
from benchmarks.common.processes import SEQLENS, run_on_cpu
from benchmarks.speed.corpora import Corpus, Split
from benchmarks.speed.systems.base import Decoding
from benchmarks.speed.systems.seqlens import Seqlens


class CTranslate2(Seqlens):
    """The CTranslate2 of the project's own environment, run through `seqlens.ExportedModel`."""

    name = "ctranslate2"

    @classmethod
    def variants(cls) -> list[str]:
        return ["inter_threads", "intra_threads"]  # a worker on each core, or one worker with all the cores

    def decode(self, corpus: Corpus, folder: Path, beam: int, split: Split = "test") -> Decoding:
        run_on_cpu([*SEQLENS, "export", folder / "model"], folder / "export.log")
        options = {"inter_threads": 1, "intra_threads": 1, "compute_type": "float32", self.variant: usable_cores()}
        return self.timed_decoding(folder / "model" / "ctranslate2", corpus.text(split, "src"), folder, beam, options)
