"""The kinds of change that cannot give identical results."""

from typing import Literal

Allowance = Literal["precision", "resampling"]
