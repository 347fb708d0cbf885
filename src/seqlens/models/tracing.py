"""Record a forced pass of one of our networks as a trace."""

from collections import defaultdict

import torch
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.probe import Hook, Name, Point, Probe, Site
from seqlens.core.special import PAD
from seqlens.core.trace import AttentionTrace, Tokens, Trace
from seqlens.models.network import Network


class _Recorder:
    """A hook that keeps what passes, after another hook has edited it."""

    def __init__(self, edit: Hook | None) -> None:
        self._edit = edit
        self._steps: dict[tuple[Site, int, Name], list[Tensor]] = defaultdict(list)

    def __call__(self, point: Point, tensor: Tensor) -> Tensor:
        tensor = tensor if self._edit is None else self._edit(point, tensor)
        self._steps[point.site, point.layer, point.name].append(tensor.detach())
        return tensor

    def take(self, site: Site, layer: int, name: Name) -> Tensor:
        """A decoder that feeds its output back reports one step at a time; time is always the last axis but one."""
        return torch.cat(self._steps.pop((site, layer, name)), dim=-2).cpu()


def trace_batch(
    network: Network,
    batch: Batch,
    indices: list[int],
    labels: tuple[list[list[str]], list[list[str]], list[list[str]]],
    hook: Hook | None,
) -> Trace:
    """`labels` are those of the source, the decoder's inputs and its outputs."""
    assert batch.target is not None
    recorder = _Recorder(hook)
    with torch.no_grad():
        log_probs = network.target_log_probs(batch.to(network.device), Probe(recorder)).cpu()
    source, real = batch.sources["source"], batch.target != PAD
    source_mask = (source != PAD)[:, None, None]
    causal = torch.ones(real.shape[1], real.shape[1], dtype=torch.bool).tril()[None, None]
    attention = [
        AttentionTrace(
            site,
            layer,
            queries=recorder.take(site, layer, "queries"),
            keys=recorder.take(site, layer, "keys"),
            values=recorder.take(site, layer, "values"),
            bias=None,
            mask=causal if site == "decoder" else source_mask,
            scores=recorder.take(site, layer, "scores"),
            weights=recorder.take(site, layer, "weights"),
            bilinear=module.score.bilinear,
            softmax=module.weighting.softmax,
        )
        for (site, layer), module in (network.encoder.attentions() | network.decoder.attentions()).items()
    ]
    return Trace(
        indices,
        source=Tokens(source, source != PAD, labels[0]),
        decoder_inputs=Tokens(batch.decoder_inputs.masked_fill(~real, PAD), real, labels[1]),
        outputs=Tokens(batch.target, real, labels[2]),
        log_probs=log_probs,
        attention=attention,
        encoder_states=recorder.take("encoder", 0, "states"),
        decoder_states=recorder.take("decoder", 0, "states"),
    )
