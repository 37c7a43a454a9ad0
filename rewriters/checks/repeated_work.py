"""Checks for work that a loop does in each iteration, and could share."""

import ast
import contextlib
from collections.abc import Iterator

from ..analysis.effects import effects_in, jumps
from ..analysis.library_effects import Effect
from ..analysis.library_model import BATCHING, SHOTS, makes_circuit
from ..analysis.loop_invariants import Invariants
from ..analysis.program import arguments_of, is_call_of, walk
from ..declined import Declined
from ..editing.replace_circuit_class import MOST_QUBITS
from ..rules.loops import vmap
from ..rules.simulation import batch_shots
from ..rules.simulation.carry_state import READERS
from .call_paths import Route
from .check import Check, Hint
from .dense_hamiltonians import embeds, has_large_matrices
from .jit_usage import computes_numbers
from .static_profile import FEWEST_RUNS, StaticProfile, receiver

FEWEST_SHOTS = 32
FEWEST_EAGER_CALLS = 32
# A call of a jit costs only its dispatch, which takes well under a millisecond.
FEWEST_DISPATCHES = 1000
# From here on one state fills the cache, and a batch of them gains nothing.
MOST_BATCHED_QUBITS = 16

# They change the parameters in place, so that one iteration depends on the last.
_UPDATES = "apply_gradients assign assign_add assign_sub backward step minimize".split()
_OPERATORS = (
    "PauliStringSum2COO PauliStringSum2Dense PauliStringSum2MVP heisenberg_hamiltonian rydberg_hamiltonian".split()
)


def _can_be_batched(profile: StaticProfile, call: ast.Call, loop: vmap.Loop) -> bool:
    dataflow, targets = profile.dataflow, profile.dataflow.targets(call.func)
    functions = [target.function for target in targets]
    wrappers = profile.wrappers_of(call)
    if not targets or wrappers & {"batch", "unknown"} or jumps([loop]):
        return False
    inner = dataflow.calls_from(functions)
    circuits = [x for x in inner if makes_circuit(x)]
    is_small = (profile.width(circuits) or 0) <= MOST_BATCHED_QUBITS
    if not (circuits and is_small) or any(is_call_of(x, "MPSCircuit", *BATCHING) for x in inner):
        return False
    is_jitted = "jit" in wrappers
    if any(is_call_of(x, *_UPDATES) for x in dataflow.calls_from([loop])) or not computes_numbers(
        profile, functions, is_jitted
    ):
        return False
    # It declines only calls that are independent, and that it cannot move out of their loop.
    with contextlib.suppress(Declined):
        if vmap.preparation(profile.dataflow, loop, call) is None:
            return False
    changed = profile.dataflow.written_by(loop.body) if isinstance(loop, ast.For) else set()
    given = list(arguments_of(call).values())
    is_new = any(profile.differs(x, loop) for x in given) or not changed.isdisjoint(profile.dataflow.read_by(given))
    return is_new and not profile.reshapes(loop, functions)


def _single_calls(profile: StaticProfile) -> Iterator[Hint]:
    found: list[ast.AST] = []
    for call in vmap.find(profile.program) if profile.gates and profile.backend not in ("numpy", "pytorch") else []:
        loop = vmap.loop_of(profile.program, call)
        iterations = profile.sizes.iterations(loop) if loop and loop not in found else 0
        if loop and (iterations is None or iterations >= FEWEST_RUNS) and _can_be_batched(profile, call, loop):
            cost = "traced and compiled" if profile.staged(call) else "dispatched"
            least = FEWEST_DISPATCHES if "jit" in profile.wrappers_of(call) else FEWEST_EAGER_CALLS
            if profile.staged(call) or any(x.runs >= least for x in profile.routes.to(call)):
                found.append(loop)
                yield call, f"The calls of this loop do not depend on each other, and each is {cost} on its own."


