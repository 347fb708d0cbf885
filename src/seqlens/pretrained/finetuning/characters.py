"""Finding the characters that a pretrained tokenizer cannot write, and giving it tokens for them.

The library's `add_tokens` would not do: a SentencePiece tokenizer starts a new word after such a token, so that "señor"
comes back as "señ or". The characters go into the tokenizer's own vocabulary instead.
"""

import json
import struct
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoTokenizer

from seqlens.pretrained.hf.languages import language_ids

_SCORE = -20.0  # a log-probability, as of a rare piece
_NOISE = 0.5  # of the table's spread, in a new row
_SHARE_OF_LETTER = 0.5  # of its plain letter's row, in that of an accented one


def unknown_characters(tokenizer: Any, sources: Iterable[str], targets: Iterable[str]) -> list[str]:
    """Return those of the two sides' characters that the tokenizer reads as unknown, in the order of Unicode."""
    unknown = set()
    for argument, characters in (("text", sorted(sources)), ("text_target", sorted(targets))):
        if characters:
            rows = tokenizer(**{argument: characters}, add_special_tokens=False)["input_ids"]
            unknown |= {each for each, ids in zip(characters, rows, strict=True) if tokenizer.unk_token_id in ids}
    return sorted(unknown)


def lost_characters(tokenizer: Any, targets: Sequence[str]) -> tuple[Counter[str], int]:
    """Count what the targets lose on their way through the tokenizer, and the targets that lose anything.

    That is characters, and special tokens such as `<s>` that a target happens to spell.
    """
    special_tokens = [token for token in tokenizer.all_special_tokens if token != tokenizer.unk_token]
    rows = tokenizer(text_target=list(targets), add_special_tokens=False)["input_ids"]
    lost = Counter[str]()
    affected = 0
    for target, ids in zip(targets, rows, strict=True):
        written = tokenizer.decode(ids, skip_special_tokens=True).strip()
        if written == target:
            continue
        missing = Counter(token for token in special_tokens if token in target and token not in written)
        if not missing:
            missing = Counter(unicodedata.normalize("NFC", target)) - Counter(unicodedata.normalize("NFC", written))
        lost += missing
        affected += bool(missing)
    return lost, affected


def count_cleaned_up(tokenizer: Any, targets: Sequence[str]) -> int:
    """Count the targets in which decoding would remove a space before punctuation, as T5's does in "Où ?"."""
    if not tokenizer.clean_up_tokenization_spaces:
        return 0
    rows = tokenizer(text_target=list(targets), add_special_tokens=False)["input_ids"]
    as_written = tokenizer.batch_decode(rows, clean_up_tokenization_spaces=False)
    return sum(text != cleaned for text, cleaned in zip(as_written, tokenizer.batch_decode(rows), strict=True))


def with_characters(tokenizer: Any, characters: Sequence[str]) -> Any:
    """Return a tokenizer that has a token for each character, or the same one if its old ids could not stay."""
    pieces = _as_normalized(tokenizer, characters)
    if not pieces:
        return tokenizer
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tokenizer.save_pretrained(folder)
        if tokenizer.is_fast:
            _add_to_tokenizer_file(folder / "tokenizer.json", pieces, tokenizer.get_vocab())
        elif (folder / "source.spm").exists() and not tokenizer.separate_vocabs:
            _add_to_marian_files(folder, pieces)
        else:  # M2M100 numbers its languages from the end of the vocabulary
            return tokenizer
        grown = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        if not tokenizer.is_fast:
            grown.spm_files = [str(folder / "gone")] * 2  # so that saving writes the models from memory
    keeps_ids = tokenizer.get_vocab().items() <= grown.get_vocab().items()
    if keeps_ids and language_ids(grown) == language_ids(tokenizer):
        return grown
    return tokenizer


