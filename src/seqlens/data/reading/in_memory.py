"""Examples handed over in Python, cleaned as those from a file are."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Number

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.limits import MAX_LINE_CHARACTERS
from seqlens.data.reading.cleaning import clean_text
from seqlens.data.reading.dataset import Dataset, Skipped, why_skipped
from seqlens.data.reading.lines import TOO_LONG
from seqlens.data.reading.options import Columns, ReadOptions
from seqlens.data.reading.tally import excerpt


class MemoryDataset(Dataset):
    unit = "item"

    def __init__(
        self, items: Sequence[object], options: ReadOptions, remembered: Columns | None, need_target: bool
    ) -> None:
        super().__init__("the given data", Columns())
        self._items = items
        self._need_target = need_target
        self._has_features = any(self._parts(item, number)[2] for number, item in enumerate(items, 1))
        has_targets = need_target or any(self._parts(item, number)[1] for number, item in enumerate(items, 1))
        needs_features = options.features is not None or (remembered is not None and remembered.features is not None)
        if needs_features and not self._has_features:
            raise SeqlensError("Features are needed, and the given data has none. Give (source, target, features).")
        reads_features = self._has_features and (needs_features or remembered is None)
        self.columns = Columns(1, 2 if has_targets else None, 3 if reads_features else None)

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
            if not source or target == "" or features == "":
                yield Skipped(number, why_skipped(source, target, features))
            else:
                line = item.line if isinstance(item, Example) and item.line else number
                yield Example(source, target, features, line)

    def _parts(self, item: object, number: int) -> list[str]:
        """The source, target and features, empty where there is none."""
        values: Sequence[object] = ()
        if isinstance(item, Example):
            values = item.source, item.target, item.features
        elif isinstance(item, Mapping) and "source" in item:
            values = item["source"], item.get("target"), item.get("features")
        elif isinstance(item, tuple | list):
            values = item
        if not 1 + self._need_target <= len(values) <= 3 or not all(
            value is None or isinstance(value, str | Number) for value in values
        ):
            raise SeqlensError(
                f"Item {number} of the given data is {excerpt(repr(item), 60)}. "
                "Each item should be (source, target) or (source, target, features), as strings."
            )
        # NaN, which is unequal to itself, is how pandas marks a missing value.
        return ["" if value is None or value != value else str(value) for value in (*values, None, None)[:3]]
