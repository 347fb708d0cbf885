"""The two data sets, as plain text and as the same tokens for every system."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import sacrebleu
import sentencepiece

from benchmarks import datasets
from benchmarks.errors import BenchmarkError
from seqlens.data.cmudict import cmudict_splits

Split = Literal["train", "valid", "test"]
Side = Literal["src", "tgt"]
Pairs = list[tuple[str, str]]

SPLITS: tuple[Split, ...] = ("train", "valid", "test")
SIDES: tuple[Side, ...] = ("src", "tgt")
# None: letters in, phonemes out. Otherwise the size of a joint BPE vocabulary, four special tokens included.
SUBWORDS = {"cmudict": None, "multi30k-4k": 4000, "multi30k-8k": 8000}
_MULTI30K_STEMS = {"train": "train", "valid": "val", "test": "test_2016_flickr"}


@dataclass(frozen=True)
class Corpus:
    """A prepared folder of line-parallel files."""

    folder: Path

    @property
    def subword_model(self) -> Path | None:
        """The joint SentencePiece model, where the corpus has one."""
        return self.folder / "bpe.model" if SUBWORDS[self.folder.name] else None

    @property
    def metric(self) -> str:
        return "bleu" if self.subword_model else "word_error"

    def text(self, split: Split, side: Side) -> Path:
        """The text as a user would have it."""
        return self.folder / f"{split}.{side}"

    def tokens(self, split: Split, side: Side) -> Path:
        """The same lines as tokens with spaces between them."""
        return self.folder / f"{split}.tok.{side}"

    def vocabulary(self, side: Side) -> Path:
        """One token a line, without special tokens. With subwords both sides have the same list."""
        return self.folder / f"vocab.{side}"

    def detokenise(self, line: str) -> str:
        return "".join(line.split()).replace("▁", " ").strip() if self.subword_model else line.strip()

    def score(self, outputs: list[str], split: Split = "test") -> float:
        """Word error in percent, or cased sacreBLEU, of detokenised outputs."""
        references = read_lines(self.text(split, "tgt"))
        if len(outputs) != len(references):
            raise BenchmarkError(f"Got {len(outputs)} outputs for the {len(references)} lines of {self.folder.name}.")
        if self.metric == "bleu":
            return sacrebleu.corpus_bleu(outputs, [references]).score
        wrong = sum(output.split() != reference.split() for output, reference in zip(outputs, references, strict=True))
        return 100 * wrong / len(references)


def prepare(name: str, work: Path, data: Path | None) -> Corpus:
    """Writes the corpus called `name` under `work`, unless it is there already."""
    corpus = Corpus(work / "data" / name)
    finished = corpus.folder / "prepared"
    if finished.exists():
        return corpus
    size = SUBWORDS[name]
    splits = _read_multi30k(data) if size else cmudict_splits()
    corpus.folder.mkdir(parents=True, exist_ok=True)
    for split in SPLITS:
        for side, lines in zip(SIDES, zip(*splits[split], strict=True), strict=True):
            write_lines(corpus.text(split, side), lines)
    if size:
        _write_subwords(corpus, size)
    else:
        _write_letters_and_phonemes(corpus)
    finished.touch()
    return corpus


def read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _read_multi30k(data: Path | None) -> dict[str, Pairs]:
    def read(name: str) -> list[str]:
        return [" ".join(line.split()) for line in datasets.lines(data, f"multi30k/{name}")]

    return {
        split: list(zip(read(f"{stem}.en"), read(f"{stem}.fr"), strict=True)) for split, stem in _MULTI30K_STEMS.items()
    }


def _write_subwords(corpus: Corpus, size: int) -> None:
    sentencepiece.SentencePieceTrainer.train(
        input=[str(corpus.text("train", side)) for side in SIDES],
        model_prefix=str(corpus.folder / "bpe"),
        model_type="bpe",
        vocab_size=size,
        character_coverage=1.0,
        pad_id=3,
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(model_file=str(corpus.subword_model))
    for side in SIDES:
        write_lines(corpus.vocabulary(side), map(model.id_to_piece, range(model.pad_id() + 1, size)))
        for split in SPLITS:
            pieces = model.encode(read_lines(corpus.text(split, side)), out_type=str)
            write_lines(corpus.tokens(split, side), map(" ".join, pieces))


def _write_letters_and_phonemes(corpus: Corpus) -> None:
    for split in SPLITS:
        write_lines(corpus.tokens(split, "src"), map(" ".join, read_lines(corpus.text(split, "src"))))
        write_lines(corpus.tokens(split, "tgt"), read_lines(corpus.text(split, "tgt")))
    for side in SIDES:
        counts = Counter(corpus.tokens("train", side).read_text(encoding="utf-8").split())
        write_lines(corpus.vocabulary(side), (token for token, _ in counts.most_common()))
