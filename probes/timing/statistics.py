"""Confidence intervals for the ratio of two sets of noisy measurements."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import stdtrit

CONFIDENCE = 0.98
# A gain counts only if the whole interval lies above this ratio.
FLOOR = 1.03
# Two or three runs can agree by chance, so the scatter is assumed to be about this much, with the
# weight of this many further runs, until the runs themselves say otherwise.
TIME_SCATTER = 0.10
MEMORY_SCATTER = 0.02
ASSUMED_RUNS = 4


@dataclass(frozen=True)
class Ratio:
    """Before over after: above 1 is a gain."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:.2f}x ({self.low:.2f} to {self.high:.2f})"

    @property
    def is_gain(self) -> bool:
        return self.low > FLOOR

    @property
    def is_loss(self) -> bool:
        return self.high < 1 / FLOOR


def ratio(before: Sequence[float], after: Sequence[float], scatter: float = TIME_SCATTER) -> Ratio:
    """Estimate the ratio with a t interval on the logarithms, since noise multiplies a time."""
    sides = [[math.log(value) for value in values] for values in (before, after)]
    means = [statistics.fmean(side) for side in sides]
    squares = sum((value - mean) ** 2 for side, mean in zip(sides, means, strict=True) for value in side)
    freedom = len(before) + len(after) - 2 + ASSUMED_RUNS
    variance = (squares + ASSUMED_RUNS * scatter**2) / freedom
    error = math.sqrt(variance * (1 / len(before) + 1 / len(after)))
    half = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * error
    centre = means[0] - means[1]
    return Ratio(math.exp(centre), math.exp(centre - half), math.exp(centre + half))
