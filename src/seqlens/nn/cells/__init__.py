"""Recurrent cells."""

from seqlens.core.registry import Registry
from seqlens.nn.cells.base import Cell, CellConfig
from seqlens.nn.cells.gru import GRUConfig
from seqlens.nn.cells.lstm import LSTMConfig

CELLS = Registry[CellConfig](LSTMConfig, GRUConfig)

__all__ = ["CELLS", "Cell", "CellConfig"]
