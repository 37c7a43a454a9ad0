"""A local observable is measured on the qubits of its light cone, and not on the full state.

The `pruned` variant uses `ConeCircuit`, a compiled circuit (docs/engines.md) of any width that drops
every gate which cancels against its adjoint. It knows which gates commute, so a staircase of CZ or
rzz gates widens a cone by one qubit. It checks while it runs that the gates are unitary, and takes
all qubits if they may not be: for a complex angle, a traced matrix, a channel, or `inputs=`.

The `flag` variant passes `enable_lightcone`, which works on every back end, knows no commuting
gates, and is exact only for unitary ones. So each call first checks the gates of its circuit.
"""

import ast
import re
from collections.abc import Iterator

from ....probes.harness.protocol import CallFacts
from ....probes.harness.source_spans import dotted
from ...analysis.program import Program, has_plain_arguments, is_call_of, last_name, walk
from ...declined import Declined
from ...editing import replace_circuit_class
from ...editing.patch import Patch
from ...editing.replace_circuit_class import COMPILED_FRACTIONS, MOST_QUBITS, compiled_circuits, stock_circuits
from ...profile_view import Evidence
from ...rule import Proposal, Rule

# An observable on a few neighbours has a cone this much wider than that of one qubit.
SPREAD = 2
# A smaller state costs less than the bookkeeping for several cones.
FEWEST_QUBITS = 14
# The flag contracts, and searches a path, anew for each observable.
FLAG_FRACTION = 0.5

_MEASUREMENTS = ("expectation", "expectation_ps")
_TEMPLATES = ("heisenberg_measurements", "spin_glass_measurements")
_MATH = ("numpy.", "math.", "jax.numpy.")
# Methods that may add a gate which is not unitary, and the option that truncates one.
DOUBTFUL = re.compile(
    r"any|unitary|exp1?|mpo|diagonal|multicontrol|apply.*|.*kraus.*|.*damping|depolarizing.*|reset|thermal.*|"
    r"cond.*|select_gate|post_?select.*|mid_measure.*|.*_qir|from_.*|split|.*noise.*|DMCircuit.*|MPSCircuit",
    re.IGNORECASE,
)


def _measurements(program: Program) -> list[ast.Call]:
    methods = [call for call in program.own(ast.Call) if is_call_of(call, *_MEASUREMENTS)]
    return [call for call in methods if isinstance(call.func, ast.Attribute) and not program.qualified(call.func)]


def unflagged(program: Program) -> list[ast.Call]:
    calls = filter(has_plain_arguments, _measurements(program))
    return [call for call in calls if all(keyword.arg != "enable_lightcone" for keyword in call.keywords)]


def _local(program: Program) -> list[ast.Call]:
    return _measurements(program) + [call for call in program.own(ast.Call) if is_call_of(call, *_TEMPLATES)]


def find(program: Program) -> list[ast.Call]:
    """Return the first measurement, since the others change with it."""
    return _local(program)[:1] if stock_circuits(program) or compiled_circuits(program) else []


def _saved(cone: int, qubits: int) -> float:
    """Return the fraction of the work on the full state that goes, with about one observable for each qubit."""
    return max(0.0, 1 - qubits * 2.0 ** min(0, cone + SPREAD - qubits))


def _widest_cone(evidence: Evidence) -> int:
    """The profile takes every exponential for a diagonal gate. Where the source does not say so, the depth counts."""
    circuits = evidence.record.circuits
    for call in evidence.program.own(ast.Call):
        facts, is_exponential = evidence.call(call), last_name(call.func).lower() in ("exp", "exp1")
        if facts and facts.gates and is_exponential and call.args[1:] and "zz" not in ast.unparse(call).lower():
            return max(circuits.widest_cone, circuits.depth)
    return circuits.widest_cone


def _has_complex_angle(facts: CallFacts) -> bool:
    angles = [argument for name, argument in facts.arguments.items() if name in ("theta", "alpha", "phi", "lbd")]
    return any("complex" in angle.kind.detail for angle in angles)


def _looks_unitary(evidence: Evidence) -> bool:
    """Whether the source suggests that the check at run time will pass, so that a trial is worth it."""
    program, name = evidence.program, evidence.program.candidate.script.name
    words = [
        last_name(call.func) for call in program.own(ast.Call) if not program.qualified(call.func).startswith(_MATH)
    ]
    words += [keyword.arg or "" for keyword in walk(program.tree, ast.keyword)]
    builders = [facts for facts in replace_circuit_class.circuit_calls(evidence) if facts.gates]
    return (
        all(facts.site.file == name and facts.receiver for facts in builders)
        and not any(map(DOUBTFUL.fullmatch, words))
        and not any(isinstance(constant.value, complex) for constant in program.own(ast.Constant))
        and not any(is_call_of(call, "complex", "getattr") for call in program.own(ast.Call))
    )


def _flagged(first: ast.Call, evidence: Evidence, comment: str) -> Patch:
    patch, guard = Patch(evidence.program, first), ""
    for call in unflagged(evidence.program):
        facts = evidence.call(call)
        circuit = dotted(getattr(call.func, "value", call))
        if circuit and facts and facts.receiver and replace_circuit_class.width_of(facts):
            guard = guard or patch.inline("../runtime/circuit/unitarity")
            patch.add_keyword(call, f"enable_lightcone={guard}({circuit})")
    if patch.edits:
        patch.insert_before(evidence.program.statement_of(first), comment)
    return patch


def rewrite(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    program, circuits = evidence.program, evidence.record.circuits
    measured = [facts for facts in map(evidence.call, _local(program)) if facts]
    qubits, cone = max(map(replace_circuit_class.width_of, measured), default=0), _widest_cone(evidence)
    if qubits < FEWEST_QUBITS or not (saved := _saved(cone, qubits)):
        return
    if any(map(_has_complex_angle, evidence.record.calls)):
        raise Declined("the observables are local, but an angle is complex, so its gate may not be unitary")
    builders = [facts for facts in replace_circuit_class.circuit_calls(evidence) if facts.gates]
    cost, local = evidence.cost_behind(measured + builders), evidence.cost_behind(measured)
    # Circuits that are mostly read in another way gain no more than the compiler gives them.
    cost = cost if local.staging + local.steady > (cost.staging + cost.steady) / 2 else local
    if replace_circuit_class.can_record(evidence) and cone + SPREAD <= MOST_QUBITS:
        comment = "# Each observable is measured on the qubits of its light cone alone."
        patch = replace_circuit_class.switched(evidence, "ConeCircuit", comment)
        staging, steady, _ = COMPILED_FRACTIONS if stock_circuits(program) else (0, 0, 0)
        saving = cost.times(staging, steady + (1 - steady) * saved, saved)
        yield Proposal.of(patch, first, "the circuit is pruned to each light cone", comment, saving, "pruned")
    # Without commuting gates, a cone may widen by two qubits with each layer; half the layers have no such gate.
    saved = FLAG_FRACTION * _saved(max(cone, circuits.depth), qubits)
    if saved and not compiled_circuits(program) and _looks_unitary(evidence):
        comment = "# Gates outside the light cone of the observable cancel."
        if (patch := _flagged(first, evidence, comment)).edits:
            yield Proposal.of(patch, first, "light cones are enabled", comment, cost.times(0, saved, saved), "flag")


RULE = Rule(
    name="light_cone",
    summary="Measure a local observable on its light cone instead of the full state.",
    tradeoff="Each observable is computed on its own, and the pruned variant needs the folder tc_runtime.",
    find=find,
    rewrite=rewrite,
    variants=("pruned", "flag"),
    followers=("no_compile",),
    needs_jax=False,
)
