"""Counts the operations of a jitted function at each stage of its compilation."""

import re
from collections.abc import Iterable
from typing import Any

from ..capture.function_replay import Call
from ..library_versions import jaxprs_in
from ..protocol import ProgramSize


def _equations(jaxpr: Any) -> int:
    return sum(1 + sum(map(_equations, jaxprs_in(equation.params))) for equation in jaxpr.eqns)


def _operations(text: str | None) -> int:
    return len(re.findall(r"(?m)^\s+(?:ROOT )?%\S+ = ", text or ""))


def of_hottest(calls: Iterable[Call]) -> ProgramSize | None:
    """Measure the jitted call that took longest. JAX has every stage in its caches, so nothing is compiled again."""
    jitted = [x for x in calls if x.direct and x.facts.gates and x.facts.stagings and hasattr(x.callee, "trace")]
    if (call := max(jitted, key=lambda call: call.facts.seconds, default=None)) is None:
        return None
    gates = call.facts.gates // call.facts.stagings
    traced = call.callee.trace(*call.arguments[0], **call.arguments[1])
    lowered = traced.lower()
    stages = _equations(traced.jaxpr), _operations(lowered.as_text()), _operations(lowered.compile().as_text())
    return ProgramSize(call.facts.label, gates, *stages)
