"""CMUdict, French pronunciations and Multi30k, written once as plain text and as the same tokens for every system."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import sacrebleu
import sentencepiece

from benchmarks.common.errors import BenchmarkError
from benchmarks.common.files import find, find_multi30k, read_lines, write_lines
from benchmarks.common.workspace import Workspace
from seqlens.data.cmudict import cmudict_splits

Split = Literal["train", "valid", "test"]
Side = Literal["src", "tgt"]
Pairs = list[tuple[str, str]]

SPLITS: tuple[Split, ...] = ("train", "valid", "test")
SIDES: tuple[Side, ...] = ("src", "tgt")
# The size of each corpus's joint BPE vocabulary, four special tokens included. The others have letters.
SUBWORDS = {"multi30k-4k": 4000, "multi30k-8k": 8000}


@dataclass(frozen=True)
class Corpus:
    """A prepared folder of line-parallel files."""

    folder: Path

    @property
    def has_subwords(self) -> bool:
        return self.folder.name in SUBWORDS

    @property
    def metric(self) -> str:
        """The name of the figure that `score` gives."""
        if self.has_subwords:
            return "BLEU"
        return "word error"

    def text(self, split: Split, side: Side) -> Path:
        """Return the file of the text as a user would have it."""
        return self.folder / f"{split}.{side}"

    def tokens(self, split: Split, side: Side) -> Path:
        """Return the file of the same lines as tokens, with spaces between them."""
        return self.folder / f"{split}.tok.{side}"

    def vocabulary(self, side: Side) -> Path:
        """Return the file that lists the tokens, without special ones. With subwords both sides have the same list."""
        return self.folder / f"vocab.{side}"

    def text_pairs(self, split: Split) -> Pairs:
        return list(zip(read_lines(self.text(split, "src")), read_lines(self.text(split, "tgt")), strict=True))

    def token_pairs(self, split: Split) -> Pairs:
        return list(zip(read_lines(self.tokens(split, "src")), read_lines(self.tokens(split, "tgt")), strict=True))

    def detokenise(self, line: str) -> str:
        if self.has_subwords:
            line = "".join(line.split()).replace("▁", " ")
        return line.strip()

    def score(self, outputs: list[str], split: Split = "test") -> float:
        """Return the cased sacreBLEU, or the word error in percent, of detokenised outputs for a split."""
        references = read_lines(self.text(split, "tgt"))
        if len(outputs) != len(references):
            raise BenchmarkError(f"Got {len(outputs)} outputs for the {len(references)} lines of {self.folder.name}.")
        if self.has_subwords:
            return sacrebleu.corpus_bleu(outputs, [references]).score
        wrong = sum(output.split() != reference.split() for output, reference in zip(outputs, references, strict=True))
        return 100 * wrong / len(references)


def prepare_corpus(name: str, workspace: Workspace) -> Corpus:
    """Return the corpus `cmudict`, `french` or one of `SUBWORDS`, writing it into the work folder if need be."""
    corpus = Corpus(workspace.work / "data" / name)
    finished = corpus.folder / "prepared"
    if finished.exists():
        return corpus
    corpus.folder.mkdir(parents=True, exist_ok=True)
    if corpus.has_subwords:
        _write_multi30k(corpus, workspace.data)
        _write_subwords(corpus, SUBWORDS[name])
    elif name == "french":
        _write_pronunciations(corpus, _read_french(workspace.data))
    else:
        _write_pronunciations(corpus, cmudict_splits())
    finished.touch()
    return corpus


def _write_multi30k(corpus: Corpus, data: Path) -> None:
    for split in SPLITS:
        for side, path in zip(SIDES, find_multi30k(data, split), strict=True):
            write_lines(corpus.text(split, side), [" ".join(line.split()) for line in read_lines(path)])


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
    model = sentencepiece.SentencePieceProcessor(model_file=str(corpus.folder / "bpe.model"))
    for side in SIDES:
        write_lines(corpus.vocabulary(side), map(model.id_to_piece, range(model.pad_id() + 1, size)))
        for split in SPLITS:
            pieces = model.encode(read_lines(corpus.text(split, side)), out_type=str)
            write_lines(corpus.tokens(split, side), map(" ".join, pieces))


def _read_french(data: Path) -> dict[str, Pairs]:
    splits = {}
    for split, name in zip(SPLITS, ("train", "dev", "test"), strict=True):
        lines = read_lines(find(data, f"g2p2021/fre.{name}.tsv"))
        splits[split] = [(word, phones) for word, phones in (line.split("\t") for line in lines)]
    return splits


def _write_pronunciations(corpus: Corpus, splits: dict[str, Pairs]) -> None:
    for split in SPLITS:
        words, pronunciations = zip(*splits[split], strict=True)
        write_lines(corpus.text(split, "src"), words)
        write_lines(corpus.text(split, "tgt"), pronunciations)
        write_lines(corpus.tokens(split, "src"), map(" ".join, words))
        write_lines(corpus.tokens(split, "tgt"), pronunciations)
    for side in SIDES:
        counts = Counter(corpus.tokens("train", side).read_text(encoding="utf-8").split())
        write_lines(corpus.vocabulary(side), [token for token, _ in counts.most_common()])
