"""What the figures were measured on."""

import os
import platform
import re
from pathlib import Path

_CPU_INFO = Path("/proc/cpuinfo")
_VECTOR_FEATURES = ("avx2", "avx512f", "avx512_bf16", "amx_bf16")


def describe_hardware() -> str:
    """Return the processor's name, the number of cores that we may use, and its vector instructions."""
    info = ""
    if _CPU_INFO.exists():
        info = _CPU_INFO.read_text()
    names = re.findall(r"model name\s*: (.*)", info) or [platform.machine()]
    features = [feature for feature in _VECTOR_FEATURES if feature in info.split()]
    return ", ".join([names[0], f"{usable_cores()} cores", *features])


def number_types() -> list[str]:
    """Return the types of float that this processor has instructions for, fastest first, as the peers spell them."""
    if "bf16" in describe_hardware():
        return ["bf16", "fp32"]
    return ["fp32"]


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
