"""Gives unseeded generators the same seeds in every trial."""

import itertools
import random
import secrets
import sys
from collections import Counter
from typing import Any

from .. import user_frames
from ..import_hooks import ImportWatcher


def install(series: int = 0) -> None:
    draws: Counter[str] = Counter()

    def repeatable_bits(count: int) -> int:
        # Counted per package, so that a candidate which imports one more library draws the same seeds.
        frame = sys._getframe(1)
        caller = "script" if user_frames.is_user(frame) else user_frames.module_of(frame)
        draws[caller] += 1
        return random.Random(f"{series} {caller} {draws[caller]}").getrandbits(count)

    vars(secrets)["randbits"] = repeatable_bits  # where NumPy takes its entropy
    random.seed(series)


def attach(imports: ImportWatcher) -> None:
    imports.after("torch", lambda torch: torch.default_generator.manual_seed(0))
    imports.after("tensorflow", _seed_tensorflow)


def _seed_tensorflow(tf: Any) -> None:
    seeds = itertools.count(1)
    tf.random.set_seed(0)
    tf.random.Generator.from_non_deterministic_state = classmethod(
        lambda generator, alg=None: generator.from_seed(next(seeds), alg)
    )
