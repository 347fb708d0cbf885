"""Read plain examples that are handed over in Python, and clean them as those from a file are."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from numbers import Real

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data.readers.columns.tags import are_tags
from seqlens.data.readers.dataset import EMPTY_SECOND_SOURCE, EMPTY_TARGET, Dataset, Skipped, why_skipped
from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.python.values import text_of
from seqlens.data.readers.tables.table import SAMPLE_ROWS
from seqlens.data.readers.text.cleaning import choose_trim, clean_characters, clean_text
from seqlens.data.readers.text.lines import TOO_LONG
from seqlens.data.readers.text.tally import excerpt

ITEM_FIELDS = ("source", "target", "features", "second_source", "supports")


class MemoryDataset(Dataset):
    """The examples in a sequence of tuples, lists, mappings or `Example`s. `open_data` describes the arguments."""

    unit = "item"

    def __init__(
        self, items: Sequence[object], options: ReadOptions, remembered: Columns | None, need_target: bool
    ) -> None:
        super().__init__("the given data", Columns(keep_empty=options.keeps_empty(remembered)))
        self._items = items
        self._need_target = need_target
        trained = remembered or Columns()
        self._reads_text_alone = trained.own_target

        self._needs_two_sources = "second_source" in options.columns or trained.second_source is not None
        has_two_sources = self._any_item_has("second_source")
        if self._needs_two_sources and not has_two_sources:
            raise SeqlensError("Two sources are needed, and the given data has one. Give ((first, second), target).")
        if has_two_sources and remembered is not None and not self._needs_two_sources:
            raise SeqlensError("The given data has two sources, and this model reads one. Give (source, target).")

        needs_features = options.features is not None or trained.features is not None
        self._has_features = self._any_item_has("features")
        if needs_features and not self._has_features:
            raise SeqlensError("Features are needed, and the given data has none. Give (source, target, features).")

        if not need_target and not self._any_item_has("target"):
            self.columns = replace(self.columns, target=None)
        if self._has_features and (needs_features or remembered is None):
            self.columns = replace(self.columns, features=3)
        if has_two_sources:
            self.columns = replace(self.columns, second_source="second_source")

    @property
    def description(self) -> str:
        if self.columns.features:
            return "Format: Python (source, target, features) items"
        return "Format: Python (source, target) items"

    def _remarks(self) -> list[str]:
        if self._reads_text_alone and any(target not in ("", source) for source, target, *_ in self._first_texts()):
            return [f"{self.name}: ignored the second part of each item, since the model reads one text."]
        if self._has_features and self.columns.features is None:
            return [f"{self.name}: ignored the features, since the model has none."]
        if self._has_features and self._has_tags_as_targets():
            return [f"{self.name}: the targets look like tags. Check that each item is (source, target, features)."]
        return []

    def _has_tags_as_targets(self) -> bool:
        first = self._first_texts()
        return are_tags([texts[1] for texts in first]) and not are_tags([texts[2] for texts in first])

    def _first_texts(self) -> list[list[str]]:
        return [self._texts(item, number) for number, item in enumerate(islice(self._items, SAMPLE_ROWS), 1)]

    def _rows(self) -> Iterator[Example | Skipped]:
        first = self._first_texts()
        trim_source = choose_trim(texts[0] for texts in first)
        trim_target = choose_trim(texts[1] for texts in first)
        for number, item in enumerate(self._items, 1):
            texts = self._texts(item, number)
            if sum(map(len, texts)) > MAX_LINE_CHARACTERS:
                yield Skipped(number, TOO_LONG)
                continue
            raw_source, raw_target, raw_features, raw_second, supports = texts
            source = trim_source(clean_characters(raw_source))
            # A part that is needed and empty is "", and one that is not needed is None.
            target: str | None = trim_target(clean_characters(raw_target))
            is_answer = self.columns.keep_empty and self.columns.target is not None
            if not target and not self._need_target and not is_answer:
                target = None
            features = None if self.columns.features is None else clean_text(raw_features)
            second = None if self.columns.second_source is None else clean_text(raw_second)

            if not source or features == "":
                yield Skipped(number, why_skipped(source, target or None, features))
            elif target == "" and not is_answer:
                yield Skipped(number, EMPTY_TARGET)
            elif second == "":
                yield Skipped(number, EMPTY_SECOND_SOURCE)
            else:
                line = number
                if isinstance(item, Example) and item.line:
                    line = item.line
                yield Example(source, target, features, line, second, supports or None)

    def _any_item_has(self, field: str) -> bool:
        index = ITEM_FIELDS.index(field)
        return any(self._texts(item, number)[index] for number, item in enumerate(self._items, 1))

    def _texts(self, item: object, number: int) -> list[str]:
        """Return an item's text for each of `ITEM_FIELDS`, which is empty where the item has none."""
        values = self._values(item)
        if values is None:
            raise _wrong_item_error(item, number)
        texts = []
        for value in values:
            if value is None or type(value) is str:
                texts.append(value or "")
                continue
            text = text_of(value)
            if text is None:
                raise _wrong_item_error(item, number)
            if text and isinstance(value, Real):
                text = str(value)  # Stored models have learned such a number with its ".0".
            texts.append(text)
        return texts

    def _values(self, item: object) -> Sequence[object] | None:
        """Return an item's value for each of `ITEM_FIELDS`, or None if the item has none of the accepted shapes."""
        if isinstance(item, Example):
            return item.source, item.target, item.features, item.second_source, item.supports
        if isinstance(item, Mapping) and "source" in item:
            return [item.get(field) for field in ITEM_FIELDS]
        if not isinstance(item, tuple | list | str) and text_of(item) == "":  # a missing value in a Series
            return [None] * len(ITEM_FIELDS)
        if not isinstance(item, tuple | list) or not item:
            return None

        source, *rest = item
        second_source = None
        required = int(self._need_target)  # values that must follow the sources
        if isinstance(source, tuple | list) and len(source) == 2:
            source, second_source = source
        elif self._needs_two_sources and len(rest) > required:
            second_source = rest.pop(0)
        if not required <= len(rest) <= 2:
            return None
        target, features, *_ = [*rest, None, None]
        return source, target, features, second_source, None


def _wrong_item_error(item: object, number: int) -> SeqlensError:
    return SeqlensError(
        f"Item {number} of the given data is {excerpt(repr(item), 60)}. Each item should be (source, target), "
        "(source, target, features) or ((first source, second source), target), as strings."
    )
