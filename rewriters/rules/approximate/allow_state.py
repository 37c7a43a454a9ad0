"""`sample` draws from the full state, or qubit by qubit without it. It needs `--allow resampling`.

With `allow_state=True`, all shots are one search in the cumulated probabilities. Without, each qubit of each shot
is a contraction, which pays only for a few shots of a circuit that is wide and shallow. The two use their random
numbers differently, so the samples change and their distribution does not.

Proved from the source: the circuit is always a plain or compiled `Circuit`, and the script neither post-selects nor
passes an option that only one way honours.

Checked when the script runs: the state is used only for a circuit no wider than the one that was measured, or than
16 qubits.
"""

import ast

from ...analysis.gate_calls import check_classes
from ...analysis.library_model import POST_SELECTIONS
from ...analysis.program import Program, arguments_of, has_plain_arguments, is_call_of
from ...analysis.state_uses import SAVED_FRACTION, networks_pay, receiver_width, saving_of
from ...declined import Declined
from ...editing.patch import Patch
from ...editing.replace_circuit_class import MOST_QUBITS
from ...editing.width_guard import if_state_fits
from ...profile_view import Evidence
from ...rule import Proposal, Rule

# The profile does not have the size of a batch that is not written at the call.
USUAL_BATCH = 1024

_PARAMETERS = ("batch", "allow_state", "readout_error", "format", "random_generator", "status", "jittable")


def _given(call: ast.Call) -> dict[str, ast.expr]:
    named = {_PARAMETERS[int(key)] if key.isdigit() else key.rstrip("_"): x for key, x in arguments_of(call).items()}
    return {key: x for key, x in named.items() if key == "allow_state" or ast.unparse(x) != "None"}


def find(program: Program) -> list[ast.Call]:
    calls = [x for x in program.own(ast.Call) if is_call_of(x, "sample") and isinstance(x.func, ast.Attribute)]
    calls = [x for x in calls if has_plain_arguments(x) and len(x.args) <= len(_PARAMETERS)]
    calls = [x for x in calls if not program.qualified(x.func) and _given(x).keys() <= set(_PARAMETERS)]
    return [x for x in calls if isinstance(_given(x).get("allow_state"), ast.Constant | None)]


def _shots(evidence: Evidence, batch: ast.expr | None) -> int:
    shots = getattr(next(iter(evidence.dataflow.origins(batch)), None), "value", None) if batch else 1
    return shots if isinstance(shots, int) else USUAL_BATCH


def rewrite(call: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, given, facts = evidence.program, _given(call), evidence.call(call)
    qubits = receiver_width(evidence, call, "Circuit", "CompiledCircuit")
    before = getattr(given.get("allow_state"), "value", False)
    is_plain = bool(receiver_width(evidence, call, "Circuit"))
    wanted = not (is_plain and networks_pay(evidence, qubits, qubits * _shots(evidence, given.get("batch"))))
    if not (facts and qubits) or wanted == bool(before) or (wanted and qubits > MOST_QUBITS):
        return []
    if "status" in given:
        raise Declined("the other way of sampling needs a `status` of another shape")
    if "readout_error" in given:
        raise Declined("`readout_error` acts only with allow_state=True")
    if "format" not in given:
        raise Declined("without a `format`, one way of sampling gives floats and the other integers")
    if program.calls(*POST_SELECTIONS):
        raise Declined("only allow_state=True normalizes a state after post-selection")
    check_classes(evidence.dataflow, [call], "Circuit", "CompiledCircuit")
    patch = Patch(program, call)
    patch.set_option(
        call, "allow_state", if_state_fits(patch, call, qubits) if wanted else False, given.get("allow_state")
    )
    change = f"the shots are drawn {'from' if wanted else 'without'} the full state"
    comment = f"# Other samples of the same distribution: {change}."
    patch.insert_before(program.statement_of(call), comment)
    behind = evidence.cost_behind([facts]).times(SAVED_FRACTION, SAVED_FRACTION)
    return [Proposal.of(patch, call, change, comment, behind if wanted else saving_of(evidence, [call], qubits))]


RULE = Rule(
    name="allow_state",
    summary="Sample from the full state, or without it, with --allow resampling.",
    tradeoff="The samples change. The state takes memory; without it, every shot is slow.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
    approximation="resampling",
)
