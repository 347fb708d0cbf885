"""The names of the ways to symmetrise two directional word alignments.

They have a module of their own so that the command line's help need not load pydantic.
"""

from typing import Literal

Symmetrization = Literal["posterior", "intersection", "grow-diag-final-and", "union", "forward", "reverse"]
