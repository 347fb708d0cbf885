"""`seqlens.ExportedModel`: a folder from `seqlens.export`, which runs without PyTorch."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.lengths import ExpectedLengths
from seqlens.core.predictor import SearchOptions
from seqlens.data.readers import Columns, Data, Input, ReadOptions
from seqlens.inference.answering import Answering
from seqlens.inference.controls import Controls
from seqlens.inference.review import Review
from seqlens.metrics.confidence import ConfidenceModel
from seqlens.runtime.converted_settings import CONVERTED_FORMAT
from seqlens.runtime.folder import ExportContents, format_of, read_description


def open_export(folder: Path, **options: Any) -> ExportContents:
    """Open an exported folder of any format. Each format's modules are imported only if it is met."""
    saved = read_description(folder)
    if format_of(saved) == "onnx":
        from seqlens.runtime.onnx_folder import open_onnx

        return open_onnx(folder, saved, options)
    if format_of(saved) == "ctranslate2":
        from seqlens.runtime.ctranslate2_predictor import open_ctranslate2

        return open_ctranslate2(folder, saved, options)
    if format_of(saved) == CONVERTED_FORMAT:
        from seqlens.runtime.converted_folder import open_converted

        return open_converted(folder, saved, options)
    raise SeqlensError(f"{folder} has a format that this seqlens does not know. Upgrade it.")


class ExportedModel(Answering):
    """Runs a folder from `seqlens.export` on text, without PyTorch. Several threads may use one at once.

    Args:
        path: The exported folder.
        **options: For ONNX, `intra_threads` work on one operator, by default 1, and `inter_threads` batches run at
            once, by default one for each core up to 4. For CTranslate2, any arguments of `ctranslate2.Translator`.
    """

    @entry_point
    def __init__(self, path: str | Path, **options: Any) -> None:
        self.path = Path(path).expanduser()
        self._contents = open_export(self.path, **options)
        self.predictor = self._contents.predictor
        self.prefix = self._contents.prefix
        self.summary = self._contents.summary

    def __repr__(self) -> str:
        return f"<seqlens export {self.path}: {self.summary}>"

    @property
    def columns(self) -> Columns:
        return self._contents.columns

    @property
    def confidence_model(self) -> ConfidenceModel | None:
        return self._contents.confidence

    @property
    def expected_lengths(self) -> ExpectedLengths:
        return self._contents.lengths

    @property
    def copied_kinds(self) -> frozenset[str]:
        return self._contents.copied_kinds

    @entry_point
    def predict(
        self,
        inputs: Iterable[Input],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_size: int | None = None,
        lexicon: Data | None = None,
        glossary: Data | None = None,
        split_sentences: bool = False,
        no_repeat: int | None = None,
        min_length: int | None = None,
        reading: ReadOptions | None = None,
        min_confidence: float | None = None,
        review: str | Path | None = None,
    ) -> list[str]:
        """Return the best output for each input. The arguments and the warnings are those of `Model.predict`."""
        options = SearchOptions(beam, 1, length_penalty, batch_size, no_repeat=no_repeat, min_length=min_length)
        controls = Controls.of(self, lexicon=lexicon, glossary=glossary, split_sentences=split_sentences)
        reviewer = Review.of(self, min_confidence, review, [lexicon, glossary])
        return self._outputs(self.parse(inputs, reading), options, controls, reviewer)
