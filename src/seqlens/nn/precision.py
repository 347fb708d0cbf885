"""Under mixed precision, sums of many logarithms and probabilities still need float32."""

import torch
from torch import Tensor


def in_full_precision(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
