"""Read files as people save them, and give examples. docs/guide/data.md has the rules. Nothing here imports torch.

`open_data` in `open.py` is the entry point, and `options.py` holds its options. A file passes through these steps:

    text/              from a path or a pipe to decompressed, decoded lines
    sniff/             which format the lines have, or a refusal that names it
    tables/            the reader of that format, which gives rows of cells
    columns/           the header, what each column holds, and which are the source, the target and the features
    table_dataset.py   examples from those columns
    parallel.py        examples from two files that are parallel by line
    references.py      either of these, with more references beside it
    dataset.py         their base class

Data in Python joins at the rows, through `python/`. `inputs.py` reads the lines that `predict` answers, and
`document_inputs.py` its inputs in other formats. `own_tables.py` reads back the tables that seqlens wrote for a person.
"""

from seqlens.data.readers.dataset import Dataset, Skipped
from seqlens.data.readers.document_inputs import open_inputs
from seqlens.data.readers.inputs import InputLine, Inputs, describe_input, input_parts, read_inputs
from seqlens.data.readers.open import Data, open_data, resolve_source_path
from seqlens.data.readers.options import Columns, Format, ReadOptions
from seqlens.data.readers.python.inputs import Input, parse_inputs
from seqlens.data.readers.text.cleaning import clean_text
from seqlens.data.readers.text.lines import read_text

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
