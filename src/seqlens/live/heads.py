"""The heads of a model that can be traced: their attention on one example, and the model without some of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import final

import torch

from seqlens.analysis.decomposition.terms import example_maps
from seqlens.analysis.heads.head import HeadId, describe_heads, heads_of
from seqlens.analysis.interventions.ablation import gate_gradients
from seqlens.analysis.interventions.hooks import intervention_hooks
from seqlens.analysis.interventions.spec import Intervention
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.hooks import SITES, Site
from seqlens.core.predictor import Editable, Predictor, Traceable
from seqlens.inference.base import PredictorBase
from seqlens.inference.copying import copied_shares
from seqlens.live.attention import MAX_BYTES, Attention
from seqlens.report.attention_data import pack_maps
from seqlens.report.signs import visible

_REMOVE = Intervention("remove")
_ANY_TEXTS = (Example("a", "a"), Example("", ""))  # whichever a model can read shows its heads
_MAX_SHOWN_NAME = 40

# A trace takes memory with the square of the length. Beyond this many tokens, self-attention is not recorded.
_MAX_SELF_ATTENTION_TOKENS = 400


@final
class Heads:
    """The heads of one model.

    Args:
        model: The model, with all its heads.
    """

    def __init__(self, model: Traceable) -> None:
        self._model = model
        self._of_members: list[list[HeadId]] | None = None

    def without(self, names: Sequence[str], example: Example) -> Predictor:
        """Return the model as `intervene("remove ...")` makes it: in an ensemble, each network loses these heads.

        Args:
            names: The heads, such as "cross.0.1".
            example: An input on which to find the heads of a model that reads files.
        """
        if not isinstance(self._model, Editable):
            raise SeqlensError("This model has no heads that can be knocked out.")
        of_members = self._of_members or [_find_heads(member, example) for member in self._model.members()]
        if of_members[0]:
            self._of_members = of_members
        known = set(map(str, of_members[0]))
        for name in names:
            if name not in known:
                heads = describe_heads(of_members[0])
                raise SeqlensError(f"There is no head {name[:_MAX_SHOWN_NAME]!r}. The heads are: {heads}.")
        removed = [[head for head in heads if str(head) in names] for heads in of_members]
        return self._model.edited([intervention_hooks(_REMOVE, heads, {}, {}) for heads in removed])

    def importance(self, pair: Example) -> dict[str, float]:
        """Estimate how much each head matters to the probability of one target, from a single backward pass."""
        return {str(head): importance for head, importance in gate_gradients(self._model, [pair]).items()}

    @torch.no_grad()
    def attention(self, model: Predictor, pair: Example, prefix: str, length: int) -> Attention | None:
        """Trace a model along a target. Of an ensemble, the first network is traced.

        Args:
            model: The model, or what `without` made of it.
            pair: The source with its prefix, and the target.
            prefix: The model's prefix.
            length: The tokens of the longer text, or 0 to record everything whatever it costs.
        """
        assert isinstance(model, Traceable)
        sites: Sequence[Site] = SITES
        note = None
        if length > _MAX_SELF_ATTENTION_TOKENS:
            sites = ["cross"]
            note = "Any self-attention is left out, since the text is long."
        traces = [trace.with_prefix(prefix) for trace in model.trace([pair], sites=sites)]
        if not traces:
            return None

        heads = list(heads_of(traces[0]))
        copied = None
        if isinstance(model, PredictorBase):
            copied = copied_shares(model, [pair]).get(0)
        if not heads:
            labels = list(map(visible, traces[0].outputs.labels[0]))
            only_tokens = {"outputs": {"labels": labels}, "confidences": [0] * len(labels)}
            return Attention("heads", only_tokens, [], copied)

        # A model without a decoder is scored by masking each token in turn, which is too slow for every key press.
        forced = model.force([pair]) if traces[0].decoder_inputs.ids.numel() else []
        (packed,) = pack_maps(example_maps(traces, {}), forced, 1, MAX_BYTES, {heads[0]: "writing"}).values()
        rows = [{"id": str(head), **head._asdict()} for head in heads]
        return Attention("heads", packed.as_json(), rows, copied, isinstance(model, Editable), note)


def _find_heads(network: Traceable, example: Example) -> list[HeadId]:
    for pair in (*_ANY_TEXTS, replace(example, target="")):
        for trace in network.trace([pair]):
            return list(heads_of(trace))
    return []
