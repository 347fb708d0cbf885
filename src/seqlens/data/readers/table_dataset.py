"""Examples from the columns of one table."""

from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile
from unicodedata import normalize

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data.readers.cleaning import clean_text
from seqlens.data.readers.columns import ROLES, Layout, as_number
from seqlens.data.readers.dataset import EMPTY_ROW, EMPTY_SECOND, Dataset, Skipped, why_skipped
from seqlens.data.readers.header import Header, doubtful_first_row, find_header
from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.table import Sample, Table, sample_rows
from seqlens.data.readers.tally import Tally, counted, excerpt

MAX_COLUMNS_LISTED = 8


class TableDataset(Dataset):
    def __init__(self, table: Table, options: ReadOptions, remembered: Columns | None, need_target: bool) -> None:
        super().__init__(table.name, Columns())
        self._table = table
        self._need_target = need_target
        self._header: Header | None = None
        faults = Tally()
        sample = sample_rows(table.rows(), faults)
        if not sample:
            raise self._no_examples(faults)
        self._header = _header_of(table, sample, options, remembered)
        body = [row for row in sample if self._header is None or row[0] > self._header.line]
        self._layout = layout = _layout_of(table, self._header, body)
        if need_target and len(layout.occupied) < 2 and options.target is None:
            raise SeqlensError(
                f"{self.name}, line {sample[0][0]}: found one column ({excerpt(max(sample[0][1], key=len))}), but "
                "training and scoring need a source and a target. Put a tab between them, or give the targets as a "
                'second file. For another separator pass --separator, and for "label text" lines --format label. '
                "Text alone can train --preset language-model, autoencoder or vae."
            )
        self._chosen = layout.choose(options, remembered)
        if need_target and "target" not in self._chosen:
            two = " This model takes three columns: two sources and a target." * ("second_source" in self._chosen)
            raise SeqlensError(layout.lacks("target") + two)
        labels = {role: layout.label(index) for role, index in self._chosen.items()}
        self.columns = Columns(
            labels["source"], labels.get("target"), labels.get("features"), labels.get("second_source")
        )
        self._layout_notes = [*self._header_notes(sample, options), *self._column_notes(body, options)]

    @property
    def description(self) -> str:
        lines = [f"File: {self.name}", *self._table.describe()]
        if self._header is not None:
            lines.append(f"Header: line {self._header.line} (--no-header reads it as an example)")
        elif self._table.may_have_header:
            lines.append("Header: none (--header reads the first row as column names)")
        lines += [
            f"{role.replace('_', ' ').capitalize()}: {self._layout.describe(self._chosen[role])}"
            for role in ROLES
            if role in self._chosen
        ]
        return "\n".join(lines)

    def _remarks(self) -> list[str]:
        return [*self._layout_notes, *self._table.notes()]

    def _no_examples(self, skips: Tally) -> SeqlensError:
        if not skips.counts and (header := self._header):
            return SeqlensError(
                f"{self.name} has a header on line {header.line} and no examples below it. "
                "If that line is an example, pass --no-header."
            )
        return super()._no_examples(skips)

    def _rows(self) -> Iterator[Example | Skipped]:
        source_at, second_at, target_at, features_at, supports_at = (
            self._chosen["source"],
            *map(self._chosen.get, ROLES[1:]),
        )
        needed, width, need_target = max(self._chosen.values()) + 1, self._layout.width, self._need_target
        checks_width = self._table.separator is not None
        rows = self._table.rows(self._chosen.values())
        names: list[str] = []
        if header := self._header:
            names = header.names
            rows = dropwhile(lambda row: row[0] <= header.line, rows)
        source_name = names[source_at] if source_at < len(names) else None
        for line, cells in rows:
            if isinstance(cells, str):
                yield Skipped(line, cells)
                continue
            if len(cells) < needed:
                cells = cells + [""] * (needed - len(cells))
            elif len(cells) > width and checks_width and "".join(cells[width:]).strip():
                yield Skipped(line, f"more than {counted(width, 'cell')}; put text that holds the separator in quotes")
                continue
            source = normalize("NFC", cells[source_at].strip())
            target = None if target_at is None else normalize("NFC", cells[target_at].strip())
            features = None if features_at is None else normalize("NFC", cells[features_at].strip())
            if not (target or need_target):
                target = None
            if not source or target == "" or features == "":
                reason = why_skipped(source, target, features)
                yield Skipped(line, "empty source" if reason == EMPTY_ROW and "".join(cells).strip() else reason)
            elif source == source_name and len(names) > 1 and [cell.strip() for cell in cells] == names:
                yield Skipped(line, "the header again")
            elif second_at is None:
                yield Example(source, target, features, line)
            elif second := normalize("NFC", cells[second_at].strip()):
                supports = None if supports_at is None else cells[supports_at].strip() or None
                yield Example(source, target, features, line, second, supports)
            else:
                yield Skipped(line, EMPTY_SECOND)

    def _header_notes(self, sample: Sample, options: ReadOptions) -> Iterator[str]:
        if (header := self._header) is None:
            if self._table.may_have_header and options.header is None and (line := doubtful_first_row(sample)):
                yield (
                    f"{self.name}, line {line}: {_shown(dict(sample)[line])} is read as an example. "
                    "If it names the columns, pass --header."
                )
            return
        above = Tally()
        for line, _ in sample:
            if line < header.line:
                above.add("ignored as a title above the header.", line)
        yield from above.sentences(self.name)
        if header.guessed:
            yield (
                f"{self.name}, line {header.line}: {_shown(header.names)} is read as a header. "
                "If it is an example, pass --no-header."
            )

    def _column_notes(self, body: Sample, options: ReadOptions) -> Iterator[str]:
        layout = self._layout
        filled = {index for _, cells in body for index, cell in enumerate(cells[: layout.width]) if cell}
        if ignored := sorted(filled.union(layout.occupied) - set(self._chosen.values())):
            listed = ", ".join(map(layout.describe, ignored[:MAX_COLUMNS_LISTED]))
            more = f" and {len(ignored) - MAX_COLUMNS_LISTED:,} more" if len(ignored) > MAX_COLUMNS_LISTED else ""
            yield f"{self.name}: ignored {listed}{more}. Choose columns with --source, --target and --features."
            index = self._chosen["source"]
            values = [cells[index] for _, cells in body if index < len(cells)]
            numbered = len(set(values)) == len(values) > 2 and all(value.isdecimal() for value in values)
            if numbered and not options.source and layout.named("source") != [index]:
                yield f"{self.name}: the source, {layout.describe(index)}, looks like row numbers. Check --source."


