"""Watches the calls that the user's code makes: how often, with what, and what they stage."""

import functools
import inspect
import sys
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType
from typing import Any

from .. import user_frames
from ..capture.call_tape import CallTape
from ..capture.function_replay import FunctionReplay
from ..library_versions import is_compiled_by_jax
from ..protocol import WIDER_DTYPES, CallFacts, JitFacts, Site, TrialPlan
from ..values import ArgumentWatch, data_in, fingerprint, is_array, is_numeric, kind_of, leaves, map_leaves, shape_of
from ..xla import time_by_part
from .gates import Circuits, is_traced
from .phases import Phases
from .tensorflow_torch import is_graph_function, is_interface

# Arguments are examined on the first calls, and then ever more rarely; any other call costs a few microseconds.
EXAMINED_CALLS = 64
_TRANSFORMS = ("jax/_src/traceback_util.py", "jax/_src/api.py", "jax/_src/custom_derivatives.py")
# Of `jax.lax` and the back end. Outside jit, each is compiled for the function objects that it is given.
_CONTROL_FLOW = ("cond", "switch", "scan", "jaxy_scan", "map", "while_loop", "fori_loop")


@functools.cache
def _origin(code: CodeType) -> str | None:
    """Name the code base that a function belongs to, or return None if its calls are not worth watching."""
    path = code.co_filename
    if path in user_frames.loaded:
        return "user"
    if path.endswith(_TRANSFORMS) or "jax/_src/lax/control_flow/" in path:
        return "jax"
    if "/tensorcircuit/" in path or user_frames.is_runtime(path):
        return "backend" if "/backends/" in path or path.endswith("/cons.py") else "tensorcircuit"
    if "/scipy/optimize/" in path or "/scipy/integrate/" in path:
        return "scipy"
    return "loader" if code.co_name == "load" and "/numpy/" in path else None


def _innermost_function(callee: Any) -> Any:
    while type(callee) in (functools.partial, MethodType):
        callee = callee.func if type(callee) is functools.partial else callee.__func__
    # A function that the runtime has decorated is still the user's, and a labelled method still TensorCircuit's.
    if type(callee) is FunctionType and hasattr(callee, "__wrapped__"):
        path = callee.__code__.co_filename
        if user_frames.is_runtime(path) or path.endswith("/time_by_part.py"):
            return _innermost_function(callee.__wrapped__)
    return callee


def _is_jitted(function: Any) -> bool:
    return is_compiled_by_jax(function) or is_graph_function(function)


def _name_of(function: Any) -> str:
    return getattr(function, "__name__", "")


