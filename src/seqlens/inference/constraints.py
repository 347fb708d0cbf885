"""What a search for each of some examples is to follow: given tokens, a given code, or chance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from seqlens.core.batch import Batch
from seqlens.core.constants import END, PAD, UNKNOWN
from seqlens.core.steppable import Steppable
from seqlens.data.tokens import Tokenizers
from seqlens.search.constraints import FREE, GAP, ForcedTokens, Sampler, Sampling

Pattern = Sequence[str | None]  # tokens, with None for a gap


@dataclass(frozen=True)
class Constraints:
    """With only the tokenizers, it is the plain search."""

    tokenizers: Tokenizers
    patterns: Sequence[Pattern] | None = None  # how each output starts
    closed: bool = False  # and it ends with its pattern
    reads_pattern: bool = False  # which is also its source, with the gaps unknown
    codes: Float[Tensor, "examples code"] | None = None  # in place of the bottleneck's own
    sampling: Sampling | None = None
    seed: int = 0

    def given(self, row: int) -> Pattern:
        return () if self.patterns is None else self.patterns[row]

    def apply(
        self, rows: list[int], model: Steppable, batch: Batch, limits: Int[Tensor, " batch"]
    ) -> tuple[Steppable, Batch, Int[Tensor, " batch"], list[int]]:
        """What to search for these examples, and the tokens that the search must ban."""
        fields = {} if self.codes is None else {"code": self.codes[rows].to(limits.device)}
        banned = self.tokenizers.never_output
        if self.patterns is not None or self.sampling:
            patterns = [torch.tensor(self._ids(self.given(row))) for row in rows]
            fields["pattern"] = pad_sequence(patterns, batch_first=True, padding_value=FREE).to(limits.device)
            if self.reads_pattern:
                source = fields["pattern"].masked_fill(fields["pattern"] == GAP, UNKNOWN)
                batch = Batch.of(source.masked_fill(source == FREE, PAD), None)
            limits = limits + limits.new_tensor(list(map(len, patterns)))
            model, banned = ForcedTokens(model, [*banned, UNKNOWN]), []
        if self.sampling:  # batches may run side by side, so each has chance of its own
            model = Sampler(
                model, self.sampling, int(np.random.SeedSequence([self.seed, rows[0]]).generate_state(1)[0])
            )
        return model, replace(batch, sources=batch.sources | fields), limits, banned

    def _ids(self, pattern: Pattern) -> list[int]:
        ids = [GAP if token is None else self.tokenizers.target.ids([token])[0] for token in pattern]
        # No text that a model learned from is empty.
        return [*ids, END if self.closed else FREE if ids else GAP]