def _shown(cells: list[str]) -> str:
    return excerpt(", ".join(filter(None, cells)), 60)


def _header_of(table: Table, sample: Sample, options: ReadOptions, remembered: Columns | None) -> Header | None:
    if not table.may_have_header:
        return None
    asked = [str(choice) for choice in options.columns.values() if as_number(choice) is None]
    earlier = [name for role in ROLES[:3] if isinstance(name := getattr(remembered, role, None), str)]
    return find_header(sample, options.header, asked, earlier)


def _layout_of(table: Table, header: Header | None, body: Sample) -> Layout:
    names = table.names if header is None else [clean_text(name) for name in header.names]
    widths = Counter(len(cells) for _, cells in body)
    if table.separator is None:
        width = max(widths, default=0)
    elif names:
        width = min(widths, default=0)  # Wider than the header only if every row is.
    else:
        width = max(widths, key=lambda width: (width > 1 and widths[width] >= len(body) / 5, widths[width], -width))
    if table.separator == "\t":
        # A tab inside text is rare, so rows that are often wider have an optional column.
        width = max([width, *(wider for wider, count in widths.items() if count >= max(2, len(body) / 10))])
    width = max(width, len(names or []))
    occupied = [index for index, name in enumerate(names or []) if name]
    if len(occupied) < 2:
        filled = {index for _, cells in body for index, cell in enumerate(cells[:width]) if cell}
        occupied = sorted(filled.union(occupied))
    return Layout(table.name, names, width, occupied)