def _named(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {str(position): value for position, value in enumerate(args)} | kwargs


def _with_iteration_limit(
    solver: Any, args: tuple[Any, ...], kwargs: dict[str, Any], limit: int
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the arguments with which one of SciPy's optimizers stops after `limit` iterations."""
    signature = inspect.signature(solver)
    bound = signature.bind(*args, **kwargs)
    bound.arguments.update({name: limit for name in ("maxiter", "niter", "max_nfev") if name in signature.parameters})
    if "options" in signature.parameters:
        bound.arguments["options"] = dict(bound.arguments.get("options") or {}, maxiter=limit)
    return bound.args, bound.kwargs


@dataclass
class _Watch:
    facts: CallFacts
    arguments: ArgumentWatch
    last_callee: Callable[[], Any] = lambda: None
    callers: set[Site] = field(default_factory=set)
    started: tuple[float, float, int] = (0.0, 0.0, 0)  # the clock, the staging and the gates, at its latest call


class Calls:
    def __init__(
        self, plan: TrialPlan, circuits: Circuits, phases: Phases, replay: FunctionReplay, tape: CallTape
    ) -> None:
        self.plan = plan
        self.circuits = circuits
        self.phases = phases
        self.replay = replay
        self.tape = tape
        self.solver_calls = 0
        self.watches: list[_Watch] = []
        self.stack: list[_Watch] = []
        self.work = 0
        self.working: weakref.WeakSet[Any] = weakref.WeakSet()  # jitted functions that built circuits
        self.jits: dict[Site, tuple[JitFacts, ArgumentWatch]] = {}
        self.last_marks: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()  # by function

    def work_done(self) -> int:
        return self.work + self.circuits.facts.gates

    def register(self, site: Site, label: str) -> int:
        facts = CallFacts(site, label)
        self.watches.append(_Watch(facts, ArgumentWatch(facts.arguments)))
        return len(self.watches) - 1

    def watched(self, index: int, callee: Any) -> Any:
        """Return the function that the call site calls in place of `callee`."""
        function = _innermost_function(callee)
        origin = _origin(function.__code__) if type(function) is FunctionType else None
        origin = origin or ("jax" if _is_jitted(function) else None)
        origin = origin or ("backend" if is_interface(callee) else None)
        if origin is None:
            return callee
        if origin == "scipy":
            return functools.partial(self._call_solver, index, callee)
        watch = self.watches[index]
        call = functools.partial(self._call, watch, callee, function, origin)
        return functools.partial(self.tape.call, call) if watch.facts.label == self.plan.taped else call

    def _call_solver(self, index: int, solver: Any, /, *args: Any, **kwargs: Any) -> Any:
        """SciPy calls the objective itself, so that is watched as if this site had called it."""
        if args and callable(args[0]):
            objective = args[0]
            args = (lambda *a, **k: self.watched(index, objective)(*a, **k), *args[1:])
        if "/optimize/" in _innermost_function(solver).__code__.co_filename:
            self.solver_calls += 1
            if limit := self.plan.solver_iterations:
                args, kwargs = _with_iteration_limit(solver, args, kwargs, limit)
        return solver(*args, **kwargs)

    def _call(self, watch: _Watch, callee: Any, function: Any, origin: str, /, *args: Any, **kwargs: Any) -> Any:
        facts, circuits, phases = watch.facts, self.circuits, self.phases
        direct, examined = not is_traced(), facts.calls < EXAMINED_CALLS
        facts.calls += 1
        facts.direct_calls += direct
        facts.jitted = _is_jitted(function)
        rebuilt = watch.last_callee() is not function
        if rebuilt:
            facts.callees += 1
            watch.last_callee = weakref.ref(function)
        looked = examined or rebuilt or facts.calls & (facts.calls - 1) == 0
        changed = self._examine(watch, callee, function, args, kwargs) if looked else []
        if origin == "tensorcircuit":
            self.work += 1
            circuits.facts.library_calls += 1
        work, gates, eager = self.work_done(), circuits.facts.gates, circuits.eager_gates
        traces, staging, outer_phase = phases.traces, phases.staging_seconds, phases.execution
        compiles = phases.compiles
        call = self.replay.before(facts, callee, args, kwargs, direct) if origin != "loader" else None
        if direct and (facts.jitted or facts.working):
            phases.execution = "first execution" if rebuilt and facts.jitted else "steady execution"
        self.stack.append(watch)
        started = time.perf_counter()
        watch.started = started, staging, gates
        is_labelled = origin == "tensorcircuit" and not direct
        run = time_by_part.labelled(callee, time_by_part.label(function)) if is_labelled else callee
        try:
            result = run(*args, **kwargs)
            if direct and facts.jitted:
                sys.modules["jax"].block_until_ready(result)
        finally:
            self.stack.pop()
            seconds = time.perf_counter() - started
            facts.seconds += seconds
            facts.first_seconds = facts.first_seconds or seconds
            facts.staging_seconds += phases.staging_seconds - staging
            facts.gates += circuits.facts.gates - gates
            facts.eager_gates += circuits.eager_gates - eager
            if phases.execution == "first execution":
                phases.charge()
            phases.execution = outer_phase if not facts.working else phases.execution
        if facts.jitted and phases.traces > traces:
            changed = changed if looked else self._examine(watch, callee, function, args, kwargs)
            watch.arguments.note_types(_named(args, kwargs))
            self._note_staging(facts, rebuilt, changed)
        elif direct and phases.compiles > compiles and origin != "user" and _name_of(function) in _CONTROL_FLOW:
            facts.stagings += 1
            facts.causes = ["outside jit, it was given new functions or shapes"] if facts.stagings > 1 else []
        self._note_work(facts, function, origin, worked=self.work_done() > work)
        if circuits.facts.gates > gates:
            facts.qubits = max(facts.qubits, circuits.last_qubits)
            # A library that is handed a jitted function, as to time it, may be the one that traces it.
            self.working.update(filter(_is_jitted, args if origin == "tensorcircuit" else ()))
        if examined:
            facts.numeric_result &= is_numeric(result)
        if facts.working and facts.result is None:
            facts.result, facts.variables = kind_of(result), data_in(user_frames.innermost(sys._getframe()))
        if call is not None:
            self.replay.after(call, result, facts.working and origin != "tensorcircuit", seconds)
        result = self.replay.perturbed(facts, result) if direct else result
        return self._widened(result) if origin in ("backend", "loader") else result

    def _examine(
        self, watch: _Watch, callee: Any, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[str]:
        facts = watch.facts
        facts.callers += [outer.facts.site for outer in self.stack if outer.facts.site not in watch.callers]
        watch.callers.update(facts.callers)
        if isinstance(callee, MethodType):
            receiver = kind_of(callee.__self__)
            facts.receiver = receiver if facts.receiver in (None, receiver) else kind_of([])
        for leaf in leaves([*args, *kwargs.values()]) if is_traced() else ():
            while type(leaf).__name__ in ("JVPTracer", "LinearizeTracer"):
                leaf = leaf.primal
            if type(leaf).__name__ == "BatchTracer" and isinstance(leaf.batch_dim, int):
                batch = shape_of(leaf.val)[leaf.batch_dim]
                self.circuits.facts.batch = max(self.circuits.facts.batch, batch)
        named = _named(args, kwargs)
        new, marks = watch.arguments.see(named), {name: fingerprint(value) for name, value in named.items()}
        watch.arguments.compare(marks)
        whole = marks, fingerprint(getattr(callee, "__self__", None))
        facts.repeats += facts.calls <= EXAMINED_CALLS and self.last_marks.get(function) == whole
        self.last_marks[function] = whole
        return new

    def _note_staging(self, facts: CallFacts, rebuilt: bool, changed: list[str]) -> None:
        facts.stagings += 1
        # JAX dropped this option when it made passing captured arrays the rule.
        facts.embeds_constants = not getattr(sys.modules["jax"].config, "jax_use_simplified_jaxpr_constants", True)
        if facts.stagings == 1:
            return
        shapes = [name for name in changed if facts.arguments[name].kind.detail]
        if rebuilt:
            cause = "the jitted function was built again"
        elif shapes:
            cause = f"the shape or dtype of argument {', '.join(shapes)} changed"
        else:
            cause = " ".join(["a static argument changed:", *changed]).rstrip(":")
        if cause not in facts.causes:
            facts.causes.append(cause)

    def _note_work(self, facts: CallFacts, function: Any, origin: str, worked: bool) -> None:
        """Count a call as circuit work, also where a compiled function runs again and so builds no circuit."""
        if worked and facts.jitted:
            self.working.add(function)
        while origin == "jax" and not worked and function is not None:
            worked = _is_jitted(function) and function in self.working
            function = getattr(function, "__wrapped__", None)
        facts.working |= worked or origin == "tensorcircuit"
        self.work += facts.working

    def _widened(self, result: Any) -> Any:
        """Widen random draws and loaded data, which can be single precision whatever dtype is set."""

        def widen(leaf: Any) -> Any:
            wider = WIDER_DTYPES.get(str(leaf.dtype)) if is_array(leaf) and hasattr(leaf, "astype") else None
            self.circuits.facts.single_precision |= wider is not None
            return leaf.astype(wider) if wider and self.plan.double else leaf

        return map_leaves(widen, result) if is_array(result) or type(result) is tuple else result

    def watch_jit(self, jax: Any) -> None:
        jit = jax.jit

        @functools.wraps(jit)
        def noting_jit(*args: Any, **kwargs: Any) -> Any:
            frame = user_frames.innermost(sys._getframe())
            if frame is not None and args and not is_traced():
                site = user_frames.line_of(frame)
                new = JitFacts(site)
                facts, watch = self.jits.setdefault(site, (new, ArgumentWatch(new.variables)))
                facts.builds += 1
                if facts.builds <= EXAMINED_CALLS:
                    watch.see(frame.f_globals | dict(frame.f_locals))
            return jit(*args, **kwargs)

        jax.jit = noting_jit

    def report(self) -> tuple[list[CallFacts], list[JitFacts]]:
        running = [watch.facts for watch in self.stack]
        for watch in {id(watch): watch for watch in self.stack}.values():  # at a deadline
            watch.facts.seconds += time.perf_counter() - watch.started[0]
            watch.facts.staging_seconds += self.phases.staging_seconds - watch.started[1]
            watch.facts.gates += self.circuits.facts.gates - watch.started[2]
        calls = [x.facts for x in self.watches if x.facts.working or x.facts.causes or x.facts in running]
        return calls, [facts for facts, _ in self.jits.values() if facts.builds > 1]
