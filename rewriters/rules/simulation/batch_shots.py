"""Shots are drawn from one table of probabilities, with the random numbers that they had.

Without `allow_state`, TensorCircuit contracts the circuit with its conjugate for every qubit of every shot. Here
the state is computed once, and again only after another gate. Each bit is then decided as before, so the samples
stay. The loops stay too, and a `batch` is drawn all at once. Shots inside a jitted function are left to `vmap`.

Checked when the script runs: the circuit is a plain or compiled `Circuit` of at most 24 qubits, on NumPy or JAX,
under no transform, and has had no gate since the table was made. Otherwise the circuit draws its own shots.
"""

import ast

from ...analysis.library_model import SHOTS
from ...analysis.program import Program, arguments_of, is_call_of
from ...analysis.state_uses import receiver_width
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence, cost
from ...rule import Proposal, Rule
from ...source_text import Edit

# The state and its tables then take about a gigabyte.
MOST_QUBITS = 24
SAVED_FRACTION = 0.9


def draws_shots(program: Program, call: ast.Call) -> bool:
    if not isinstance(call.func, ast.Attribute) or program.qualified(call.func):
        return False
    if is_call_of(call.func.value, "shots_of"):
        return False
    if is_call_of(call, "sample"):
        arguments = arguments_of(call)
        from_state = getattr(arguments.get("allow_state", arguments.get("1")), "value", False)
        return not from_state or bool(program.loops_around(call))
    return is_call_of(call, *SHOTS)


def find(program: Program) -> list[ast.Call]:
    """Return the first call that draws shots; the others change with it."""
    return [call for call in program.own(ast.Call) if draws_shots(program, call)][:1]


def _saved_fraction(evidence: Evidence, call: ast.Call) -> float:
    """Estimate the gain. A call that already uses the state gains only if the circuit stays the same."""
    if not getattr(arguments_of(call).get("allow_state"), "value", False):
        return SAVED_FRACTION
    loop, dataflow = evidence.program.loops_around(call)[0], evidence.dataflow
    circuit = dataflow.variable_of(getattr(call.func, "value", call))
    return 0.0 if circuit is None or circuit in dataflow.changed_by([loop]) else SAVED_FRACTION


def rewrite(first: ast.Call, evidence: Evidence) -> list[Proposal]:
    program = evidence.program
    found = {call: evidence.call(call) for call in program.own(ast.Call) if draws_shots(program, call)}
    direct = {call: facts for call, facts in found.items() if facts and facts.direct_calls}
    widths = {call: receiver_width(evidence, call, "Circuit", "CompiledCircuit") for call in direct}
    calls = [call for call in direct if 0 < widths[call] <= MOST_QUBITS and _saved_fraction(evidence, call)]
    if not calls and max(widths.values(), default=0) > MOST_QUBITS:
        raise Declined(f"a table of probabilities is too large beyond {MOST_QUBITS} qubits")
    if not calls or evidence.record.circuits.backend not in ("jax", "numpy"):
        return []
    patch, saving = Patch(program, calls[0]), EstimatedSaving()
    for call in calls:
        circuit = getattr(call.func, "value", call)
        start, stop = patch.source.start(circuit), patch.source.stop(circuit)
        patch.edits += [Edit(start, start, f"{patch.runtime('shots_of')}("), Edit(stop, stop, ")")]
        saving += cost(direct[call]).times(SAVED_FRACTION, SAVED_FRACTION)
    comment = "# The shots come from one table of probabilities, with the same random numbers."
    patch.insert_before(program.statement_of(calls[0]), comment)
    return [Proposal.of(patch, calls[0], "the shots share one state", comment, saving)]


RULE = Rule(
    name="batch_shots",
    summary="Draw all shots of a circuit from one state, with the same random numbers.",
    tradeoff="It keeps the full state and its probabilities.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
