"""CTranslate2, which trains nothing: it decodes a seqlens Transformer, exported in float32."""

import sys
from pathlib import Path

from benchmarks.corpora import Corpus
from benchmarks.processes import run
from benchmarks.system import Decoding
from benchmarks.systems.seqlens import Seqlens, timed_decoding


class CTranslate2(Seqlens):
    name = "ctranslate2"

    def decode(self, corpus: Corpus, folder: Path, beam: int) -> Decoding:
        run([sys.executable, "-m", "seqlens", "export", folder / "model"], folder / "export.log")
        return timed_decoding(folder / "model" / "ctranslate2", corpus, folder, beam, exported=True)
