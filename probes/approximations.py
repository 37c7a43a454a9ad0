"""The kinds of change that cannot give identical results."""

from typing import Literal

Approximation = Literal["precision", "resampling"]
