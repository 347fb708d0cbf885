"""What the machine is good at."""

from functools import cache

import torch

from seqlens.core.errors import SeqlensError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is a CUDA GPU, else an Apple GPU, else the CPU."""
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if name == "auto":
        return torch.device(next(kind for kind, count in present.items() if count))
    kind, _, index = name.partition(":")
    if kind not in present or not (index or "0").isdecimal():
        raise SeqlensError(f"--device {name} is unknown. Choose from: auto, cpu, cuda, cuda:N, mps.")
    if int(index or 0) >= present[kind]:
        raise SeqlensError(f"PyTorch finds no device {name} here. Use --device cpu, or install a build that has it.")
    return torch.device(name)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Without instructions of its own, bfloat16 is emulated, and far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and _onednn_has("avx512_bf16")


def useful_flops(device: torch.device, compute_type: torch.dtype) -> float:
    """A rough guess at what training a small model makes use of each second. A timing would vary between runs."""
    if device.type != "cpu":
        return {"cuda": 2e12}.get(device.type, 4e11)
    one_thread = 3.2e10 if torch.backends.cpu.get_cpu_capability() == "AVX2" else 6e10
    return (1.1e11 if compute_type == torch.bfloat16 else one_thread) * torch.get_num_threads() ** 0.7


@cache
def onednn_beats_blas() -> bool:
    """On AMD processors, the only ones with SSE4a, MKL leaves AVX-512 unused and is under half as fast as oneDNN."""
    return torch.backends.mkl.is_available() and _onednn_has("avx512_f") and _onednn_has("sse4a")


def _onednn_has(feature: str) -> bool:
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and bool(torch.cpu.get_capabilities().get(feature))
    )
