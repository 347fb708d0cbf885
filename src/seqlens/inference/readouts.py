"""The readout vectors of any of our networks, found by differentiating its decoder's output."""

import torch
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.constants import END
from seqlens.core.examples import Example
from seqlens.core.hooks import HookPoint, Hooks
from seqlens.core.trace import Readouts
from seqlens.inference.predictor import NeuralPredictor
from seqlens.nn.outputs.softmax import Softmax

_TOKENS = 12  # of the example, on each side


def find_readouts(model: NeuralPredictor, example: Example) -> Readouts | None:
    """Around the states of `example`. None where the output layer has no vector for each token."""
    network, tokenizers = model.network, model.tokenizers
    if not isinstance(network.output, Softmax):
        return None
    # Row i of the batch gives the slopes of coordinate i of the output, so one backward pass finds them all.
    sides = tokenizers.encode_source(example), tokenizers.encode_target(example)
    batch = Batch.of(*(torch.tensor([[*ids[:-1][:_TOKENS], END]] * network.decoder.width) for ids in sides))
    nudger = _Nudger()
    # cuDNN's recurrent layers give no gradients in evaluation mode.
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
        output = network.read(batch.to(model.device), Hooks(nudger, names=("states", "heads"))).states
        found = torch.autograd.grad(output.mean(1).trace(), list(nudger.nudges.values()), allow_unused=True)
    places = {place: slope for place, slope in zip(nudger.nudges, found, strict=True) if slope is not None}
    kept = {name: (name, layer) for name, layer in sorted(places)}  # of several layers, the top one
    slopes = {name: places[place].flatten(1) for name, place in kept.items()}
    rebuilt = torch.stack([torch.cat(nudger.seen[kept[name]]) @ slope.T for name, slope in slopes.items()]).sum(0)
    exact = torch.allclose(rebuilt, output[0], atol=1e-4)

    never = set(tokenizers.never_output)
    ids = torch.tensor([index for index in range(len(tokenizers.target)) if index not in never])
    rows = {name: (network.output.table.weight.detach() @ slope).cpu()[ids] for name, slope in slopes.items()}
    labels = [tokenizers.target.segmenter.label(tokenizers.target.tokens[index]) for index in ids.tolist()]
    return Readouts(ids, labels, ids > END, rows.get("heads"), rows.get("states") if exact else None, exact)


class _Nudger:
    """Adds a zero, the same at every step, to the decoder's states and to the heads of each cross-attention."""

    def __init__(self) -> None:
        self.nudges: dict[tuple[str, int], Tensor] = {}
        self.seen: dict[tuple[str, int], list[Tensor]] = {}

    def __call__(self, point: HookPoint, tensor: Tensor) -> Tensor:
        if (point.site, point.name) not in (("decoder", "states"), ("cross", "heads")):
            return tensor
        place = point.name, point.layer
        nudge = self.nudges.setdefault(place, torch.zeros_like(tensor[..., :1, :]).requires_grad_())
        self.seen.setdefault(place, []).append(tensor[0].detach().movedim(-2, 0).flatten(1))
        # The attention is held still: what the state does by moving it is no part of the state's readout.
        return (tensor.detach() if point.name == "heads" else tensor) + nudge
