import pytest
import torch
from jaxtyping import TypeCheckError

from seqlens.nn.products import outer_sum


def test_shapes_in_annotations_are_checked():
    assert outer_sum(torch.ones(2, 3), torch.ones(2, 4)).shape == (3, 4)
    with pytest.raises(TypeCheckError):
        outer_sum(torch.ones(2, 3), torch.ones(5, 4))
