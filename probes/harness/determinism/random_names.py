"""Keeps the names that a script makes up from telling two runs apart."""

import datetime
import os
import random
import re
import secrets
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from .. import user_frames

_TIME_OF_DAY = r"(?:[-_T/ .]{0,2}\d\d[-_:.]?\d\d(?:[-_:.]?\d\d(?:[.,_]?\d{3,6})?)?)?"
# A smaller process id could be any number. In namespaces it is always the same.
_LEAST_PID = 300


def install() -> None:
    """Repeat the script's UUIDs, tokens and temporary names in every trial. Libraries and workers draw real ones."""
    stream, pid = random.Random("names"), os.getpid()
    names: Any = vars(tempfile)["_RandomNameSequence"]()
    names._rng, names._rng_pid = random.Random("temporary names"), pid

    def for_the_script(real: Callable[..., Any], repeatable: Callable[..., Any]) -> Callable[..., Any]:
        def chosen(*args: Any) -> Any:
            frame = sys._getframe(1)
            while frame.f_back and user_frames.module_of(frame) in ("uuid", "secrets", "tempfile", user_frames.HARNESS):
                frame = frame.f_back
            return (repeatable if user_frames.is_user(frame) and os.getpid() == pid else real)(*args)

        return chosen

    vars(os)["urandom"] = for_the_script(os.urandom, stream.randbytes)
    vars(secrets)["token_bytes"] = for_the_script(secrets.token_bytes, lambda count=None: stream.randbytes(count or 32))
    vars(tempfile)["_get_candidate_names"] = for_the_script(vars(tempfile)["_get_candidate_names"], lambda: names)


def without_dates(text: str) -> str:
    """Replace the real date, which libraries such as Hydra read, and the time of day after it."""
    days = {datetime.date.fromtimestamp(time.time() + 86400 * shift) for shift in (-1, 0, 1)}
    dates = "|".join(day.strftime("%Y[-_/.]?%m[-_/.]?%d") for day in days)
    return re.sub(rf"(?<![\d.])(?:{dates}){_TIME_OF_DAY}(?!\d)", "<date>", text)


def stable_name(path: str, pid: int) -> str:
    """Replace the date in a path, and the id of the script's process."""
    path = without_dates(path)
    return re.sub(rf"(?<!\d){pid}(?!\d)", "<pid>", path) if pid >= _LEAST_PID else path
