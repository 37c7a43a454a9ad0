"""Caps a long `scan` or `fori_loop`, which holds a whole training in one compiled call.

The loop keeps its length and its shapes. It asks the harness at iterations 0, 1, 2, 4 and so on whether to go on, and
after a "no" its remaining iterations do nothing. Its stacked results are then padded with the real ones.
"""

import dataclasses
import functools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..protocol import Cap, LoopFacts
from .loop_pace import INNER_FRACTION, SHORTEST_SAMPLE_SECONDS
from .loops import Loops

# A shorter loop runs over layers or time steps, and is part of one call.
FEWEST_ITERATIONS = 100
# The pace is taken from the later half of at least so many iterations.
FEWEST_SAMPLED = 4


@dataclass
class _Traced:
    """One trace of a loop, which may then run many times."""

    facts: LoopFacts
    total: int
    is_differentiated: bool = False  # the way back could not be projected
    times: dict[int, float] = field(default_factory=dict)  # of the current run, by iterations done


class CompiledLoops:
    def __init__(self, loops: Loops) -> None:
        self.loops = loops
        self.has_long_one = False
        self.depth = 0

    def watched(self, index: int, callee: Any, watched: Any) -> Any:
        """Return what to call in place of `callee`, a function that has the name of one of JAX's loops."""
        module, name = str(getattr(callee, "__module__", "")), getattr(callee, "__name__", "")
        forms: dict[tuple[bool, str], Callable[..., Any]] = {
            (False, "scan"): _as_scan,
            (False, "fori_loop"): _from_fori_loop,
            (True, "jaxy_scan"): _as_scan,
            (True, "scan"): _from_backend_scan,
        }
        is_backends = module.endswith(".jax_backend")
        form = forms.get((is_backends, name)) if is_backends or module.startswith("jax.") else None
        return functools.partial(self._call, self.loops.facts[index], form, watched) if form else watched

    def _call(self, facts: LoopFacts, form: Callable[..., Any], watched: Any, /, *args: Any, **kwargs: Any) -> Any:
        scan = form(*args, **kwargs)
        is_long = scan is not None and scan.length >= FEWEST_ITERATIONS and not self.depth
        self.has_long_one |= is_long
        if not (is_long and (facts.cap or self.loops.plan.caps_compiled_loops)):
            return watched(*args, **kwargs)
        work, self.depth = self.loops.work_done(), 1
        try:
            carry, stacked = self._capped(_Traced(facts, scan.length), scan)
        finally:
            self.depth = 0
        facts.total = facts.total or scan.length
        facts.working |= self.loops.work_done() > work
        return (carry, stacked) if scan.returns_both else carry

    def _capped(self, loop: _Traced, scan: "_Scan") -> tuple[Any, Any]:
        import numpy as np

        jax = sys.modules["jax"]
        jnp, results = jax.numpy, list[Any]()
        noting = jax.custom_jvp(lambda x: x)

        @noting.defjvp  # type: ignore[untyped-decorator]
        def _(primals: Any, tangents: Any) -> Any:
            loop.is_differentiated = True
            return primals[0], tangents[0]

        def ask(done: Any) -> Any:
            answer = jax.ShapeDtypeStruct((), bool)
            return jax.pure_callback(lambda done: np.bool_(self._goes_on(loop, int(done))), answer, done)

        def run(carry: Any, x: Any) -> Any:
            carry, y = scan.body(carry, x)
            results[:] = [jax.tree.map(lambda x: jax.ShapeDtypeStruct(jnp.shape(x), jnp.result_type(x)), (carry, y))]
            return jax.tree.map(lambda x: noting(x) if _is_inexact(x) else x, carry), y

        def skip(carry: Any, _: Any) -> Any:
            of_carry, of_y = results[0]
            kept = jax.tree.map(lambda x, like: x if x.dtype == like.dtype else x.astype(like.dtype), carry, of_carry)
            return kept, jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), of_y)

        def step(state: Any, x: Any) -> Any:
            done, goes_on, carry = state
            goes_on = jax.lax.cond(goes_on & (done & (done - 1) == 0), ask, lambda _: goes_on, done)
            carry, y = jax.lax.switch((~goes_on).astype("int32"), [run, skip], carry, x)
            return (done + goes_on, goes_on, carry), y

        start = jnp.int32(0), jnp.array(True), scan.start
        (done, _, carry), stacked = jax.lax.scan(step, start, scan.inputs, scan.length)
        rows = jnp.arange(scan.length)
        rows = jnp.where(rows < done, rows, (rows - scan.length) % done)
        return carry, jax.tree.map(lambda y: y[rows], stacked)

    def _goes_on(self, loop: _Traced, done: int) -> bool:
        """Decide, in one of XLA's threads, whether the loop makes further iterations."""
        facts, plan, now = loop.facts, self.loops.plan, time.perf_counter()
        if not done:
            facts.inside = facts.inside or [outer.facts.site for outer in self.loops.active if not outer.traced]
            facts.entries += 1
            loop.times = {0: now}
            return True
        facts.iterations += done - done // 2
        facts.seconds += now - loop.times[done // 2]
        loop.times[done] = now
        rest = (now - loop.times[done // 2]) / (done - done // 2) * (loop.total - done)
        has_pace = done >= FEWEST_SAMPLED and now - loop.times[1] > SHORTEST_SAMPLE_SECONDS
        if plan.observe and not facts.cap and has_pace and not loop.is_differentiated:
            is_long = plan.time_limit is not None and rest > plan.time_limit * INNER_FRACTION
            facts.cap = Cap(facts.site, done, facts.entries, loop.total) if is_long else None
        if facts.cap is None or not (done >= facts.cap.iterations if plan.observe else has_pace):
            return True
        facts.cap = dataclasses.replace(facts.cap, total=loop.total)
        self.loops.note_padded_cut(rest)
        return False


@dataclass(frozen=True)
class _Scan:
    body: Callable[[Any, Any], tuple[Any, Any]]
    start: Any
    inputs: Any
    length: int
    returns_both: bool = True  # the carry and the stacked results; otherwise the carry alone


def _is_inexact(value: Any) -> bool:
    jnp = sys.modules["jax"].numpy
    return bool(jnp.issubdtype(jnp.result_type(value), jnp.inexact))


def _as_scan(f: Any, init: Any, xs: Any = None, length: Any = None, *more: Any, **options: Any) -> _Scan | None:
    lengths = [*(x.shape[0] for x in sys.modules["jax"].tree.leaves(xs) if getattr(x, "ndim", 0)), length]
    is_plain = not any(more[:1]) and not options.get("reverse") and lengths[0] is not None
    return _Scan(f, init, xs, int(lengths[0])) if is_plain else None


def _from_backend_scan(f: Any, xs: Any, init: Any) -> _Scan | None:
    scan = _as_scan(lambda carry, x: (f(carry, x), None), init, xs)
    return scan and dataclasses.replace(scan, returns_both=False)


def _from_fori_loop(lower: Any, upper: Any, body_fun: Any, init_val: Any, **_: Any) -> _Scan | None:
    if type(lower) is not int or type(upper) is not int or upper - lower < FEWEST_ITERATIONS:
        return None
    counts = sys.modules["jax"].numpy.arange(lower, upper)
    return _Scan(lambda carry, i: (body_fun(i, carry), None), init_val, counts, upper - lower, returns_both=False)
