"""The ways of joining the links of two directions. It stands alone so that `--help` need not load pydantic."""

from typing import Literal

Symmetrization = Literal["posterior", "intersection", "grow-diag-final-and", "union", "forward", "reverse"]
