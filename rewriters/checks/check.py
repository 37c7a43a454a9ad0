"""Defines a check of `review`."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from .static_profile import StaticProfile

Kind = Literal["slow", "trap"]
Hint = tuple[ast.expr | ast.stmt, str]  # a place, and why it is slow or wrong


@dataclass(frozen=True)
class Check:
    name: str  # for slow code, that of the rule which would make and measure the change
    summary: str
    change: str
    find: Callable[[StaticProfile], Iterable[Hint]]
    kind: Kind = "slow"
    alternatives: tuple[str, ...] = ()  # other rules that remove the same cost
