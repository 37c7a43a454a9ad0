"""A state is carried forward, instead of being computed again from the first gate.

This is for a time evolution that is rebuilt for each number of steps, for one growing circuit that is
measured after each step, and for a circuit that is built twice. The loops stay: `CarriedCircuit` is
the compiled circuit of docs/compiler.md, and goes on from one of its last states if it starts with
exactly the gates and numbers that led there. So an angle that depends on the number of steps still
gives the right result. Traced numbers cannot be compared, so under jit or grad only a growing
circuit gains.
"""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterator

from . import drop_in
from .drop_in import COMPILED_SHARES, MOST_QUBITS, compiled_circuits, stock_circuits
from .effects import draws
from .evidence import Evidence
from .patch import Declined
from .program import LOOPS, Program, is_call_of, walk
from .rule import Proposal, Rule
from .variables import Variables

# Where less of the work is repeated, the compiled circuit alone does as well.
LEAST_REPEATED = 0.45

READERS = (
    "state wavefunction probability expectation expectation_ps amplitude sample operator_expectation "
    "sparse_expectation heisenberg_measurements spin_glass_measurements"
).split()


def _heads(loop: ast.AST) -> list[ast.expr]:
    return [x.test if isinstance(x, ast.While) else x.iter for x in getattr(loop, "generators", [loop])]


@functools.lru_cache(maxsize=1)
def _circuits(program: Program) -> list[ast.Call]:
    return stock_circuits(program) + compiled_circuits(program)


def _reads(variables: Variables, loop: ast.AST) -> bool:
    return any(is_call_of(call, *READERS) for call in walk(variables.reach([loop]), ast.Call))


def _builds(variables: Variables, tree: ast.AST) -> bool:
    return not set(walk(variables.reach([tree]), ast.Call)).isdisjoint(_circuits(variables.program))


def find(program: Program) -> list[ast.Call]:
    """The first circuit, since the others change with it, if a loop reads circuits."""
    variables = Variables(program)
    is_read_again = any(_reads(variables, loop) for kind in LOOPS for loop in program.own(kind))
    return _circuits(program)[:1] if is_read_again or _built_twice(variables) else []


def _built_twice(variables: Variables) -> list[list[ast.Call]]:
    """Calls that are spelled alike, read the same variables, and lead to a circuit."""
    alike = defaultdict(list)
    for call in variables.program.own(ast.Call):
        alike[ast.unparse(call)].append(call)
    twice = [calls for calls in alike.values() if calls[1:] and _builds(variables, calls[0].func)]
    same = [calls for calls in twice if len({frozenset(variables.captured_by([call])) for call in calls}) == 1]
    return [calls for calls in same if _is_repeatable(variables, calls[0])]


def _is_repeatable(variables: Variables, code: ast.AST) -> bool:
    """Whether it draws nothing, and reads nothing that is bound twice. The circuit itself makes sure."""
    is_random = any(draws(variables.program, call) for call in walk(variables.reach([code]), ast.Call))
    return not is_random and all(len(variables.bindings.get(x, [])) <= 1 for x in variables.captured_by([code]))


def _repeated_gates(evidence: Evidence) -> Iterator[float]:
    """By each sign of repetition in the profile, the gates that need not have acted."""
    program, variables = evidence.program, evidence.variables
    eager = sum(facts.eager_gates for facts in drop_in.circuit_calls(evidence))
    yield min(evidence.record.circuits.repeated_gates, eager)
    for loop in (x for kind in LOOPS for x in program.own(kind)):
        for facts in filter(None, map(evidence.loop, _heads(loop))):
            trips = facts.trips / max(1, facts.entries)
            if _reads(variables, loop) and not _builds(variables, loop):
                yield facts.gates * (1 - 2 / (trips + 1))  # the circuit grows
            elif not facts.traced and facts.uniform and facts.total is not None and trips > facts.total + 1:
                yield facts.gates * (1 - 2 / facts.entries)  # it makes more trips each time
    for node in program.own(ast.Call):
        call = evidence.call(node)
        if call and call.direct_calls > 1 and all(argument.constant for argument in call.arguments.values()):
            is_fixed = not variables.captured_by([node.func]) & variables.changed_by(program.loops_around(node))
            if is_fixed and _builds(variables, node.func) and _is_repeatable(variables, node.func):
                yield call.eager_gates * (1 - 1 / call.calls)
    for calls in _built_twice(variables):
        yield sum(x.eager_gates for x in map(evidence.call, calls[1:]) if x and x.direct_calls == x.calls)


def rewrite(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    circuits = evidence.record.circuits
    repeated = max(_repeated_gates(evidence)) / max(1, circuits.gates)
    if repeated < LEAST_REPEATED or not drop_in.can_record(evidence):
        return
    if circuits.qubits > MOST_QUBITS:
        raise Declined(f"gates act again and again, but a state of more than {MOST_QUBITS} qubits cannot be kept")
    comment = "# The circuit goes on from an earlier state where it starts with the same gates."
    patch = drop_in.switched(evidence, "carry", "CarriedCircuit", comment)
    staging, steady, _ = COMPILED_SHARES if stock_circuits(evidence.program) else (0, 0, 0)
    stake = drop_in.circuit_cost(evidence).times(staging, steady + (1 - steady) * repeated)
    yield Proposal.of(patch, first, "the state is carried forward", comment, stake)


RULE = Rule(
    name="carry_state",
    summary="Go on from the last state instead of applying every gate again.",
    tradeoff="It keeps up to eight full states, and the script carries a folder of kernels, which import JAX.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
