from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def scan_trips(trip: Callable[..., Any], carry: Any, items: Any, period: int, *lists: list[Any]) -> Any:
    """Set carry = trip(carry, item, phase, *lists) for each item, and compile only one period of them."""

    def run(carry: Any, values: Any, start: int) -> Any:
        appended: list[list[Any]] = [[] for _ in lists]
        for at in range(len(values)):
            carry = trip(carry, values[at], items[start + at] % period if period > 1 else 0, *appended)
        return carry, appended

    # Trips that fill no period run first, and so does one that gives a None its shape.
    has_none = any(leaf is None for leaf in jax.tree.leaves(carry, lambda leaf: leaf is None))
    ahead = min(len(items), (len(items) - has_none) % period + has_none)
    carry, first = run(carry, items[:ahead], 0)
    periods = [first]
    if rest := len(items) - ahead:
        rows = np.array(items) if isinstance(items, range) else items
        rows = rows[ahead:].reshape(rest // period, period, *rows.shape[1:])
        carry, stacked = jax.lax.scan(lambda carry, values: run(carry, values, ahead), carry, rows)
        periods += [jax.tree.map(lambda x, at=at: x[at], stacked) for at in range(rest // period)]
    for at, values in enumerate(lists):
        values.extend(value for appended in periods for value in appended[at])
    return carry
