"""`tc.Circuit` becomes a circuit that records its gates, and compiles them into one short loop.

TensorCircuit hands XLA a few operations for every gate, so compiling takes longer with each layer.
The compiled circuit hands it one step and tables, whatever code produced the gates. The `compile
time` variant loops over the steps; `throughput` writes them out and keeps their states for the
gradient. Where the script uses forward mode, the gradient is left to JAX. See docs/compiler.md.
"""

import ast
import dataclasses
import re
from collections.abc import Iterator

from ..probes.candidate import Candidate
from . import drop_in
from .drop_in import COMPILED_SHARES, MOST_QUBITS, compiled_circuits, stock_circuits
from .evidence import Evidence, Stake
from .patch import Declined, Patch
from .program import Program, is_call_of
from .rule import Proposal, Rule

# Users would rather keep plain TensorCircuit than carry kernels for less.
LEAST_ADVANTAGE = 1.3
# The share of the steady state that writing out the steps can save.
THROUGHPUT_SHARE = 0.3
# On two qubits, a shorter circuit is not what takes long to compile; something beside it is, such as an ODE.
FEWEST_GATES = 8
# Of the usual saving, where parts of the circuits go back to TensorCircuit.
HANDED_OVER_SHARE = 0.5


def _rolled(program: Program) -> list[ast.Call]:
    return [call for call in compiled_circuits(program) if all(keyword.arg != "without" for keyword in call.keywords)]


def find(program: Program) -> list[ast.Call]:
    """The first circuit, since the others change with it."""
    return stock_circuits(program)[:1] or _rolled(program)[:1]


def _measures_midway(program: Program) -> bool:
    calls = program.own(ast.Call)
    reads_picks = any(is_call_of(x, "general_kraus") and not isinstance(program.parents[x], ast.Expr) for x in calls)
    return reads_picks or any(is_call_of(x, "cond_measure", "cond_measurement", "post_select") for x in calls)


def _for_compile_time(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    circuits = evidence.record.circuits
    # The compiled circuit hands a single qubit over.
    if not drop_in.can_record(evidence) or circuits.qubits == 1:
        return
    widths = filter(None, map(drop_in.width_of, evidence.record.calls))
    if min(widths, default=circuits.qubits) > MOST_QUBITS:
        raise Declined(f"the compiler keeps the full state, and so takes at most {MOST_QUBITS} qubits")
    comment = "# The gates are recorded, and compiled into one short loop."
    patch = drop_in.switched(evidence, "circuit", "CompiledCircuit", comment)
    stake = drop_in.circuit_cost(evidence).times(*COMPILED_SHARES)
    stake = stake.times(HANDED_OVER_SHARE, HANDED_OVER_SHARE) if _measures_midway(evidence.program) else stake
    stake = Stake() if circuits.qubits == 2 and circuits.gates < FEWEST_GATES else stake
    yield Proposal.of(patch, first, "the circuits are compiled", comment, stake, "compile time")


def _for_throughput(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    patch = Patch(evidence.program, first)
    for call in _rolled(evidence.program):
        patch.add_keyword(call, 'without="reroll"')
    comment = "# The loop's steps are written out, which compiles longer and runs faster."
    patch.insert_before(evidence.program.statement_of(first), comment)
    running = evidence.cost_behind([facts for facts in evidence.record.calls if facts.gates > facts.eager_gates])
    stake = running.times(0, THROUGHPUT_SHARE)
    yield Proposal.of(patch, first, "the compiled steps are written out", comment, stake, "throughput")


def rewrite(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    return (_for_compile_time if stock_circuits(evidence.program) else _for_throughput)(first, evidence)


def ablations(candidate: Candidate) -> dict[str, Candidate]:
    """By pass, the same script with that pass switched off."""
    found = {}
    for path, content in candidate.files.items():
        for name in re.findall(rb"(?m)^    (\w+): bool = True", content) if path.endswith("/passes.py") else []:
            files = candidate.files | {path: content.replace(name + b": bool = True", name + b": bool = False")}
            found[name.decode()] = dataclasses.replace(candidate, files=files)
    return found


RULE = Rule(
    name="compiler",
    summary="Compile the list of gates, however the script produces it.",
    tradeoff="It keeps the full state, and the script carries a folder of kernels, which import JAX.",
    find=find,
    rewrite=rewrite,
    variants=("compile time", "throughput"),
    followers=("no_compile",),
    needs_jax=False,
    least_advantage=LEAST_ADVANTAGE,
    ablations=ablations,
)
