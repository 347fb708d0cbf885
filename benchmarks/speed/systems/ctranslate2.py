"""CTranslate2, which trains nothing: it decodes a seqlens Transformer, exported in float32."""

from pathlib import Path

from benchmarks.common.processes import SEQLENS, run_on_cpu
from benchmarks.speed.corpora import Corpus
from benchmarks.speed.systems.base import Decoding
from benchmarks.speed.systems.seqlens import Seqlens, timed_decoding


class CTranslate2(Seqlens):
    """The CTranslate2 of the project's own environment, run through `seqlens.ExportedModel`."""

    name = "ctranslate2"

    def decode(self, corpus: Corpus, folder: Path, beam: int) -> Decoding:
        run_on_cpu([*SEQLENS, "export", folder / "model"], folder / "export.log")
        return timed_decoding(folder / "model" / "ctranslate2", corpus, folder, beam, exported=True)
