"""Recurrent cells. `Cell` says what a new one must do, and `CELLS` lists the kinds."""

from seqlens.core.registry import Registry
from seqlens.nn.cells.base import Cell, CellConfig
from seqlens.nn.cells.elman import ReLUConfig, SigmoidConfig, TanhConfig
from seqlens.nn.cells.gru import GRUConfig
from seqlens.nn.cells.lstm import LSTMConfig
from seqlens.nn.cells.lstmn import LSTMNConfig
from seqlens.nn.cells.update_gated import UGRNNConfig

CELLS = Registry[CellConfig](LSTMConfig, GRUConfig, UGRNNConfig, LSTMNConfig, SigmoidConfig, TanhConfig, ReLUConfig)

__all__ = ["CELLS", "Cell", "CellConfig"]
