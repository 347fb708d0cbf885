"""What the figures were measured on."""

import os
import platform
import re
from pathlib import Path


def describe_hardware() -> str:
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = re.search(r"model name\s*: (.*)", info)
    features = [feature for feature in ("avx2", "avx512f", "avx512_bf16", "amx_bf16") if feature in info.split()]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ", ".join([name[1] if name else platform.machine(), f"{cores} cores", *features])


def fastest_type() -> str:
    return "bf16" if "bf16" in describe_hardware() else "fp32"
