"""Looks inside a jitted function: how much of its time goes to the circuit, to the observable and to other algebra."""

import functools
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..capture.function_replay import Call
from ..observers.gates import is_staged

CIRCUIT, OBSERVABLE, OTHER = "circuit", "observable", "other algebra"
# It costs one more call, and is worth that only for a function that runs for so long in all.
LEAST_SECONDS = 1.0
LONGEST_CALL_SECONDS = 4.0

_OPERATION = re.compile(r"(?m)^\s+(?:ROOT )?%(\S+) = .*?\s([a-z][\w-]*)\((.*)")
_SCOPE = re.compile(r"tc_part_(\w+)")
_NATIVE = re.compile(r'custom_call_target="[\w.]*native\.[^"]*\.(\w+)"')
_CONTAINERS = ("while", "call", "conditional")  # their time is that of the operations inside
_ALGEBRA = ("eigenvalues", "overlaps")
_MEASURING = re.compile(r"expectation|measurements|sample|measure$|_product$")
_NOT_THE_CIRCUIT = re.compile(r"tensorcircuit\.(quantum|experimental|backends|interfaces)")


def label(function: Any) -> str | None:
    """Name the part that a call of one of TensorCircuit's functions belongs to."""
    if _MEASURING.search(f"{function.__module__}.{function.__name__}"):
        return OBSERVABLE
    return None if _NOT_THE_CIRCUIT.match(str(function.__module__)) else CIRCUIT


def labelled(function: Callable[..., Any], part: str | None) -> Callable[..., Any]:
    """Mark the operations that a function traces. XLA keeps such names, and compiles the same program."""

    def marking(*args: Any, **kwargs: Any) -> Any:
        if not (part and is_staged() and "jax" in sys.modules):
            return function(*args, **kwargs)
        with sys.modules["jax"].named_scope(f"tc_part_{part}"):
            return function(*args, **kwargs)

    return marking


def label_states(tc: Any) -> None:
    """TensorCircuit contracts a circuit only when it is measured, so that contraction needs a mark of its own."""
    for owner, name in ((tc.Circuit, "_copy_state_tensor"), (tc.Circuit, "state"), (tc.DMCircuit, "_copy_dm_tensor")):
        if method := getattr(owner, name, None):
            setattr(owner, name, functools.wraps(method)(labelled(method, CIRCUIT)))


def _part_of(operation: str) -> str:
    if native := _NATIVE.search(operation):
        return OBSERVABLE if _MEASURING.search(native[1]) else OTHER if native[1] in _ALGEBRA else CIRCUIT
    return str([OTHER, *_SCOPE.findall(operation)][-1])


def of_hottest(calls: Iterable[Call], is_capped: bool) -> dict[str, float]:
    """Return each part's fraction of one call of the jitted function that ran longest."""
    jax = sys.modules["jax"]
    jitted = [x for x in calls if x.direct and x.facts.gates and hasattr(x.callee, "lower")]
    call = max(jitted, key=lambda call: call.facts.seconds - call.facts.staging_seconds, default=None)
    if call is None or call.seconds > LONGEST_CALL_SECONDS or not hasattr(jax.profiler, "ProfileData"):
        return {}
    is_hot = is_capped or call.facts.seconds - call.facts.staging_seconds > LEAST_SECONDS
    if not is_hot or jax.default_backend() != "cpu":
        return {}
    args, kwargs = call.arguments
    if any(getattr(leaf, "is_deleted", bool)() for leaf in jax.tree.leaves((args, kwargs))):  # they were donated
        return {}
    operations = _OPERATION.findall(call.callee.lower(*args, **kwargs).compile().as_text())
    parts = {name: _part_of(rest) for name, kind, rest in operations if kind not in _CONTAINERS}
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            jax.block_until_ready(call.callee(*args, **kwargs))
        profiles = [jax.profiler.ProfileData.from_file(str(path)) for path in Path(folder).rglob("*.xplane.pb")]
    times = Counter[str]()
    for line in (line for profile in profiles for plane in profile.planes for line in plane.lines):
        for event in (event for event in line.events if event.name in parts):
            times[parts[event.name]] += event.duration_ns
    return {part: spent / times.total() for part, spent in times.most_common() if spent}
