"""Make examples from the columns of one table, whatever its format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile
from unicodedata import normalize

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.option_names import option, reading_option
from seqlens.core.wording import counted
from seqlens.data.readers.columns.choice import ROLES, choose_columns
from seqlens.data.readers.columns.header import Header, doubtful_first_row, find_header
from seqlens.data.readers.columns.lookup import Layout, as_number
from seqlens.data.readers.columns.notes import column_notes, ignored_columns
from seqlens.data.readers.columns.profile import Kind, Profile, column_cells, profile_columns
from seqlens.data.readers.columns.spread_table import SpreadTable, is_spread
from seqlens.data.readers.dataset import (
    EMPTY_ROW,
    EMPTY_SECOND_SOURCE,
    EMPTY_SOURCE,
    Dataset,
    References,
    Skipped,
    why_skipped,
)
from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.tables.cells import LIST_FOR_TEXT, TextList, join_context
from seqlens.data.readers.tables.table import SAMPLE_ROWS, Row, Sample, Table, sample_rows
from seqlens.data.readers.text.cleaning import choose_trim, clean_characters, clean_text, trim
from seqlens.data.readers.text.tally import Tally, excerpt

_LONG_SAMPLE_SCALE = 20
_TOPICS = {"context": "Joined to the source"}


class TableDataset(Dataset):
    """The examples in a table, whose first rows decide the header and the columns. See `open_data`."""

    def __init__(self, table: Table, options: ReadOptions, remembered: Columns | None, need_target: bool) -> None:
        self.unit = table.unit
        super().__init__(table.name, Columns())
        self._need_target = need_target
        self._keeps_empty = options.keeps_empty(remembered)
        self._header: Header | None = None

        faults = Tally(self.unit)
        sample = sample_rows(table.rows(), faults)
        if not sample:
            raise self._no_examples_error(faults)
        self._header = _find_table_header(table, sample, options, remembered)
        if self._header is None and _may_be_spread(table, options, remembered) and is_spread(sample):
            table = SpreadTable(table)
            sample = sample_rows(table.rows())
        self._table = table
        body = self._below_header(sample)

        layout = _find_layout(table, self._header, body, self._keeps_empty)
        self._layout = layout
        if need_target and len(layout.occupied) < 2 and options.target is None:
            raise self._one_column_error(sample)
        if layout.width > 2 and len(sample) == SAMPLE_ROWS:
            # In a sorted file, the first rows may all have one label or one lemma.
            with suppress(SeqlensError):  # The pass over the file reports a fault further down.
                body = self._below_header(sample_rows(table.rows(), scale=_LONG_SAMPLE_SCALE))
        profiles = _profile_table(table, layout, body)
        choice = choose_columns(layout, profiles, body, options, remembered, need_target)
        self._indices = choice.indices  # by role
        self._references = choice.references
        rows = [cells for _, cells in body]
        self._trims = {role: choose_trim(column_cells(rows, index)) for role, index in self._indices.items()}
        if need_target and "target" not in self._indices:
            message = layout.missing_column_message("target")
            if "second_source" in self._indices:
                message += " This model takes three columns: two sources and a target."
            raise SeqlensError(message)
        self._lists_are_references = "target" in self._indices and profiles[self._indices["target"]].are_references

        self.columns = self._record_of_columns(options, remembered)
        self.has_other_columns = bool(ignored_columns(layout, profiles, choice))
        is_plain = choice.used == [0, 1] and not self.has_other_columns
        self.is_guess = table.joins_cells or (bool(choice.guessed) and not is_plain)
        self._layout_notes = [
            *self._header_notes(sample, options),
            *column_notes(layout, profiles, body, choice, is_new=remembered is None),
        ]

    @property
    def description(self) -> str:
        lines = [f"File: {self.name}", *self._table.describe()]
        if self._header is not None:
            lines.append(f"Header: line {self._header.line} ({reading_option('header', False)} reads it as an example)")
        elif self._table.may_have_header:
            lines.append(f"Header: none ({reading_option('header', True)} reads the first row as column names)")
        for role in ROLES:
            if role in self._indices:
                topic = _TOPICS.get(role, role.replace("_", " ").capitalize())
                lines.append(f"{topic}: {self._layout.describe(self._indices[role])}")
        if self._references:
            lines.append(f"More references: {', '.join(map(self._layout.describe, self._references))}")
        if self._lists_are_references:
            lines.append("Lists: each item of a target is a reference")
        if self._keeps_empty:
            lines.append("Empty targets: kept as answers")
        return "\n".join(lines)

    def _below_header(self, sample: Sample) -> Sample:
        if self._header is None:
            return sample
        return [(line, cells) for line, cells in sample if line > self._header.line]

    def _record_of_columns(self, options: ReadOptions, remembered: Columns | None) -> Columns:
        labels = {role: self._layout.label(index) for role, index in self._indices.items()}
        more_references = options.target is None
        if remembered is not None and remembered.target == labels.get("target"):
            more_references = more_references and remembered.more_references
        return Columns(
            source=labels["source"],
            target=labels.get("target"),
            features=labels.get("features"),
            second_source=labels.get("second_source"),
            context=labels.get("context"),
            keep_empty=self._keeps_empty,
            more_references=more_references,
        )

    def _rows(self) -> Iterator[Example | References | Skipped]:
        # The loop below runs for every row of every pass, so it uses local names.
        source_index = self._indices["source"]
        context_index = self._indices.get("context")
        second_index = self._indices.get("second_source")
        target_index = self._indices.get("target")
        features_index = self._indices.get("features")
        supports_index = self._indices.get("supports")
        used = [*self._indices.values(), *self._references]
        min_width = max(used) + 1
        width = self._layout.width
        checks_width = self._table.separator is not None
        has_references = bool(self._references) or self._lists_are_references
        trim_source = self._trims["source"]
        trim_target = self._trims.get("target", trim)
        keeps_empty = self._keeps_empty
        drops_empty = not keeps_empty and not self._need_target
        too_wide = f"more than {counted(width, 'cell')}; put text that holds the separator in quotes"

        if drops_empty and self._table.may_lack_translations:
            used = [index for role, index in self._indices.items() if role != "target"]
        rows = self._table.rows(used)
        if not checks_width:  # Text with separators has no lists.
            rows = self._without_stray_lists(rows, used)
        header = self._header
        names: list[str] = []
        if header is not None:
            names = header.names
            rows = dropwhile(lambda row: row[0] <= header.line, rows)
        source_name = names[source_index] if source_index < len(names) else None

        targets: list[str] = []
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
            source = normalize("NFC", trim_source(cells[source_index]))
            if source == source_name and len(names) > 1 and [cell.strip() for cell in cells] == names:
                yield Skipped(line, "the header again")
                continue
            if context_index is not None:
                source = join_context(source, normalize("NFC", trim(cells[context_index])))
            target = None if target_index is None else normalize("NFC", trim_target(cells[target_index]))
            features = None if features_index is None else normalize("NFC", cells[features_index].strip())
            if has_references:
                target, *targets = self._targets(cells)
            if not target and drops_empty:
                target = None

            if not source or features == "" or (target == "" and not keeps_empty):
                if keeps_empty:
                    target = target or None
                reason = why_skipped(source, target, features)
                if reason == EMPTY_ROW and "".join(cells).strip():  # Other columns have text.
                    reason = EMPTY_SOURCE
                yield Skipped(line, reason)
                continue
            if second_index is None:
                example = Example(source, target, features, line)
            elif second := normalize("NFC", trim(cells[second_index])):
                supports = None
                if supports_index is not None:
                    supports = cells[supports_index].strip() or None
                example = Example(source, target, features, line, second, supports)
            else:
                yield Skipped(line, EMPTY_SECOND_SOURCE)
                continue
            if targets:
                yield [example, *(replace(example, target=other) for other in targets)]
            else:
                yield example

    def _targets(self, cells: list[str]) -> list[str]:
        """Return the distinct references of a row. Its target is empty only if they all are."""
        texts: list[str] = []
        for index in [self._indices["target"], *self._references]:
            cell = cells[index]
            if isinstance(cell, TextList):
                texts.extend(cell.texts)
            else:
                texts.append(cell)
        cleaned = map(self._trims["target"], map(clean_characters, texts))
        return list(dict.fromkeys(filter(None, cleaned))) or [""]

    def _without_stray_lists(self, rows: Iterator[Row], used: list[int]) -> Iterator[Row]:
        """Give a reason in place of the cells of each row that has a list where one text is needed."""
        single = list(used)
        if self._lists_are_references:
            single.remove(self._indices["target"])
        for line, cells in rows:
            if TextList in map(type, cells) and any(isinstance(cell, TextList) for cell in _cells_at(cells, single)):
                yield line, LIST_FOR_TEXT
            else:
                yield line, cells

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
        remedy = (
            "Put a tab between them, or give the targets as a second file. "
            f"For another separator pass {reading_option('separator')}, "
            f'for "label text" lines {reading_option("format", "label")}, '
            f'and for "word p h o n e s" lines {reading_option("format", "lexicon")}.'
        )
        if self._table.names:  # Records have no separators.
            remedy = "Add the missing side to each record."
        return SeqlensError(
            f"{self.name}, {self.unit} {line}: found one column ({excerpt(max(cells, key=len))}), but training and "
            f"scoring need a source and a target. {remedy} "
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


def _row_excerpt(cells: list[str]) -> str:
    return excerpt(", ".join(filter(None, cells)), 60)


def _cells_at(cells: Sequence[str], indices: list[int]) -> Iterator[str]:
    return (cells[index] for index in indices if index < len(cells))


def _may_be_spread(table: Table, options: ReadOptions, remembered: Columns | None) -> bool:
    """Return whether nothing that the user or the model has said needs the cells after the first to stay apart."""
    if table.separator is None or options.format is not None:
        return False
    choices: list[object] = list(options.columns.values())
    if remembered is not None:
        choices += [remembered.source, remembered.target, remembered.second_source, remembered.features]
    return all((as_number(str(choice)) or 1) <= 2 for choice in choices)


def _profile_table(table: Table, layout: Layout, body: Sample) -> list[Profile]:
    if table.names_are_languages:  # Each is text, though "id" is a name for Indonesian.
        return [Profile(name, Kind.TEXT, filled=1.0) for name in layout.names]
    return profile_columns([cells for _, cells in body], layout.names, layout.width)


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


def _find_layout(table: Table, header: Header | None, body: Sample, keeps_empty: bool) -> Layout:
    """Work out the names and the number of a table's columns, from its header and the first rows below that."""
    names = table.names or []
    if header is not None:
        names = [clean_text(name) for name in header.names]
    width = max(len(names), _body_width(body, table.separator, has_names=bool(names)))
    occupied = [index for index, name in enumerate(names) if name]
    if len(occupied) < 2:
        occupied = sorted(_filled_columns(body, width).union(occupied))
    if keeps_empty and occupied == [0] and width > 1:  # The targets may all be empty.
        occupied.append(1)
    return Layout(table.name, names, width, occupied, table.unit)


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
