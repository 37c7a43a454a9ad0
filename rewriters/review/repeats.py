"""Checks for work that a loop does once for each trip, and could share."""

import ast
import contextlib
from collections.abc import Iterator

from .. import batch_shots, vmap
from ..carry_state import READERS
from ..drop_in import MOST_QUBITS
from ..effects import jumps, side_effect
from ..invariants import Invariants
from ..patch import Declined
from ..program import arguments_of, is_call_of, last_name, walk
from .check import Check, Hint
from .forecast import FEWEST_RUNS, Forecast, receiver
from .matrices import embeds, has_large_matrices
from .routes import Route
from .staging import computes_numbers

FEWEST_SHOTS = 32
FEWEST_EAGER_CALLS = 32
# A call of a jit costs only its dispatch, which takes well under a millisecond.
FEWEST_DISPATCHES = 1000
# From here on one state fills the cache, and a batch of them gains nothing.
MOST_BATCHED_QUBITS = 16

# They change the parameters in place, so that one trip depends on the last.
_UPDATES = "apply_gradients assign assign_add assign_sub backward step minimize".split()
_OPERATORS = (
    "PauliStringSum2COO PauliStringSum2Dense PauliStringSum2MVP heisenberg_hamiltonian rydberg_hamiltonian".split()
)


def _can_be_batched(forecast: Forecast, call: ast.Call, loop: vmap.Loop) -> bool:
    origins, targets = forecast.origins, forecast.origins.targets(call.func)
    functions = [target.function for target in targets]
    wrappers = forecast.wrappers_of(call)
    if not targets or wrappers & {"batch", "unknown"} or jumps([loop]):
        return False
    inner = origins.calls_from(functions)
    circuits = [x for x in inner if last_name(x.func).endswith("Circuit")]
    is_small = (forecast.width(circuits) or 0) <= MOST_BATCHED_QUBITS
    if not (circuits and is_small) or any(is_call_of(x, "MPSCircuit", "vmap", "vvag") for x in inner):
        return False
    is_jitted = "jit" in wrappers
    if any(is_call_of(x, *_UPDATES) for x in origins.calls_from([loop])) or not computes_numbers(
        forecast, functions, is_jitted
    ):
        return False
    # It declines only calls that are independent, and that it cannot move out of their loop.
    with contextlib.suppress(Declined):
        if vmap.preparation(forecast.variables, loop, call) is None:
            return False
    changed = forecast.variables.written_by(loop.body) if isinstance(loop, ast.For) else set()
    given = list(arguments_of(call).values())
    is_new = any(forecast.differs(x, loop) for x in given) or not changed.isdisjoint(forecast.variables.read_by(given))
    return is_new and not forecast.reshapes(loop, functions)


def _single_calls(forecast: Forecast) -> Iterator[Hint]:
    found: list[ast.AST] = []
    for call in vmap.find(forecast.program) if forecast.gates and forecast.backend not in ("numpy", "pytorch") else []:
        loop = vmap.loop_of(forecast.program, call)
        trips = forecast.amounts.trips(loop) if loop and loop not in found else 0
        if loop and (trips is None or trips >= FEWEST_RUNS) and _can_be_batched(forecast, call, loop):
            cost = "traced and compiled" if forecast.staged(call) else "dispatched"
            least = FEWEST_DISPATCHES if "jit" in forecast.wrappers_of(call) else FEWEST_EAGER_CALLS
            if forecast.staged(call) or any(x.runs >= least for x in forecast.routes.to(call)):
                found.append(loop)
                yield call, f"The calls of this loop do not depend on each other, and each is {cost} on its own."


def _replays(forecast: Forecast, inner: ast.For, route: Route) -> bool:
    """Whether an outer loop makes new circuits that differ only in the trips of the inner one."""
    origins, calls = forecast.origins, forecast.origins.calls_from(inner.body)
    gates = [x for x in calls if forecast.applies_gates(x)]
    makers = [x for gate in gates for x in forecast.makers(receiver(gate), "Circuit")]
    for outer in (x.node for x in route.steps if x.kind == "loop" and x.times >= FEWEST_RUNS):
        is_rebuilt = makers and all(any(outer in x.nodes("loop") for x in forecast.routes.to(y)) for y in makers)
        if is_rebuilt and origins.varies(inner.iter, outer) and not set(makers).intersection(calls):
            building = [forecast.program.function_of(x) for x in makers]
            given = [x for call in gates + makers for x in arguments_of(call).values()]
            is_same = not any(origins.varies(x, outer, through_ranges=False) for x in given)
            is_layer = not any(origins.varies(x, inner, through_ranges=False) for gate in gates for x in gate.args)
            drawn = side_effect(
                forecast.variables, [x for x in building if x is not forecast.program.tree] + inner.body
            )
            if is_same and is_layer and "random" not in drawn:
                return True
    return False


