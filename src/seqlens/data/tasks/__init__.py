"""Synthetic tasks, which generate as many pairs as are wanted by a rule. `TASKS` holds them by kind."""

from seqlens.core.registry import Registry
from seqlens.data.tasks.base import GeneratedTask, Pair
from seqlens.data.tasks.escan import ExtendedScan
from seqlens.data.tasks.one_to_one import OneToOne, Reversed, Sorted

TASKS = Registry[GeneratedTask](OneToOne, Reversed, Sorted, ExtendedScan)

__all__ = ["TASKS", "GeneratedTask", "Pair"]
