"""`seqlens.why`: where and why one output left the expected one."""

from seqlens.workflows.why.diagnosis import Diagnosis
from seqlens.workflows.why.main import why

__all__ = ["Diagnosis", "why"]
