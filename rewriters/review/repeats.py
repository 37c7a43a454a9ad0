"""Checks for work that a loop does once for each trip, and could share."""

import ast
import contextlib
from collections.abc import Iterator

from .. import batch_shots, pauli_sum, vmap
from ..carry_state import READERS
from ..drop_in import MOST_QUBITS
from ..effects import jumps, side_effect
from ..invariants import Invariants
from ..patch import Declined
from ..program import arguments_of, is_call_of, last_name, walk
from .check import Check, Hint
from .forecast import Forecast, receiver
from .routes import Route
from .staging import computes_numbers

FEWEST_TERMS = 6
# A place that runs less often is a read-out, and no bottleneck.
FEWEST_RUNS = 10
FEWEST_SHOTS = 32
# Outside jit, a call costs only its dispatch.
FEWEST_DISPATCHES = 32
# From here on one state fills the cache, and a batch of them gains nothing.
MOST_BATCHED_QUBITS = 16

# They change the parameters in place, so that one trip depends on the last.
_UPDATES = "apply_gradients assign assign_add assign_sub backward step minimize".split()
_OPERATORS = (
    "PauliStringSum2COO PauliStringSum2Dense PauliStringSum2MVP heisenberg_hamiltonian rydberg_hamiltonian".split()
)


def _is_hot_sum(forecast: Forecast, terms: list[ast.Call], region: list[ast.stmt]) -> bool:
    def repeats(step_node: ast.AST) -> bool:
        return any(forecast.program.contains(statement, step_node) for statement in region)

    own = [Route(tuple(x for x in forecast.routes.to(term)[0].steps if repeats(x.node))) for term in terms]
    routes = forecast.routes.to(region[0])
    is_hot = any(x.is_staged or x.runs >= FEWEST_RUNS or x.nodes("outside", "unknown") for x in routes)
    return is_hot and sum(route.runs for route in own) >= FEWEST_TERMS


def _separate_terms(forecast: Forecast) -> Iterator[Hint]:
    for first in pauli_sum.find(forecast.program) if forecast.methods("expectation", "expectation_ps") else []:
        terms, circuit = pauli_sum.siblings(forecast.program, first), receiver(first)
        # Whoever asks for no shared state has a circuit that is too wide for one.
        options = {ast.unparse(x) for term in terms for x in term.keywords}
        is_stateless = bool(options & {"reuse=False", "enable_lightcone=True"})
        is_narrow = (forecast.width(forecast.makers(circuit, "Circuit")) or 0) <= MOST_QUBITS
        with contextlib.suppress(Declined):
            flow = is_narrow and not is_stateless and pauli_sum.sum_of(forecast.variables, terms)
            if flow and forecast.may_be_plain(circuit) and _is_hot_sum(forecast, terms, flow.region):
                yield first, "Each term of this sum is a contraction of its own, to trace, compile and run."


def _can_be_batched(forecast: Forecast, call: ast.Call, loop: vmap.Loop) -> bool:
    origins, targets = forecast.origins, forecast.origins.targets(call.func)
    functions = [target.function for target in targets]
    wrappers = [forecast.routes.wrapping(x) for target in targets for x in target.wrappers]
    if not targets or any(x.kind in ("batch", "unknown") for x in wrappers) or jumps([loop]):
        return False
    inner = origins.calls_from(functions)
    circuits = [x for x in inner if last_name(x.func).endswith("Circuit")]
    is_small = (forecast.width(circuits) or 0) <= MOST_BATCHED_QUBITS
    if not (circuits and is_small) or any(is_call_of(x, "MPSCircuit", "vmap", "vvag") for x in inner):
        return False
    if any(is_call_of(x, *_UPDATES) for x in origins.calls_from([loop])) or not computes_numbers(forecast, functions):
        return False
    try:
        prepared = vmap.preparation(forecast.variables, loop, call)
    except Declined:
        return False
    is_given = bool(prepared) or any(origins.varies(x, loop) for x in arguments_of(call).values())
    return prepared is not None and is_given and not forecast.reshapes(loop, functions)


def _single_calls(forecast: Forecast) -> Iterator[Hint]:
    for call in vmap.find(forecast.program) if forecast.gates and forecast.backend not in ("numpy", "pytorch") else []:
        loop = vmap.loop_of(forecast.program, call)
        trips = forecast.amounts.trips(loop) if loop else 0
        if loop and (trips is None or trips >= FEWEST_RUNS) and _can_be_batched(forecast, call, loop):
            cost = "traced and compiled" if forecast.staged(call) else "dispatched"
            if forecast.staged(call) or any(x.runs >= FEWEST_DISPATCHES for x in forecast.routes.to(call)):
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
            is_layer = not any(origins.varies(x, inner) for gate in gates for x in gate.args)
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
        grown = [x for gate in calls if forecast.applies_gates(gate) for x in forecast.origins.of(receiver(gate))]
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
    hot = {x for x in forecast.calls(*_OPERATORS) if forecast.eager(x, FEWEST_RUNS)}
    for invariant in Invariants.of(forecast.program).everywhere if hot else []:
        first = invariant.code[0]
        builders = hot.intersection(forecast.origins.calls_from(invariant.code))
        if builders and not invariant.is_cyclic and forecast.eager(first, FEWEST_RUNS):
            own = [x for x in walk(invariant.code, ast.Call) if x in builders]
            yield (own or [first])[0], "This operator is built again and again from the same values."


CHECKS = (
    Check(
        "pauli_sum",
        "A sum of Pauli terms is measured term by term.",
        "Measure the sum as one operator, built with `tc.quantum.PauliStringSum2COO` or `PauliStringSum2MVP`.",
        _separate_terms,
        alternatives=("compiler",),
    ),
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