def _replays(profile: StaticProfile, inner: ast.For, route: Route) -> bool:
    """Return whether an outer loop makes new circuits that differ only in the length of the inner one."""
    dataflow, calls = profile.dataflow, profile.dataflow.calls_from(inner.body)
    gates = [x for x in calls if profile.applies_gates(x)]
    makers = [x for gate in gates for x in profile.makers(receiver(gate), "Circuit")]
    for outer in (x.node for x in route.steps if x.kind == "loop" and x.times >= FEWEST_RUNS):
        is_rebuilt = makers and all(any(outer in x.nodes("loop") for x in profile.routes.to(y)) for y in makers)
        if is_rebuilt and dataflow.varies(inner.iter, outer) and not set(makers).intersection(calls):
            building = [profile.program.function_of(x) for x in makers]
            given = [x for call in gates + makers for x in arguments_of(call).values()]
            is_same = not any(dataflow.varies(x, outer, through_ranges=False) for x in given)
            is_layer = not any(dataflow.varies(x, inner, through_ranges=False) for gate in gates for x in gate.args)
            effects = effects_in(dataflow, [x for x in building if x is not profile.program.tree] + inner.body)
            if is_same and is_layer and all(effect is not Effect.RANDOM for _, effect in effects):
                return True
    return False


def _grows(profile: StaticProfile, read: ast.Call, route: Route) -> bool:
    """Return whether a loop adds gates to one circuit, and contracts it each time."""
    makers = profile.makers(receiver(read), "Circuit")
    for loop in (x.node for x in route.steps if x.kind == "loop" and x.times >= FEWEST_RUNS and makers):
        calls = profile.dataflow.calls_from([loop])
        adding = [x for x in calls if profile.applies_gates(x) or is_call_of(x, "append")]
        grown = [x for gate in adding for x in profile.dataflow.origins(receiver(gate))]
        if set(makers).isdisjoint(calls) and not set(makers).isdisjoint(grown):
            return True
    return False


def _from_first_gate(profile: StaticProfile) -> Iterator[Hint]:
    if not profile.circuits or (profile.width(profile.circuits) or 0) > MOST_QUBITS:
        return
    for loop in (x for x in profile.program.own(ast.For) if is_call_of(x.iter, "range")):
        if any(_replays(profile, loop, route) for route in profile.eager(loop, FEWEST_RUNS)):
            yield (
                loop,
                "An outer loop rebuilds this circuit with ever more steps, so the early ones act again each time.",
            )
    reads = [x for x in profile.methods(*READERS) if any(_grows(profile, x, y) for y in profile.routes.to(x))]
    for read in {ast.unparse(receiver(x)): x for x in sorted(reads, key=lambda x: -x.lineno)}.values():
        yield read, "The loop keeps adding gates to this circuit, and each result contracts it from its first gate."


def _single_shots(profile: StaticProfile) -> Iterator[Hint]:
    for call in profile.methods(*SHOTS):
        makers, given = profile.makers(receiver(call), "Circuit"), arguments_of(call)
        width = profile.width(makers)
        if not (width and width <= batch_shots.MOST_QUBITS and batch_shots.draws_shots(profile.program, call)):
            continue
        batch = profile.sizes.number(given.get("batch", given.get("0"))) if is_call_of(call, "sample") else 1
        for route in profile.eager(call, 1) if given.keys().isdisjoint(["allow_state", "1"]) else []:
            loops = [x for x in route.steps if x.kind == "loop"][:1]
            same = [x for x in loops if not any(map(profile.applies_gates, profile.dataflow.calls_from([x.node])))]
            if (batch or 1) * Route(tuple(same)).runs >= FEWEST_SHOTS:
                yield call, "The circuit is contracted with its conjugate for every qubit of every shot."
                break


def _rebuilt_operators(profile: StaticProfile) -> Iterator[Hint]:
    by_hand = [x for x in profile.calls("kron", "reduce") if embeds(profile, x) and has_large_matrices(profile)]
    hot = {x for x in profile.calls(*_OPERATORS) + by_hand if profile.eager(x, FEWEST_RUNS)}
    for invariant in Invariants.of(profile.program).everywhere if hot else []:
        first = invariant.code[0]
        builders = hot.intersection(profile.dataflow.calls_from(invariant.code))
        if builders and not invariant.is_cyclic and profile.eager(first, FEWEST_RUNS):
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
