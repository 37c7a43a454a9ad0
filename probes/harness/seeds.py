"""Gives unseeded generators the same seeds in every trial."""

import random
import secrets
import sys
from collections import Counter

from . import usercode


def install() -> None:
    draws: Counter[str] = Counter()

    def repeatable_bits(count: int) -> int:
        # Counted per package, so that a candidate which imports one more library draws the same seeds.
        frame = sys._getframe(1)
        caller = "script" if usercode.is_user(frame) else usercode.module_of(frame)
        draws[caller] += 1
        return random.Random(f"{caller} {draws[caller]}").getrandbits(count)

    vars(secrets)["randbits"] = repeatable_bits  # where NumPy takes its entropy
    random.seed(0)
