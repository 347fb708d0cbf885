"""Finding the readout vectors of any of our networks, by differentiating its decoder's output."""

import torch
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.constants import END
from seqlens.core.examples import Example
from seqlens.core.hooks import HookPoint, Hooks
from seqlens.core.torch_state import recurrent_gradients
from seqlens.core.trace import Readouts
from seqlens.inference.predictor import NeuralPredictor
from seqlens.nn.outputs.softmax import Softmax

_MAX_TOKENS = 12  # of the example, on each side
_EXACT_WITHIN = 1e-4

_TensorId = tuple[str, int]  # the name of a tensor, and its layer


def find_readouts(model: NeuralPredictor, example: Example) -> Readouts | None:
    """Find how each token's logit depends on the decoder's state and on its attention context.

    Args:
        model: The network.
        example: The example around whose states the slopes are taken.

    Returns:
        The readouts, or None if the output layer has no vector for each token.
    """
    network = model.network
    tokenizers = model.tokenizers
    if not isinstance(network.output, Softmax):
        return None

    # Row i of the batch gives the slopes of coordinate i of the output, so one backward pass finds them all.
    source = _repeated(tokenizers.encode_source(example), network.decoder.width)
    target = _repeated(tokenizers.encode_target(example), network.decoder.width)
    batch = Batch.of(source, target).to(model.device)
    perturber = _Perturber()
    with torch.enable_grad(), recurrent_gradients(model.device):
        output = network.read(batch, Hooks(perturber, names=("states", "heads"))).states
        gradients = torch.autograd.grad(output.mean(1).trace(), list(perturber.offsets.values()), allow_unused=True)
    gradient_of = dict(zip(perturber.offsets, gradients, strict=True))

    slopes = {}
    inputs = {}
    for name, layer in sorted(gradient_of):  # of several layers, the top one comes last and stays
        gradient = gradient_of[name, layer]
        if gradient is not None:
            slopes[name] = gradient.flatten(1)
            inputs[name] = torch.cat(perturber.first_rows[name, layer])
    rebuilt = torch.stack([inputs[name] @ slope.T for name, slope in slopes.items()]).sum(0)
    exact = torch.allclose(rebuilt, output[0], atol=_EXACT_WITHIN)

    never_output = set(tokenizers.never_output)
    ids = torch.tensor([index for index in range(len(tokenizers.target)) if index not in never_output])
    output_weights = network.output.table.weight.detach()
    readouts = {name: (output_weights @ slope).cpu()[ids] for name, slope in slopes.items()}
    return Readouts(
        ids=ids,
        labels=[tokenizers.target.token_labels[index] for index in ids.tolist()],
        ordinary=ids > END,
        of_context=readouts.get("heads"),
        of_state=readouts.get("states") if exact else None,
        exact=exact,
    )


def _repeated(ids: list[int], rows: int) -> Tensor:
    """Return the start of an encoded text, with its end token, as each row of a batch."""
    shortened = [*ids[:-1][:_MAX_TOKENS], END]
    return torch.tensor([shortened] * rows)


class _Perturber:
    """A hook that adds an offset of zero to the decoder's states and to the heads of each cross-attention.

    An offset is the same at every step, and the gradient with respect to it is the slope that is wanted.
    """

    def __init__(self) -> None:
        self.offsets: dict[_TensorId, Tensor] = {}
        self.first_rows: dict[_TensorId, list[Tensor]] = {}  # the tensor's first row, as [time, width]

    def __call__(self, point: HookPoint, tensor: Tensor) -> Tensor:
        if (point.site, point.name) not in (("decoder", "states"), ("cross", "heads")):
            return tensor
        key = (point.name, point.layer)
        if key not in self.offsets:
            self.offsets[key] = torch.zeros_like(tensor[..., :1, :]).requires_grad_()
            self.first_rows[key] = []
        self.first_rows[key].append(tensor[0].detach().movedim(-2, 0).flatten(1))
        if point.name == "heads":
            # The attention is held still, since what the state does by moving it is no part of the state's readout.
            tensor = tensor.detach()
        return tensor + self.offsets[key]
