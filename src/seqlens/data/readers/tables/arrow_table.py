"""The reader of Parquet and Arrow files, and of a folder in which Hugging Face has saved a data set."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from seqlens.core.errors import SeqlensError, missing_extra
from seqlens.data.readers.tables.chat import CONVERSATION_KEYS
from seqlens.data.readers.tables.records import RecordColumns
from seqlens.data.readers.tables.table import SAMPLE_ROWS, Row, Table
from seqlens.data.readers.text.binary import ARROW_FILE_SIGNATURE
from seqlens.data.readers.text.streams import ByteSource

_BATCH_ROWS = 1024
_READ_BYTES = 1 << 20
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def saved_files(folder: Path) -> list[ByteSource]:
    """Return the Arrow files of a folder that `save_to_disk` wrote. For any other folder, the list is empty."""
    try:
        if (folder / "dataset_dict.json").is_file():
            splits = json.loads((folder / "dataset_dict.json").read_bytes())["splits"]
            paths = " or ".join(str(folder / split) for split in splits)
            raise SeqlensError(f"{folder} holds the splits of a Hugging Face data set. Give one of them: {paths}.")
        state = json.loads((folder / "state.json").read_bytes())
        return [ByteSource(folder / file["filename"]) for file in state["_data_files"]]
    except (OSError, ValueError, LookupError, TypeError):
        return []


class ArrowTable(Table):
    """A table in Parquet or Arrow. It is read in batches, and only the columns that are used become text.

    Args:
        name: What messages call the table.
        sources: Its files, whose rows follow each other.
        format: "parquet" or "arrow".
    """

    unit = "row"

    def __init__(self, name: str, sources: Sequence[ByteSource], format: str) -> None:
        try:
            from seqlens.data.readers.tables.arrow_values import Leaves
        except ImportError:
            raise missing_extra(f"Reading {name}", "parquet") from None
        self.name = name
        self.format_name = format.capitalize()
        self._sources = sources
        self._is_parquet = format == "parquet"
        self._doubts: list[str] = []
        with self._open(sources[0]) as reader:
            self._leaves = Leaves(reader.schema_arrow if self._is_parquet else reader.schema)
        self._columns = RecordColumns(islice(self._records(self._leaves.sampled), SAMPLE_ROWS))
        self.names = self._columns.names

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        for number, record in enumerate(self._records(self._leaves_for(used)), 1):
            yield number, self._columns.cells(record, used)

    def describe(self) -> list[str]:
        return [f"Format: {self.format_name}", *self._columns.describe()]

    def notes(self) -> list[str]:
        return list(self._doubts)

    def _leaves_for(self, used: Collection[int]) -> list[str]:
        """Return the names of the stored columns from which the columns at the indices `used` are made."""
        if not used or self.names is None:
            return self._leaves.sampled
        names = [self.names[index] for index in used]
        stored = self._leaves.names
        is_from_chat = self._columns.is_chat and not set(CONVERSATION_KEYS).isdisjoint(stored)
        if is_from_chat or not set(names).issubset(stored):  # The keys of a map are not stored columns either.
            return [leaf for leaf in stored if leaf in names or leaf in self._leaves.sampled]
        return [leaf for leaf in stored if leaf in names]

    def _records(self, leaves: list[str]) -> Iterator[dict[str, object]]:
        """Yield each row as a record. For the sample, it names the columns that were not read too."""
        for source in self._sources:
            with self._open(source) as reader:
                for batch in self._batches(reader, leaves):
                    for start in range(0, batch.num_rows, _BATCH_ROWS):
                        yield from self._leaves.records(batch.slice(start, _BATCH_ROWS), leaves)

    def _batches(self, reader: Any, leaves: list[str]) -> Iterator[Any]:
        if self._is_parquet:
            yield from reader.iter_batches(_BATCH_ROWS, columns=leaves, use_threads=False)
            return
        batches = reader
        if hasattr(reader, "num_record_batches"):
            batches = map(reader.get_batch, range(reader.num_record_batches))
        for batch in batches:
            batch.validate(full=True)  # Arrow trusts the offsets in a file, and would crash on damaged ones.
            yield batch

    @contextmanager
    def _open(self, source: ByteSource) -> Iterator[Any]:
        """Open a file with the reader for its format, and explain any error that reading it raises."""
        import pyarrow.parquet

        try:
            with source.unpacked().open("rb") as file:
                if self._is_parquet:
                    yield pyarrow.parquet.ParquetFile(
                        file, buffer_size=_READ_BYTES, pre_buffer=False, page_checksum_verification=True
                    )
                elif source.head().startswith(ARROW_FILE_SIGNATURE):
                    yield pyarrow.ipc.open_file(file)
                else:
                    yield pyarrow.ipc.open_stream(file)
                    self._check_end(source, file)
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            reason = " ".join(str(error).split()).rstrip(".")
            raise SeqlensError(
                f"{source.name} is damaged or cut short, or is not {self.format_name} ({reason}). "
                "Copy or download it again."
            ) from error

    def _check_end(self, source: ByteSource, file: IO[bytes]) -> None:
        """Note a stream without its end marker. Writers may leave that out, and Arrow does not miss it."""
        file.seek(-len(_END_OF_STREAM), os.SEEK_END)
        doubt = f"{source.name} lacks the marker that ends an Arrow stream, so it may be cut short."
        if file.read() != _END_OF_STREAM and doubt not in self._doubts:
            self._doubts.append(doubt)
