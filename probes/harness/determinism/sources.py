"""Replaces the functions through which a script reads the time or fresh entropy, and notes the seeds that it uses."""

import numbers
import os
import random
import secrets
import uuid
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from . import fake_clock
from .fake_clock import Clock

MOST_SEEDS = 16
# A smaller float is no time, and may be a result that is passed to a function with "seed" in its name.
LEAST_FLOAT_SEED = 1e6

_PLAIN_CALLABLES = (BuiltinFunctionType, FunctionType, MethodType, type)


class Sources:
    def __init__(self, other_clock: bool) -> None:
        self.clock = Clock(*(fake_clock.OTHER if other_clock else fake_clock.USUAL))
        self.seed_clock = Clock(*fake_clock.FOR_SEEDS)
        self.seeds: list[str] = []
        entropy = random.Random(0)

        def seeded(start: Callable[[Any], Any]) -> Callable[..., Any]:
            return lambda a=None, *_, **named: start(entropy.getrandbits(64) if (a := named.get("x", a)) is None else a)

        self.entropy: dict[Any, Callable[..., Any]] = {
            os.urandom: entropy.randbytes,
            secrets.randbelow: entropy.randrange,
            secrets.choice: entropy.choice,
            secrets.token_bytes: lambda nbytes=32: entropy.randbytes(nbytes),
            secrets.token_hex: lambda nbytes=32: entropy.randbytes(nbytes).hex(),
            random.seed: seeded(random.seed),
            random.Random: seeded(random.Random),
            random.SystemRandom: seeded(random.Random),
            **dict.fromkeys((uuid.uuid1, uuid.uuid4), lambda: uuid.UUID(int=entropy.getrandbits(128), version=4)),
        }

    def replacement(self, index: int, callee: Any, name: str) -> Callable[..., Any] | None:
        """If `callee` is such a source, return what the call site with this index calls in its place."""
        if type(callee) not in _PLAIN_CALLABLES:
            return None
        if reading := self.clock.replacement(callee, name):
            self.clock.note_site(index)
        return reading or self.entropy.get(callee)

    def for_seed(self, callee: Any, name: str) -> Any:
        """Return what to call in place of `callee` where the result may end up in a seed."""
        if callee is os.getpid:
            return lambda: 4321
        return (type(callee) in _PLAIN_CALLABLES and self.seed_clock.replacement(callee, name)) or callee

    def note_seed(self, seed: Any) -> Any:
        is_seed = isinstance(seed, numbers.Integral) or (isinstance(seed, float) and seed > LEAST_FLOAT_SEED)
        if is_seed and len(self.seeds) < MOST_SEEDS:
            self.seeds.append(str(seed))
        return seed
