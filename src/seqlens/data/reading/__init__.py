"""The one reader: files as people save them in, examples out. docs/data.md gives its rules."""

from seqlens.data.reading.cleaning import clean_text
from seqlens.data.reading.dataset import Dataset, Skipped
from seqlens.data.reading.inputs import InputLine, Inputs, input_parts, read_inputs, wanted_input
from seqlens.data.reading.lines import read_text
from seqlens.data.reading.opening import Data, beside, open_data
from seqlens.data.reading.options import Columns, Format, ReadOptions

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
