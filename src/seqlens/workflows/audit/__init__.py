"""`seqlens.audit`, which finds the rows of a data set that are likely to be wrong."""

from seqlens.workflows.audit.main import audit
from seqlens.workflows.audit.result import Audit

__all__ = ["Audit", "audit"]
