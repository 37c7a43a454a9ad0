"""A state is carried forward, instead of being computed again from the first gate.

This is for a time evolution that is rebuilt for each number of steps, for one growing circuit that is
measured after each step, and for a circuit that is built twice. The loops stay: `CarriedCircuit` is
the compiled circuit of docs/engines.md, and goes on from one of its last states if it starts with
exactly the gates and numbers that led there. So an angle that depends on the number of steps still
gives the right result. Traced numbers cannot be compared, so under jit or grad only a growing
circuit gains.
"""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterator

from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.effects import draws
from ...analysis.program import LOOPS, Program, is_call_of, walk
from ...declined import Declined
from ...editing import replace_circuit_class
from ...editing.replace_circuit_class import COMPILED_FRACTIONS, MOST_QUBITS, compiled_circuits, stock_circuits
from ...profile_view import Evidence
from ...rule import Proposal, Rule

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


def _reads(dataflow: Dataflow, loop: ast.AST) -> bool:
    return any(is_call_of(call, *READERS) for call in walk(dataflow.reach([loop]), ast.Call))


def _builds(dataflow: Dataflow, tree: ast.AST) -> bool:
    return not set(walk(dataflow.reach([tree]), ast.Call)).isdisjoint(_circuits(dataflow.program))


def find(program: Program) -> list[ast.Call]:
    """Return the first circuit, since the others change with it, if a loop reads circuits."""
    dataflow = dataflow_of(program)
    is_read_again = any(_reads(dataflow, loop) for kind in LOOPS for loop in program.own(kind))
    return _circuits(program)[:1] if is_read_again or _built_twice(dataflow) else []


def _built_twice(dataflow: Dataflow) -> list[list[ast.Call]]:
    """Find calls that are spelled alike, read the same variables, and lead to a circuit."""
    alike = defaultdict(list)
    for call in dataflow.program.own(ast.Call):
        alike[ast.unparse(call)].append(call)
    twice = [calls for calls in alike.values() if calls[1:] and _builds(dataflow, calls[0].func)]
    same = [calls for calls in twice if len({frozenset(dataflow.captured_by([call])) for call in calls}) == 1]
    return [calls for calls in same if _is_repeatable(dataflow, calls[0])]


def _is_repeatable(dataflow: Dataflow, code: ast.AST) -> bool:
    """Whether it draws nothing, and reads nothing that is bound twice. The circuit itself makes sure."""
    is_random = any(draws(dataflow, call) for call in walk(dataflow.reach([code]), ast.Call))
    return not is_random and all(len(dataflow.bindings.get(x, [])) <= 1 for x in dataflow.captured_by([code]))


def _repeated_gates(evidence: Evidence) -> Iterator[float]:
    """Yield, for each sign of repetition in the profile, the gates that need not have acted."""
    program, dataflow = evidence.program, evidence.dataflow
    eager = sum(facts.eager_gates for facts in replace_circuit_class.circuit_calls(evidence))
    yield min(evidence.record.circuits.repeated_gates, eager)
    for loop in (x for kind in LOOPS for x in program.own(kind)):
        for facts in filter(None, map(evidence.loop, _heads(loop))):
            iterations = facts.iterations / max(1, facts.entries)
            if _reads(dataflow, loop) and not _builds(dataflow, loop):
                yield facts.gates * (1 - 2 / (iterations + 1))  # the circuit grows
            elif not facts.traced and facts.uniform and facts.total is not None and iterations > facts.total + 1:
                yield facts.gates * (1 - 2 / facts.entries)  # it makes more iterations each time
    for node in program.own(ast.Call):
        call = evidence.call(node)
        if call and call.direct_calls > 1 and all(argument.constant for argument in call.arguments.values()):
            is_fixed = not dataflow.captured_by([node.func]) & dataflow.changed_by(program.loops_around(node))
            if is_fixed and _builds(dataflow, node.func) and _is_repeatable(dataflow, node.func):
                yield call.eager_gates * (1 - 1 / call.calls)
    for calls in _built_twice(dataflow):
        yield sum(x.eager_gates for x in map(evidence.call, calls[1:]) if x and x.direct_calls == x.calls)


def rewrite(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    circuits = evidence.record.circuits
    repeated = max(_repeated_gates(evidence)) / max(1, circuits.gates)
    if repeated < LEAST_REPEATED or not replace_circuit_class.can_record(evidence):
        return
    if circuits.qubits > MOST_QUBITS:
        raise Declined(f"gates act again and again, but a state of more than {MOST_QUBITS} qubits cannot be kept")
    comment = "# The circuit goes on from an earlier state where it starts with the same gates."
    patch = replace_circuit_class.switched(evidence, "CarriedCircuit", comment)
    staging, steady, _ = COMPILED_FRACTIONS if stock_circuits(evidence.program) else (0, 0, 0)
    saving = replace_circuit_class.circuit_cost(evidence).times(staging, steady + (1 - steady) * repeated)
    yield Proposal.of(patch, first, "the state is carried forward", comment, saving)


RULE = Rule(
    name="carry_state",
    summary="Go on from the last state instead of applying every gate again.",
    tradeoff="It keeps up to eight full states, and the script needs the folder tc_runtime, which imports JAX.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
