"""The arguments of sampling."""

import numpy as np
import pytest
import torch

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import command_line
from seqlens.search.constraints import Sampling


def test_numpy_scalars_work_as_python_numbers_do():
    log_probs = torch.tensor([[0.1, 0.5, 0.3, 0.1]]).log()
    from_numpy = Sampling(np.float32(0.5), np.int64(3), np.float32(0.75))
    assert from_numpy.probs(log_probs).equal(Sampling(0.5, 3, 0.75).probs(log_probs))


@pytest.mark.parametrize(
    ("name", "value"), [("temperature", np.nan), ("top_k", np.int64(0)), ("top_k", 2.5), ("top_p", 0)]
)
def test_a_bad_value_is_refused_under_the_name_that_the_user_typed(name, value):
    with pytest.raises(SeqlensError, match=f"^`{name}` must be"):
        Sampling(**{name: value})
    with command_line(), pytest.raises(SeqlensError, match=f"^--{name.replace('_', '-')} must be"):
        Sampling(**{name: value})
