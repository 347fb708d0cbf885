"""Examples handed over in Python, cleaned as those from a file are."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Number

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data.readers.cleaning import clean_text
from seqlens.data.readers.dataset import EMPTY_SECOND, Dataset, Skipped, why_skipped
from seqlens.data.readers.lines import TOO_LONG
from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.tally import excerpt


class MemoryDataset(Dataset):
    unit = "item"

    def __init__(
        self, items: Sequence[object], options: ReadOptions, remembered: Columns | None, need_target: bool
    ) -> None:
        super().__init__("the given data", Columns())
        self._items = items
        self._need_target = need_target
        self._needs_two = "second_source" in options.columns or getattr(remembered, "second_source", None) is not None
        has_two = any(self._parts(item, number)[3] for number, item in enumerate(items, 1))
        if self._needs_two and not has_two:
            raise SeqlensError("Two sources are needed, and the given data has one. Give ((first, second), target).")
        if has_two and remembered is not None and not self._needs_two:
            raise SeqlensError("The given data has two sources, and this model reads one. Give (source, target).")
        self._has_features = any(self._parts(item, number)[2] for number, item in enumerate(items, 1))
        has_targets = need_target or any(self._parts(item, number)[1] for number, item in enumerate(items, 1))
        needs_features = options.features is not None or (remembered is not None and remembered.features is not None)
        if needs_features and not self._has_features:
            raise SeqlensError("Features are needed, and the given data has none. Give (source, target, features).")
        reads_features = self._has_features and (needs_features or remembered is None)
        self.columns = Columns(
            1, 2 if has_targets else None, 3 if reads_features else None, "second_source" if has_two else None
        )

    @property
    def description(self) -> str:
        return f"Format: Python (source, target{', features' if self.columns.features else ''}) items"

    def _remarks(self) -> list[str]:
        ignores_features = self._has_features and self.columns.features is None
        return [f"{self.name}: ignored the features, since the model has none."] if ignores_features else []

    def _rows(self) -> Iterator[Example | Skipped]:
        for number, item in enumerate(self._items, 1):
            parts = self._parts(item, number)
            if sum(map(len, parts)) > MAX_LINE_CHARACTERS:
                yield Skipped(number, TOO_LONG)
                continue
            source = clean_text(parts[0])
            target = clean_text(parts[1]) or ("" if self._need_target else None)
            features = None if self.columns.features is None else clean_text(parts[2])
            second = None if self.columns.second_source is None else clean_text(parts[3])
            if not source or target == "" or features == "":
                yield Skipped(number, why_skipped(source, target, features))
            elif second == "":
                yield Skipped(number, EMPTY_SECOND)
            else:
                line = item.line if isinstance(item, Example) and item.line else number
                yield Example(source, target, features, line, second, parts[4] or None)

    def _parts(self, item: object, number: int) -> list[str]:
        """The source, target, features, second source and supports, empty where there is none."""
        values: Sequence[object] = ()
        more: Sequence[object] = None, None
        if isinstance(item, Example):
            values, more = (item.source, item.target, item.features), (item.second_source, item.supports)
        elif isinstance(item, Mapping) and "source" in item:
            values = item["source"], item.get("target"), item.get("features")
            more = item.get("second_source"), item.get("supports")
        elif isinstance(item, tuple | list) and item:
            if isinstance(item[0], tuple | list) and len(item[0]) == 2:
                values, more = (item[0][0], *item[1:]), (item[0][1], None)
            elif self._needs_two and len(item) > 1 + self._need_target:
                values, more = (item[0], *item[2:]), (item[1], None)
            else:
                values = item
        if not 1 + self._need_target <= len(values) <= 3 or not all(
            value is None or isinstance(value, str | Number) for value in (*values, *more)
        ):
            raise SeqlensError(
                f"Item {number} of the given data is {excerpt(repr(item), 60)}. Each item should be (source, target), "
                "(source, target, features) or ((first source, second source), target), as strings."
            )
        # NaN, which is unequal to itself, is how pandas marks a missing value.
        return ["" if value is None or value != value else str(value) for value in (*(*values, None, None)[:3], *more)]
