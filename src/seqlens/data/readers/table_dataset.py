"""Make examples from the columns of one table, whatever its format."""

from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile
from unicodedata import normalize

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.option_names import by_interface, option, reading_option
from seqlens.data.readers.cleaning import clean_text, trim
from seqlens.data.readers.columns import ROLES, Layout, as_number, choose_columns
from seqlens.data.readers.dataset import EMPTY_ROW, EMPTY_SECOND_SOURCE, EMPTY_SOURCE, Dataset, Skipped, why_skipped
from seqlens.data.readers.header import Header, doubtful_first_row, find_header
from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.table import Sample, Table, sample_rows
from seqlens.data.readers.tally import Tally, counted, excerpt

_MAX_COLUMNS_LISTED = 8


class TableDataset(Dataset):
    """The examples in a table, whose first rows decide the header and the columns. See `open_data`."""

    def __init__(self, table: Table, options: ReadOptions, remembered: Columns | None, need_target: bool) -> None:
        super().__init__(table.name, Columns())
        self._table = table
        self._need_target = need_target
        self._header: Header | None = None

        faults = Tally()
        sample = sample_rows(table.rows(), faults)
        if not sample:
            raise self._no_examples_error(faults)
        self._header = _find_table_header(table, sample, options, remembered)
        body = sample
        if self._header is not None:
            body = [(line, cells) for line, cells in sample if line > self._header.line]

        self._layout = _find_layout(table, self._header, body)
        if need_target and len(self._layout.occupied) < 2 and options.target is None:
            raise self._one_column_error(sample)
        self._indices = choose_columns(self._layout, options, remembered)  # by role
        if need_target and "target" not in self._indices:
            message = self._layout.missing_column_message("target")
            if "second_source" in self._indices:
                message += " This model takes three columns: two sources and a target."
            raise SeqlensError(message)

        labels = {role: self._layout.label(index) for role, index in self._indices.items()}
        self.columns = Columns(
            source=labels["source"],
            target=labels.get("target"),
            features=labels.get("features"),
            second_source=labels.get("second_source"),
        )
        self._layout_notes = [*self._header_notes(sample, options), *self._column_notes(body, options)]

    @property
    def description(self) -> str:
        lines = [f"File: {self.name}", *self._table.describe()]
        if self._header is not None:
            lines.append(f"Header: line {self._header.line} ({reading_option('header', False)} reads it as an example)")
        elif self._table.may_have_header:
            lines.append(f"Header: none ({reading_option('header', True)} reads the first row as column names)")
        for role in ROLES:
            if role in self._indices:
                topic = role.replace("_", " ").capitalize()
                lines.append(f"{topic}: {self._layout.describe(self._indices[role])}")
        return "\n".join(lines)

    def _rows(self) -> Iterator[Example | Skipped]:
        # The loop below runs for every row of every pass, so it uses local names.
        source_index = self._indices["source"]
        second_index = self._indices.get("second_source")
        target_index = self._indices.get("target")
        features_index = self._indices.get("features")
        supports_index = self._indices.get("supports")
        min_width = max(self._indices.values()) + 1
        width = self._layout.width
        checks_width = self._table.separator is not None
        need_target = self._need_target
        too_wide = f"more than {counted(width, 'cell')}; put text that holds the separator in quotes"

        rows = self._table.rows(self._indices.values())
        header = self._header
        names: list[str] = []
        if header is not None:
            names = header.names
            rows = dropwhile(lambda row: row[0] <= header.line, rows)
        source_name = names[source_index] if source_index < len(names) else None

        for line, cells in rows:
            if isinstance(cells, str):
                yield Skipped(line, cells)
                continue
            if len(cells) < min_width:
                cells = cells + [""] * (min_width - len(cells))
            elif len(cells) > width and checks_width and "".join(cells[width:]).strip():
                yield Skipped(line, too_wide)
                continue

            # A part that is needed and empty is "", and one that is not needed is None.
            source = normalize("NFC", trim(cells[source_index]))
            target = None if target_index is None else normalize("NFC", trim(cells[target_index]))
            features = None if features_index is None else normalize("NFC", cells[features_index].strip())
            if not target and not need_target:
                target = None

            if not source or target == "" or features == "":
                reason = why_skipped(source, target, features)
                if reason == EMPTY_ROW and "".join(cells).strip():  # Other columns have text.
                    reason = EMPTY_SOURCE
                yield Skipped(line, reason)
            elif source == source_name and len(names) > 1 and [cell.strip() for cell in cells] == names:
                yield Skipped(line, "the header again")
            elif second_index is None:
                yield Example(source, target, features, line)
            elif second := normalize("NFC", trim(cells[second_index])):
                supports = None
                if supports_index is not None:
                    supports = cells[supports_index].strip() or None
                yield Example(source, target, features, line, second, supports)
            else:
                yield Skipped(line, EMPTY_SECOND_SOURCE)

    def _remarks(self) -> list[str]:
        return [*self._layout_notes, *self._table.notes()]

    def _no_examples_error(self, skips: Tally) -> SeqlensError:
        if self._header is not None and not skips.counts:
            return SeqlensError(
                f"{self.name} has a header on line {self._header.line} and no examples below it. "
                f"If that line is an example, pass {reading_option('header', False)}."
            )
        return super()._no_examples_error(skips)

    def _one_column_error(self, sample: Sample) -> SeqlensError:
        line, cells = sample[0]
        return SeqlensError(
            f"{self.name}, line {line}: found one column ({excerpt(max(cells, key=len))}), but training and scoring "
            "need a source and a target. Put a tab between them, or give the targets as a second file. "
            f"For another separator pass {reading_option('separator')}, "
            f'and for "label text" lines {reading_option("format", "label")}. '
            f"Text alone can train {option('preset', 'language-model')}, autoencoder or vae."
        )

    def _header_notes(self, sample: Sample, options: ReadOptions) -> Iterator[str]:
        """Yield the notes about titles, and about a first row that may have been taken for the wrong thing."""
        header = self._header
        if header is not None:
            titles = Tally()
            for line, _ in sample:
                if line < header.line:
                    titles.add("ignored as a title above the header.", line)
            yield from titles.sentences(self.name)
            if header.guessed:
                yield (
                    f"{self.name}, line {header.line}: {_row_excerpt(header.names)} is read as a header. "
                    f"If it is an example, pass {reading_option('header', False)}."
                )
        elif self._table.may_have_header and options.header is None:
            doubtful_line = doubtful_first_row(sample)
            if doubtful_line is not None:
                cells = dict(sample)[doubtful_line]
                yield (
                    f"{self.name}, line {doubtful_line}: {_row_excerpt(cells)} is read as an example. "
                    f"If it names the columns, pass {reading_option('header', True)}."
                )

    def _column_notes(self, body: Sample, options: ReadOptions) -> Iterator[str]:
        """Yield the notes about columns that are ignored, and about a source that looks like the wrong column."""
        layout = self._layout
        present = _filled_columns(body, layout.width).union(layout.occupied)
        ignored = sorted(present.difference(self._indices.values()))
        if not ignored:
            return
        listed = ", ".join(map(layout.describe, ignored[:_MAX_COLUMNS_LISTED]))
        if len(ignored) > _MAX_COLUMNS_LISTED:
            listed += f" and {len(ignored) - _MAX_COLUMNS_LISTED:,} more"
        choices = by_interface(
            "--source, --target and --features", "`ReadOptions(source=..., target=..., features=...)`"
        )
        yield f"{self.name}: ignored {listed}. Choose columns with {choices}."

        index = self._indices["source"]
        is_deliberate = options.source or layout.find("source") == [index]
        sources = [cells[index] for _, cells in body if index < len(cells)]
        if not is_deliberate and _are_row_numbers(sources):
            yield (
                f"{self.name}: the source, {layout.describe(index)}, looks like row numbers. "
                f"Check {reading_option('source')}."
            )


