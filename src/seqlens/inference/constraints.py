"""Constraints on a search, stated in tokens of text: forced tokens, a given code, or random sampling."""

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
from seqlens.search.constraints import FREE, GAP_ID, ForcedTokens, Sampler, Sampling

Pattern = Sequence[str | None]  # tokens, with None for a gap that the model fills


@dataclass(frozen=True)
class Constraints:
    """What the outputs for a list of examples must keep to. With only the tokenizers, this is the plain search.

    Attributes:
        tokenizers: The model's tokenizers.
        patterns: For each example, the tokens that its output starts with.
        ends_with_pattern: Whether each output also ends where its pattern does.
        reads_pattern: Whether the encoder reads the pattern as the source, with the gaps as unknown tokens.
        codes: For each example, a code that takes the place of the bottleneck's own.
        sampling: How to draw each token at random, if tokens are to be drawn.
        seed: The seed of those draws.
    """

    tokenizers: Tokenizers
    patterns: Sequence[Pattern] | None = None
    ends_with_pattern: bool = False
    reads_pattern: bool = False
    codes: Float[Tensor, "examples code"] | None = None
    sampling: Sampling | None = None
    seed: int = 0

    def pattern(self, row: int) -> Pattern:
        """Return the tokens that are forced on one example's output."""
        if self.patterns is None:
            return ()
        return self.patterns[row]

    def apply(
        self, rows: list[int], model: Steppable, batch: Batch, limits: Int[Tensor, " batch"]
    ) -> tuple[Steppable, Batch, Int[Tensor, " batch"], list[int]]:
        """Constrain the search of one batch.

        Args:
            rows: The indices of the batch's examples.
            model: The model to search.
            batch: The sources.
            limits: The most tokens that each output may have.

        Returns:
            The model, the batch and the limits to search with, and the token ids that the search must ban.
        """
        fields = {}
        banned = self.tokenizers.never_output
        if self.codes is not None:
            fields["code"] = self.codes[rows].to(limits.device)
        if self.patterns is not None or self.sampling:
            patterns = [torch.tensor(self._pattern_ids(row)) for row in rows]
            padded = pad_sequence(patterns, batch_first=True, padding_value=FREE).to(limits.device)
            fields["pattern"] = padded
            if self.reads_pattern:
                source = padded.masked_fill(padded == GAP_ID, UNKNOWN).masked_fill(padded == FREE, PAD)
                batch = Batch.of(source)
            limits = limits + limits.new_tensor([len(pattern) for pattern in patterns])
            # The wrapper does the banning, since a pattern may force a token that the model could not choose.
            model = ForcedTokens(model, [*banned, UNKNOWN])
            banned = []
        if self.sampling:
            # Batches may run in parallel, so each has a generator of its own.
            batch_seed = int(np.random.SeedSequence([self.seed, rows[0]]).generate_state(1)[0])
            model = Sampler(model, self.sampling, batch_seed)
        return model, replace(batch, sources=batch.sources | fields), limits, banned

    def _pattern_ids(self, row: int) -> list[int]:
        target = self.tokenizers.target
        ids = [GAP_ID if token is None else target.ids([token])[0] for token in self.pattern(row)]
        if self.ends_with_pattern:
            return [*ids, END]
        if not ids:
            return [GAP_ID]  # no text that a model learned from is empty, so its first token may not be the end
        return [*ids, FREE]
