"""A small network that learns from planted faults how likely each fault is in a real row.

For each fault k it gives log rₖ, where rₖ says how much likelier the features are with that fault than in a sound row.
The real rows are not all sound: a share πₖ has fault k. Their features therefore have the density of a sound row times
π₀ + Σₖ πₖ rₖ, and the loss is that of telling them from the planted ones under this mixture, as in learning from
positive and unlabelled examples (Elkan and Noto 2008). The shares are estimated as it learns.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, final

import numpy as np
import torch
from jaxtyping import Bool, Float, Float64, Int, Int64
from torch import Tensor, nn

from seqlens.auditing.features import Features
from seqlens.auditing.planting import Fault, Planted
from seqlens.core.torch_state import seeded

_WIDTH = 48
_BATCH = 192  # pairs
_EPOCHS = 10
_MIN_STEPS = 300
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.1
_ROUNDS = 4
_MIN_LESSONS = 10  # planted pairs, for a fault to be looked for
_FIRST_ODDS = 0.04  # of each fault in a real row
_MAX_SHARE = 0.1  # of the rows that it learns from, for one fault
_PLAINEST = (0.25, 0.5, 0.8)  # shares of a fault's planted pairs
# The loss assumes so many times the estimated odds. With too few, it would have to explain faulty rows as sound ones.
_MARGINS = (1.5, 2.5, 2.5, 2.5, 2.5, 2.5)
_MIN_ASSUMED_ODDS = 0.02  # or one low estimate would acquit faulty rows, and so make the next one lower still
_MAX_DEVIATIONS = 6.0  # of a feature from its mean
_IMPOSSIBLE = -1e4


class Verdicts(NamedTuple):
    """What the detector makes of some pairs.

    Attributes:
        log_odds: For each fault, the log-odds that a pair has it and is not sound.
        odd_units: The index of the unit of each target that is likeliest to be odd.
    """

    log_odds: Float64[np.ndarray, "pair fault"]
    odd_units: Int64[np.ndarray, " pair"]

    @property
    def suspicion(self) -> Float64[np.ndarray, " pair"]:
        """The log-odds that a pair has any fault."""
        return np.logaddexp.reduce(self.log_odds, axis=1)

    def select(self, pairs: Int64[np.ndarray, " chosen"]) -> "Verdicts":
        return Verdicts(self.log_odds[pairs], self.odd_units[pairs])

    @staticmethod
    def joined(parts: Sequence["Verdicts"]) -> "Verdicts":
        log_odds = np.concatenate([np.zeros((0, len(Fault))), *(part.log_odds for part in parts)])
        return Verdicts(log_odds, np.concatenate([np.zeros(0, np.int64), *(part.odd_units for part in parts)]))


@final
class Detector(nn.Module):
    """Judges pairs by their features.

    Args:
        features: Those of some pairs, which give it their scale.
        is_learned: Which faults it is to see enough of. No copy can be planted where all the rows are copies.
    """

    def __init__(self, features: Features, is_learned: Bool[Tensor, " fault"]) -> None:
        super().__init__()
        self.is_learned = is_learned
        pair_width = features.of_pairs.shape[1]
        self._scales = [(values.mean(0), values.std(0) + 1e-3) for values in (features.of_pairs, features.of_units)]
        self.pair_layer = nn.Sequential(nn.Linear(pair_width, _WIDTH), nn.SiLU())
        self.pair_output = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, len(Fault) - 1))
        self.context = nn.Linear(_WIDTH, _WIDTH)
        self.unit_layer = nn.Linear(features.of_units.shape[1], _WIDTH)
        self.unit_output = nn.Sequential(nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, 1))
        self.log_odds = torch.full([len(Fault)], _FIRST_ODDS).log()  # log(πₖ / π₀)

    def forward(
        self, features: Features, possible: Bool[np.ndarray, "pair fault"]
    ) -> tuple[Float[Tensor, "pair fault"], Float[Tensor, "pair unit"]]:
        """Return log rₖ of each pair, and the logarithm of each unit's part in the rₖ of an odd token."""
        of_pairs, of_units = (
            torch.from_numpy((values - mean) / deviation).clamp(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
            for values, (mean, deviation) in zip((features.of_pairs, features.of_units), self._scales, strict=True)
        )
        lengths = torch.from_numpy(features.lengths)
        hidden = self.pair_layer(of_pairs)
        unit_logits = self.unit_output(self.unit_layer(of_units) + self.context(hidden).repeat_interleave(lengths, 0))
        is_unit = torch.arange(int(lengths.max())) < lengths[:, None]
        unit_parts = torch.full(is_unit.shape, _IMPOSSIBLE).masked_scatter(is_unit, unit_logits)
        unit_parts = unit_parts - lengths.log()[:, None]

        log_ratios = torch.cat([unit_parts.logsumexp(dim=1, keepdim=True), self.pair_output(hidden)], dim=1)
        return log_ratios.masked_fill(torch.from_numpy(~possible), _IMPOSSIBLE), unit_parts

    @torch.no_grad()
    def judge(self, features: Features, possible: Bool[np.ndarray, "pair fault"]) -> Verdicts:
        log_ratios, unit_parts = self(features, possible)
        log_odds = (log_ratios + self.log_odds).masked_fill(~self.is_learned, _IMPOSSIBLE)
        return Verdicts(log_odds.double().numpy(), unit_parts.argmax(dim=1).numpy())


def fit_detector(
    features: Features,
    possible: Bool[np.ndarray, "pair fault"],
    planted: Sequence[Planted],
    is_left_out: Bool[np.ndarray, " pair"],
) -> Detector:
    """Train a detector on the features of some real rows, which are followed by those of the planted pairs.

    It does not learn from those that are left out, and takes the real ones among them to be faulty.
    """
    real = len(possible) - len(planted)
    kept = np.flatnonzero(~is_left_out)
    labels = torch.tensor([len(Fault)] * real + [each.fault for each in planted])
    odd_units = torch.tensor([0] * real + [each.unit for each in planted])
    detector = _train(features.select(kept), possible[kept], labels[kept], odd_units[kept])

    faulty = np.flatnonzero(is_left_out[:real])
    if len(faulty):
        faults = detector.judge(features.select(faulty), possible[faulty]).log_odds.argmax(axis=1)
        more_odds = torch.from_numpy(faults).bincount(minlength=len(Fault)) / (real - len(faulty))
        detector.log_odds = detector.log_odds.logaddexp(more_odds.log())
    return detector


def _train(
    features: Features,
    possible: Bool[np.ndarray, "pair fault"],
    labels: Int[Tensor, " pair"],
    odd_units: Int[Tensor, " pair"],
) -> Detector:
    log_sizes = labels.bincount().clamp(min=0.5).log()
    with seeded(0, torch.device("cpu")):
        detector = Detector(features, labels.bincount()[: len(Fault)] >= _MIN_LESSONS)

    steps = max(_MIN_STEPS, _EPOCHS * len(labels) // _BATCH)
    matrices = [weight for weight in detector.parameters() if weight.ndim > 1]
    vectors = [weight for weight in detector.parameters() if weight.ndim == 1]
    groups = [{"params": matrices, "weight_decay": _WEIGHT_DECAY}, {"params": vectors, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, _LEARNING_RATE, fused=True)
    rng = np.random.default_rng(0)
    for step in range(steps):
        if step and step % math.ceil(steps / _ROUNDS) == 0:
            detector.log_odds = _estimate_log_odds(detector.judge(features, possible), labels.numpy())
        for group in optimizer.param_groups:
            group["lr"] = _LEARNING_RATE * (1 - step / steps)
        batch = rng.integers(len(labels), size=_BATCH)
        assumed = (detector.log_odds + torch.tensor(_MARGINS).log()).clamp(min=math.log(_MIN_ASSUMED_ODDS))
        with torch.enable_grad():
            log_ratios, unit_parts = detector(features.select(batch), possible[batch])
            loss = _loss(log_ratios, unit_parts, assumed, log_sizes, labels[batch], odd_units[batch])
            optimizer.zero_grad()
            loss.backward()
        optimizer.step()
    return detector


def _estimate_log_odds(verdicts: Verdicts, labels: Int64[np.ndarray, " pair"]) -> Float[Tensor, " fault"]:
    """Estimate each fault's share from the real rows in which it is as plain as in the plainest planted pairs.

    Sound rows can only raise such an estimate, so the lowest of several is taken (Garg et al. 2021).
    """
    real = verdicts.log_odds[labels == len(Fault)]
    shares = np.full(len(Fault), 1 / len(real))
    for fault in Fault:
        planted = verdicts.log_odds[labels == fault, fault]
        if len(planted):
            bounds = np.quantile(planted, 1 - np.array(_PLAINEST))
            as_plain = (real[real.argmax(axis=1) == fault, fault] >= bounds[:, None]).sum(axis=1)
            shares[fault] = ((as_plain + np.sqrt(as_plain) + 1) / _PLAINEST).min() / len(real)
    shares = shares.clip(max=_MAX_SHARE)
    return torch.from_numpy(np.log(shares / (1 - shares.sum()))).float()


def _loss(
    log_ratios: Float[Tensor, "pair fault"],
    unit_parts: Float[Tensor, "pair unit"],
    log_odds: Float[Tensor, " fault"],
    log_sizes: Float[Tensor, " label"],
    labels: Int[Tensor, " pair"],
    odd_units: Int[Tensor, " pair"],
) -> Tensor:
    """Return the loss of naming each pair's label, of which the last is that of real rows, and any odd unit."""
    log_shares = nn.functional.pad(log_odds, (0, 1)).log_softmax(dim=0)
    as_real = (nn.functional.pad(log_ratios, (0, 1)) + log_shares).logsumexp(dim=1, keepdim=True)
    logits = torch.cat([log_ratios, as_real], dim=1) + log_sizes
    place_losses = nn.functional.cross_entropy(unit_parts, odd_units, reduction="none")
    return nn.functional.cross_entropy(logits, labels) + (place_losses * (labels == Fault.ODD_TOKEN)).mean()