def _grows(forecast: Forecast, read: ast.Call, route: Route) -> bool:
    """Whether a loop adds gates to one circuit, and contracts it each time."""
    makers = forecast.makers(receiver(read), "Circuit")
    for loop in (x.node for x in route.steps if x.kind == "loop" and x.times >= FEWEST_RUNS and makers):
        calls = forecast.origins.calls_from([loop])
        adding = [x for x in calls if forecast.applies_gates(x) or is_call_of(x, "append")]
        grown = [x for gate in adding for x in forecast.origins.of(receiver(gate))]
        if set(makers).isdisjoint(calls) and not set(makers).isdisjoint(grown):
            return True
    return False


def _from_first_gate(forecast: Forecast) -> Iterator[Hint]:
    if not forecast.circuits or (forecast.width(forecast.circuits) or 0) > MOST_QUBITS:
        return
    for loop in (x for x in forecast.program.own(ast.For) if is_call_of(x.iter, "range")):
        if any(_replays(forecast, loop, route) for route in forecast.eager(loop, FEWEST_RUNS)):
            yield (
                loop,
                "An outer loop rebuilds this circuit with ever more steps, so the early ones act again each time.",
            )
    reads = [x for x in forecast.methods(*READERS) if any(_grows(forecast, x, y) for y in forecast.routes.to(x))]
    for read in {ast.unparse(receiver(x)): x for x in sorted(reads, key=lambda x: -x.lineno)}.values():
        yield read, "The loop keeps adding gates to this circuit, and each result contracts it from its first gate."


def _single_shots(forecast: Forecast) -> Iterator[Hint]:
    for call in forecast.methods("sample", "measure", "measure_jit", "perfect_sampling"):
        makers, given = forecast.makers(receiver(call), "Circuit"), arguments_of(call)
        width = forecast.width(makers)
        if not (width and width <= batch_shots.MOST_QUBITS and batch_shots.draws_shots(forecast.program, call)):
            continue
        batch = forecast.amounts.number(given.get("batch", given.get("0"))) if is_call_of(call, "sample") else 1
        for route in forecast.eager(call, 1) if given.keys().isdisjoint(["allow_state", "1"]) else []:
            loops = [x for x in route.steps if x.kind == "loop"][:1]
            same = [x for x in loops if not any(map(forecast.applies_gates, forecast.origins.calls_from([x.node])))]
            if (batch or 1) * Route(tuple(same)).runs >= FEWEST_SHOTS:
                yield call, "The circuit is contracted with its conjugate for every qubit of every shot."
                break


def _rebuilt_operators(forecast: Forecast) -> Iterator[Hint]:
    by_hand = [x for x in forecast.calls("kron", "reduce") if embeds(forecast, x) and has_large_matrices(forecast)]
    hot = {x for x in forecast.calls(*_OPERATORS) + by_hand if forecast.eager(x, FEWEST_RUNS)}
    for invariant in Invariants.of(forecast.program).everywhere if hot else []:
        first = invariant.code[0]
        builders = hot.intersection(forecast.origins.calls_from(invariant.code))
        if builders and not invariant.is_cyclic and forecast.eager(first, FEWEST_RUNS):
            own = [x for x in walk(invariant.code, ast.Call) if x in builders]
            yield own[0] if own else first, "This operator is built again and again from the same values."


CHECKS = (
    Check(
        "vmap",
        "Independent circuits are evaluated one by one in a loop.",
        "Stack the arguments, and evaluate them in batches with `K.jit(K.vmap(...))`.",
        _single_calls,
        alternatives=("shared_branches",),
    ),
    Check(
        "carry_state",
        "A circuit is contracted from its first gate at each step.",
        "Keep the state, and go on from it with `tc.Circuit(n, inputs=state)`.",
        _from_first_gate,
    ),
    Check(
        "batch_shots",
        "Many shots of a narrow circuit are drawn qubit by qubit.",
        "Draw them all from the state, with `sample(batch=..., allow_state=True)`. That gives other random samples.",
        _single_shots,
    ),
    Check(
        "build_once",
        "A Hamiltonian is rebuilt from the same values.",
        "Build it once, before the loop or outside the function.",
        _rebuilt_operators,
    ),
)