@torch.no_grad()
def grow_embeddings(model: Any, old_tokenizer: Any, tokenizer: Any) -> None:
    """Give a model new tables, with a row for each new token. The old tables stay as they are.

    The library's `resize_token_embeddings` would not do: it replaces the output layer of Flan-T5 and mT5 by their input
    embeddings, since their configurations claim that the two are tied.
    """
    old_ids = old_tokenizer.get_vocab()
    new_ids = {piece: token for piece, token in tokenizer.get_vocab().items() if piece not in old_ids}
    if not new_ids:
        return
    output_layer = model.get_output_embeddings()
    size = max(output_layer.out_features, max(new_ids.values()) + 1)
    modules = (model.get_input_embeddings(), model.get_encoder().embed_tokens, model.get_decoder().embed_tokens)
    for old_table in {id(module.weight): module.weight for module in (*modules, output_layer)}.values():
        table = nn.Parameter(_grown_table(old_table, size, old_ids, new_ids))
        for module in model.modules():
            if getattr(module, "weight", None) is old_table:
                module.weight = table
                setattr(module, "out_features" if module is output_layer else "num_embeddings", size)
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias = F.pad(model.final_logits_bias, (0, size - model.final_logits_bias.shape[1]))
    for name in ("vocab_size", "decoder_vocab_size"):
        if hasattr(model.config, name):
            setattr(model.config, name, size)


def _grown_table(old: Tensor, size: int, old_ids: dict[str, int], new_ids: dict[str, int]) -> Tensor:
    """A new row is near the mean one, and that of an accented letter leans towards its plain letter's."""
    table = F.pad(old, (0, 0, 0, size - len(old)))
    spread, mean = torch.std_mean(old[: min(new_ids.values())], dim=0)
    for piece, token in sorted(new_ids.items()):
        table[token] = mean + _NOISE * spread * torch.randn_like(mean)
        plain_letter = old_ids.get(unicodedata.normalize("NFD", piece)[0])
        if plain_letter is not None:
            table[token] += _SHARE_OF_LETTER * (old[plain_letter] - mean)
    return table


def _as_normalized(tokenizer: Any, characters: Sequence[str]) -> list[str]:
    """Return the characters that the vocabulary will be asked for, since a tokenizer may first replace some."""
    text = " ".join(characters)
    if tokenizer.is_fast and tokenizer.backend_tokenizer.normalizer is not None:
        text = tokenizer.backend_tokenizer.normalizer.normalize_str(text)
    return sorted(set(text) - {" "} - tokenizer.get_vocab().keys())


def _add_to_tokenizer_file(file: Path, pieces: Sequence[str], ids: dict[str, int]) -> None:
    """Add pieces to a Unigram or BPE model. Special tokens that follow its vocabulary join it, to keep their ids."""
    saved = json.loads(file.read_bytes())
    vocabulary = saved["model"]["vocab"]
    later_tokens = sorted((token for token in ids if ids[token] >= len(vocabulary)), key=ids.__getitem__)
    for piece in [*later_tokens, *pieces]:
        if isinstance(vocabulary, list):
            vocabulary.append([piece, _SCORE])
        else:
            vocabulary[piece] = len(vocabulary)
    file.write_text(json.dumps(saved), encoding="utf-8")


def _add_to_marian_files(folder: Path, pieces: Sequence[str]) -> None:
    from sentencepiece import SentencePieceProcessor

    file = folder / "vocab.json"
    vocabulary = json.loads(file.read_bytes())
    for piece in pieces:
        vocabulary[piece] = len(vocabulary)
    file.write_text(json.dumps(vocabulary), encoding="utf-8")
    for file in (folder / "source.spm", folder / "target.spm"):
        model = file.read_bytes()
        splitter = SentencePieceProcessor(model_proto=model)
        missing = [piece for piece in pieces if splitter.piece_to_id(piece) == splitter.unk_id()]
        file.write_bytes(model + b"".join(map(_serialized_piece, missing)))


def _serialized_piece(piece: str) -> bytes:
    """Return one more entry of a SentencePiece model. Protocol Buffers append to a list when messages are joined."""
    text = piece.encode()
    entry = b"\x0a" + bytes([len(text)]) + text + b"\x15" + struct.pack("<f", _SCORE)
    return b"\x0a" + bytes([len(entry)]) + entry
