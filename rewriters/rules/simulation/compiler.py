"""`tc.Circuit`, `tc.DMCircuit` and `tc.MPSCircuit` become circuits that record their gates for a faster engine.

TensorCircuit hands XLA a few operations for every gate, so compiling takes longer with each layer, and each gate
reads the whole state. `CompiledCircuit` records the gates, whatever code produced them. On a CPU they run in C++;
elsewhere as one short loop of JAX, which the `throughput` variant writes out. A wide shallow circuit runs as an exact
MPS, and an MPS that truncates as one loop over its gates. See docs/engines.md.

It assumes nothing of the profile. Each circuit checks its width, its gates and its operators as it is built, and
becomes a plain one if no engine covers them. A `@gathered` function has no side effects by its source, and
runs as written if it returns anything but numbers.
"""

import ast
import dataclasses
import re
from collections.abc import Iterator

from ....probes.project.candidate import Candidate
from ...analysis.program import Program
from ...declined import Declined
from ...editing import replace_circuit_class
from ...editing.patch import Patch
from ...editing.replace_circuit_class import COMPILED_FRACTIONS, compiled_circuits, stock_circuits
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule

# Users would rather keep plain TensorCircuit than carry the runtime for less.
LEAST_ADVANTAGE = 1.3
# The fraction of the steady state that writing out the steps can save.
THROUGHPUT_FRACTION = 0.3
# On two qubits, a shorter circuit is not what takes long to compile; something beside it is, such as an ODE.
FEWEST_GATES = 8
# With a smaller fraction of the gates in circuits that an engine covers, no trial is spent.
LEAST_COVERED = 0.1


def _plain(program: Program) -> list[ast.Call]:
    return stock_circuits(program) + replace_circuit_class.other_circuits(program)


def _rolled(program: Program) -> list[ast.Call]:
    return [call for call in compiled_circuits(program) if all(keyword.arg != "without" for keyword in call.keywords)]


def find(program: Program) -> list[ast.Call]:
    """Return the first circuit, since the others change with it."""
    return (_plain(program) or compiled_circuits(program))[:1]


def _for_compile_time(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    circuits = evidence.record.circuits
    # The compiled circuit hands a single qubit over.
    if not replace_circuit_class.can_record(evidence) or circuits.qubits == 1:
        return
    if (covered := replace_circuit_class.covered_fraction(evidence)) >= LEAST_COVERED:
        comment = "# The gates are recorded, and run by a faster engine."
        patch = replace_circuit_class.switched(evidence, "CompiledCircuit", comment)
        saving = replace_circuit_class.circuit_cost(evidence).times(*(covered * x for x in COMPILED_FRACTIONS))
        saving = EstimatedSaving() if circuits.qubits == 2 and circuits.gates < FEWEST_GATES else saving
        yield Proposal.of(patch, first, "the circuits are compiled", comment, saving, "compile time")
    if reasons := [reason for reason, gates in circuits.coverage.items() if reason and gates]:
        raise Declined(
            f"{1 - covered:.0%} of the gates would stay in TensorCircuit, since {', and '.join(reasons[:3])}"
        )


def _for_throughput(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    if "XLA" not in evidence.record.circuits.engines or not _rolled(evidence.program):
        return
    patch = Patch(evidence.program, first)
    for call in _rolled(evidence.program):
        patch.add_keyword(call, 'without="reroll"')
    comment = "# The loop's steps are written out, which compiles longer and runs faster."
    patch.insert_before(evidence.program.statement_of(first), comment)
    running = evidence.cost_behind([facts for facts in evidence.record.calls if facts.gates > facts.eager_gates])
    saving = running.times(0, THROUGHPUT_FRACTION)
    yield Proposal.of(patch, first, "the compiled steps are written out", comment, saving, "throughput")


def rewrite(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    plain = _plain(evidence.program)
    is_done = compiled_circuits(evidence.program) and not replace_circuit_class.outside_tests(evidence, plain)
    yield from (_for_throughput if is_done else _for_compile_time)(first, evidence)
    if reasons := evidence.record.circuits.handed_back:
        raise Declined(f"circuits are handed back to TensorCircuit, since {', and '.join(reasons[:3])}")


def ablations(candidate: Candidate) -> dict[str, Candidate]:
    """Return, by pass, the same script with that pass switched off."""
    found = {}
    for path, content in candidate.files.items():
        for name in re.findall(rb"(?m)^    (\w+): bool = True", content) if path.endswith("/options.py") else []:
            files = candidate.files | {path: content.replace(name + b": bool = True", name + b": bool = False")}
            found[name.decode()] = dataclasses.replace(candidate, files=files)
    return found


RULE = Rule(
    name="compiler",
    summary="Run the list of gates in a faster engine, however the script produces it.",
    tradeoff="It mostly keeps the full state, and the script needs the folder tc_runtime, which imports JAX.",
    find=find,
    rewrite=rewrite,
    variants=("compile time", "throughput"),
    followers=("no_compile",),
    needs_jax=False,
    least_advantage=LEAST_ADVANTAGE,
    ablations=ablations,
)
