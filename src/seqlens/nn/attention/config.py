"""The settings of one attention."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveInt

from seqlens.core.hooks import Site
from seqlens.core.registry import Settings
from seqlens.nn.attention.base import ScoreConfig, WeightingConfig
from seqlens.nn.attention.scores import SCORES, ScaledConfig
from seqlens.nn.attention.weightings import WEIGHTINGS, SoftConfig

KEYS: dict[Site, str] = {
    "cross": "model.attention",
    "encoder": "model.encoder.attention",
    "decoder": "model.decoder.attention",
}


class AttentionConfig(Settings):
    score: Annotated[ScoreConfig, SCORES] = ScaledConfig()
    weighting: Annotated[WeightingConfig, WEIGHTINGS] = SoftConfig()
    heads: PositiveInt = 4
    projections: bool = True
    """Learn query, key, value and output maps. Without them, each head reads its own slice of the states."""
    output_map: bool = True
    """With `projections`: false leaves the output map out."""
    hops: PositiveInt = 1
    """Look this many times, each time with what was found added to the query (Sukhbaatar et al. 2015)."""
    coverage: bool = False
    """Show the score how much weight each key has had so far (See et al. 2017). Queries then go one at a time."""
    coverage_loss: NonNegativeFloat = 1.0
    """With `coverage`: weight of the loss for attending to a key again."""
    coverage_from: float = Field(0, ge=0, le=1)
    """With `coverage`: the share of the training after which that loss applies."""
    gate: bool = False
    """Scale the context by a sigmoid of the query's state (Xu et al. 2015)."""
    doubly_stochastic: NonNegativeFloat = 0
    """Weight of the loss for source positions whose weights do not sum to one over the target (Xu et al. 2015)."""

    def check_site(self, site: Site) -> None:
        if self.doubly_stochastic and site != "cross":
            raise ValueError(f"{KEYS[site]}.doubly_stochastic sums over a target. It works in {KEYS['cross']}.")
        for family, part in (("score", self.score), ("weighting", self.weighting)):
            if site not in part.sites:
                raise ValueError(
                    f"{KEYS[site]}.{family} cannot be {part.kind}: {part.why_not_elsewhere}. It works in "
                    f"{' and '.join(KEYS[each] for each in part.sites)}; --preset transformer has all three."
                )

    def describe(self) -> str:
        weighting = "" if isinstance(self.weighting, SoftConfig) else f"{self.weighting.kind} "
        extras = [f"{self.heads} head{'s' * (self.heads > 1)}", *[f"{self.hops} hops"] * (self.hops > 1)]
        return f"{weighting}{self.score.kind} attention with {' and '.join(extras + ['coverage'] * self.coverage)}"
