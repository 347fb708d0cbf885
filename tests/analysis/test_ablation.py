import pytest
import torch
from compatibility.store import FOLDERS

import seqlens
from seqlens.analysis.interventions.ablation import gate_gradients
from seqlens.core.examples import Example


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", ["1-lstm", "1-transformer"])
def test_heads_are_ranked_alike_in_any_mode_of_the_caller(name, mode):
    predictor = seqlens.load(FOLDERS / name, device="cpu").predictor
    examples = [Example("the cat", "CAT THE"), Example("abc", "CBA")]
    with mode():
        gradients = gate_gradients(predictor, examples)
    assert any(gradients.values())
    assert gradients == gate_gradients(predictor, examples)
