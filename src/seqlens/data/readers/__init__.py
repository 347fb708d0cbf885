"""The one reader: files as people save them in, examples out. docs/data.md gives its rules."""

from seqlens.data.readers.cleaning import clean_text
from seqlens.data.readers.dataset import Dataset, Skipped
from seqlens.data.readers.inputs import InputLine, Inputs, input_parts, read_inputs, wanted_input
from seqlens.data.readers.lines import read_text
from seqlens.data.readers.open import Data, beside, open_data
from seqlens.data.readers.options import Columns, Format, ReadOptions

__all__ = [
    "Columns",
    "Data",
    "Dataset",
    "Format",
    "InputLine",
    "Inputs",
    "ReadOptions",
    "Skipped",
    "beside",
    "clean_text",
    "input_parts",
    "open_data",
    "read_inputs",
    "read_text",
    "wanted_input",
]
