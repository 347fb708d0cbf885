"""The tokenizer of an exported model of transformers."""

import threading
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, final

from seqlens.core.errors import Unreadable, missing_extra
from seqlens.core.quiet import ignoring_warnings
from seqlens.core.words import SPACE_MARK
from seqlens.data.tokens.hf_tokens import labels_of, tokenize
from seqlens.runtime.converted_settings import TokenSettings


class Source(NamedTuple):
    """A source as the model reads it."""

    ids: list[int]
    labels: list[str]  # the tokens as a reader should see them
    unknown: list[str]  # the pieces of the text that have no token


@final
class ConvertedTokenizer:
    """Turns text into ids and back, with the tokenizer in an exported folder. Several threads may use one at once."""

    def __init__(self, folder: Path, settings: TokenSettings) -> None:
        self._settings = settings
        self._tokenizer = _open_tokenizer(folder, settings)
        self._lock = threading.Lock()  # the tokenizer switches between a source and a target mode
        self._unknown_id = self._tokenizer.unk_token_id
        self.special_ids = frozenset(settings.special_ids)

    def source(self, text: str) -> Source:
        """Cut a source into tokens, or raise `Unreadable`."""
        with self._lock:
            tokens = tokenize(self._tokenizer, self._with_language_token(text))
            ids = [token.id for token in tokens]
            labels = [self._special_label(token.id) or token.label for token in tokens]
        self._check_length(ids, "source")
        unknown = [token.label.removeprefix(SPACE_MARK) for token in tokens if token.id == self._unknown_id]
        return Source(ids, labels, unknown)

    def target(self, text: str) -> list[int]:
        """Return the ids that the model writes for a text, without the end token, or raise `Unreadable`."""
        with self._lock:
            tokens = tokenize(self._tokenizer, text, is_target=True, add_special_tokens=False)
        ids = [*self._settings.target_lead, *(token.id for token in tokens)]
        self._check_length([*ids, self._settings.end_ids[0]], "target")
        return ids

    def output(self, ids: list[int]) -> tuple[str, list[str]]:
        """Return the text that some generated ids spell, and a label for each."""
        with self._lock:
            text = self._tokenizer.decode(ids, skip_special_tokens=True)
            return text.strip(), labels_of(self._tokenizer, ids)

    def _with_language_token(self, text: str) -> str:
        if self._settings.language_token is None:
            return text
        own_token, _ = self._tokenizer.remove_language_code(text)
        if own_token:
            return text
        return self._settings.language_token + text

    def _special_label(self, token_id: int) -> str | None:
        """Return the name of a special token, which the text itself may have spelled."""
        if token_id in self.special_ids:
            return self._tokenizer.convert_ids_to_tokens(token_id)
        return None

    def _check_length(self, ids: list[int], side: str) -> None:
        limit = self._settings.max_tokens
        if len(ids) > limit:
            raise Unreadable(f"its {side} has {len(ids):,} tokens, and this model reads up to {limit:,}")
        if not ids:
            raise Unreadable(f"its {side} has no tokens")


def _open_tokenizer(folder: Path, settings: TokenSettings) -> Any:
    try:
        transformers = import_module("transformers")
    except ImportError:
        raise missing_extra(f"{folder} has a tokenizer of transformers, which", "pretrained") from None
    # `AutoTokenizer` imports torch wherever that is installed, and the class itself does not.
    tokenizer_class = getattr(transformers, settings.tokenizer_class)
    with ignoring_warnings(message="Recommended: pip install sacremoses"):  # which Marian does not use to cut text
        tokenizer = tokenizer_class.from_pretrained(folder)
    if settings.source_language is not None:
        tokenizer.src_lang = settings.source_language
        tokenizer.tgt_lang = settings.target_language
    return tokenizer
