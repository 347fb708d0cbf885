"""The pretrained base model of a run, and what the run makes of it before the first step."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoTokenizer

from seqlens.core import locks
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.pretrained.finetuning.characters import (
    count_cleaned_up,
    grow_embeddings,
    lost_characters,
    unknown_characters,
    with_characters,
)
from seqlens.pretrained.hf.families import FAMILIES
from seqlens.pretrained.hf.load import Languages, load_parts, read_family
from seqlens.pretrained.hf.quiet import no_progress_bars, quietly
from seqlens.pretrained.hf.text import TextToText

_CHARACTERS_NAMED = 12
_MAX_CHECKED_TARGETS = 20_000
_FEW_TARGETS = 0.05  # so few have stray spaces, and not a layout
_MEANT_SPACES = 0.01  # of the targets; from so many on, a space before punctuation is their style
_SPACE_NAMES = {" ": "extra space", "\t": "tab", "\n": "line break"}


@dataclass(frozen=True)
class Description:
    """All of a model of transformers but its weights: the two configurations and the tokenizer."""

    config: Any
    generation_config: Any
    tokenizer: Any

    @staticmethod
    def of(predictor: TextToText) -> "Description":
        config = deepcopy(predictor.model.config)
        config.architectures = [type(predictor.model).__name__]
        config.dtype = torch.float32
        return Description(config, deepcopy(predictor.model.generation_config), predictor.tokenizer)

    def save(self, folder: Path) -> None:
        with quietly():
            self.config.save_pretrained(folder)
            # `save_pretrained` refuses settings that only a search with other arguments would use.
            self.generation_config.to_json_file(folder / "generation_config.json")
            self.tokenizer.save_pretrained(folder)


def check_trainable(name: str) -> None:
    """Refuse a model that is not a text encoder-decoder."""
    with quietly():
        family = read_family(name)
    if family.kind != "text-to-text":
        names = [family.name for family in FAMILIES.values() if family.kind == "text-to-text"]
        raise SeqlensError(
            f"{name} is a {family.name} model. {option('init')} takes an encoder-decoder that reads and writes text: "
            f"{', '.join(names)}, ByT5 or NLLB."
        )


def load_tokenizer(name: str) -> Any:
    try:
        with locks.model_building, quietly(), no_progress_bars():
            return AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # each file has a reader of its own, with errors of its own
        raise SeqlensError(f"The tokenizer of {name} cannot be loaded. Add it with `save_pretrained`.") from error


def load_base(name: str, languages: Languages) -> TextToText:
    """Load a model onto the CPU to be trained, without the packed weights that would hide its changes."""
    with locks.model_building, quietly(), no_progress_bars():
        log.info("Loading %s.", name)
        model, tokenizer, _ = load_parts(name, read_family(name))
    return TextToText(model, tokenizer, *languages)


def stored_tensors(model: Any) -> dict[str, Tensor]:
    """Return the tensors that `from_pretrained` reads, by name. Tied weights appear once."""
    stored = model.state_dict().keys()
    buffers = {name: buffer for name, buffer in model.named_buffers() if name in stored}
    return dict(model.named_parameters()) | buffers


def weights_checksum(model: Any) -> str:
    crc = 0
    for tensor in stored_tensors(model).values():
        crc = zlib.crc32(tensor.detach().contiguous().numpy().data, crc)
    return f"{crc:08x}"


def fit_characters(base: TextToText, examples: Iterable[Example], sample: Sequence[Example], add: bool) -> TextToText:
    """Count the characters that the tokenizer lacks, add them if asked, and warn of what the model still cannot write.

    Args:
        base: The model. It gets new embedding tables, with noise from torch's global generator.
        examples: All the training pairs.
        sample: Some or all of them.
        add: Whether to add tokens.

    Returns:
        The model with its new tokenizer.
    """
    in_sources = Counter[str]()
    in_targets = Counter[str]()
    for example in examples:
        in_sources.update(example.source)
        in_targets.update(example.target or "")
    counts = in_sources + in_targets

    tokenizer = base.tokenizer
    with quietly():
        unknown = unknown_characters(tokenizer, in_sources, in_targets)
        if add:
            tokenizer = with_characters(tokenizer, unknown)
            grow_embeddings(base.model, base.tokenizer, tokenizer)
        still_unknown = set(unknown_characters(tokenizer, in_sources, in_targets))
        targets = [example.target or "" for example in sample[:_MAX_CHECKED_TARGETS]]
        if count_cleaned_up(tokenizer, targets) >= _MEANT_SPACES * len(targets):
            if tokenizer is base.tokenizer:  # which must stay as it was published
                tokenizer = copy(tokenizer)
            tokenizer.clean_up_tokenization_spaces = False
        lost, affected = lost_characters(tokenizer, targets)

    if added := Counter({each: counts[each] for each in unknown if each not in still_unknown}):
        log.info("Characters that the tokenizer lacked, and that now have tokens: %s.", _named(added))
    if unread := Counter({each: in_sources[each] for each in still_unknown if in_sources[each]}):
        log.warning("The tokenizer reads these characters of the sources as unknown: %s.", _named(unread))
    if lost.keys() == {" "} and affected < _FEW_TARGETS * len(targets):
        log.info(f"Targets with extra spaces, which the tokenizer drops: {affected:,}.")
    elif lost:
        remedy = " The tokenizers of BART and ByT5 keep every character." if min(map(len, lost)) == 1 else ""
        log.warning(
            f"The model cannot write {affected:,} of {len(targets):,} targets as they stand, since its tokenizer drops "
            f"or replaces these: {_named(lost)}.{remedy}"
        )
    return TextToText(base.model, tokenizer, None, None)


def _named(counts: Counter[str]) -> str:
    """List the commonest characters with their counts. One that would not show is given by its name or number."""
    parts = []
    for character, count in counts.most_common(_CHARACTERS_NAMED):
        name = character
        if character.isspace() or not character.isprintable():
            name = _SPACE_NAMES.get(character, f"U+{ord(character):04X}")
        parts.append(f"{name} ({count:,})")
    if len(counts) > _CHARACTERS_NAMED:
        parts.append(f"and {len(counts) - _CHARACTERS_NAMED:,} more")
    return ", ".join(parts)
