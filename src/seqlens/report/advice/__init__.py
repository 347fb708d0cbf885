"""What would help a model: more time, more data, cleaner data, or another mechanism. Each rests on a measurement."""

from seqlens.report.advice.base import Advice, Measured
from seqlens.report.advice.main import advise

__all__ = ["Advice", "Measured", "advise"]