def _row_excerpt(cells: list[str]) -> str:
    return excerpt(", ".join(filter(None, cells)), 60)


def _are_row_numbers(values: list[str]) -> bool:
    are_distinct = len(set(values)) == len(values)
    return len(values) > 2 and are_distinct and all(value.isdecimal() for value in values)


def _filled_columns(rows: Sample, width: int) -> set[int]:
    """Return the indices, below `width`, of the columns in which any row has text."""
    filled: set[int] = set()
    for _, cells in rows:
        filled.update(index for index, cell in enumerate(cells[:width]) if cell)
    return filled


def _find_table_header(table: Table, sample: Sample, options: ReadOptions, remembered: Columns | None) -> Header | None:
    if not table.may_have_header:
        return None
    requested_names = [str(choice) for choice in options.columns.values() if as_number(choice) is None]
    remembered_names = []
    if remembered is not None:
        labels = [remembered.source, remembered.second_source, remembered.target]
        remembered_names = [label for label in labels if isinstance(label, str)]
    return find_header(sample, options.header, requested_names, remembered_names)


def _find_layout(table: Table, header: Header | None, body: Sample) -> Layout:
    """Work out the names and the number of a table's columns, from its header and the first rows below that."""
    names = table.names or []
    if header is not None:
        names = [clean_text(name) for name in header.names]
    width = max(len(names), _body_width(body, table.separator, has_names=bool(names)))
    occupied = [index for index, name in enumerate(names) if name]
    if len(occupied) < 2:
        occupied = sorted(_filled_columns(body, width).union(occupied))
    return Layout(table.name, names, width, occupied)


def _body_width(body: Sample, separator: str | None, has_names: bool) -> int:
    """Return the number of cells that a row should have. One with more probably holds the separator in its text."""
    counts = Counter(len(cells) for _, cells in body)
    if separator is None:
        return max(counts, default=0)

    def rank(width: int) -> tuple[bool, int, int]:
        # Rows of one cell lose to any other width that a fifth of the rows have. Then the commonest width wins.
        is_common = width > 1 and counts[width] >= len(body) / 5
        return is_common, counts[width], -width

    # A table with names is wider than its header only if every row is.
    width = min(counts, default=0) if has_names else max(counts, key=rank)
    if separator == "\t":
        # A tab inside text is rare, so rows that are often wider have an optional column.
        frequent_widths = [other for other, count in counts.items() if count >= max(2, len(body) / 10)]
        width = max([width, *frequent_widths])
    return width
