"""Read files as people save them, and give examples. docs/guide/data.md has the rules. Nothing here imports torch.

`open_data` in `open.py` is the entry point, and `options.py` holds its options. A file passes through these modules:

    bytes      streams.py         a path or a pipe, decompressed
    text       encoding.py        the encoding (helped by stray_bytes.py and binary.py)
    lines      lines.py           line ends and the limit on a line's length
    format     sniff.py           chooses one of the readers below, from a preview.py of the start, or refusals.py
                                  stops it (helped by separators.py, json_sniff.py and lexicon_sniff.py)
    rows       csv_table.py       the CSV and TSV reader
               json_table.py      the JSON and JSON Lines reader (with records.py for keys and chat.py for messages)
               arrow_table.py     the Parquet and Arrow reader (with arrow_values.py for typed columns)
               tmx_table.py       the TMX reader (with xml_stream.py)
               xliff_table.py     the XLIFF reader (likewise)
               po_table.py        the reader of gettext's catalogues
               lexicon_table.py   the reader of pronouncing dictionaries
               xlsx_table.py      the Excel reader (with xlsx_formats.py for numbers and dates)
               babi_table.py      the reader of bAbI stories
               table.py           their base class, and the readers of plain text, "a ||| b", SCAN and labelled lines
    columns    header.py          whether a row names the columns
               columns.py         the columns that a table has, by name and by number
               column_profile.py  what each column holds (with column_names.py and tags.py)
               column_choice.py   which columns are the source, the target and the features
               column_notes.py    what the user is told about that (with ambiguity.py)
               spread_table.py    a target that is spread over the rest of its row
    examples   table_dataset.py   from one table
               parallel.py        from two files that are parallel by line
               in_memory.py       from pairs in Python
               references.py      from any of these, with more references beside it
               dataset.py         their base class

Data in Python joins at the rows. `python_shapes.py` works out what an object holds, `python_libraries.py` takes the
values out of a DataFrame or the like, `python_values.py` writes them as text, and `python_table.py` is their reader.
`python_inputs.py` reads what `Model.predict` answers.

`inputs.py` reads the lines that `predict` answers, and `document_inputs.py` its inputs in other formats.
`cleaning.py` normalises a string, and `tally.py` words the notes.
"""

from seqlens.data.readers.cleaning import clean_text
from seqlens.data.readers.dataset import Dataset, Skipped
from seqlens.data.readers.document_inputs import open_inputs
from seqlens.data.readers.inputs import InputLine, Inputs, describe_input, input_parts, read_inputs
from seqlens.data.readers.lines import read_text
from seqlens.data.readers.open import Data, open_data, resolve_source_path
from seqlens.data.readers.options import Columns, Format, ReadOptions
from seqlens.data.readers.python_inputs import Input, parse_inputs

__all__ = [
    "Columns",
    "Data",
    "Dataset",
    "Format",
    "Input",
    "InputLine",
    "Inputs",
    "ReadOptions",
    "Skipped",
    "clean_text",
    "describe_input",
    "input_parts",
    "open_data",
    "open_inputs",
    "parse_inputs",
    "read_inputs",
    "read_text",
    "resolve_source_path",
]
