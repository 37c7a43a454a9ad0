"""Puts one of the runtime's circuits in the place of `tc.Circuit`."""

import ast
import re
from collections.abc import Iterator
from typing import TypeVar

from ...probes.harness.protocol import CallFacts
from ..analysis.effects import side_effect
from ..analysis.library_model import circuit_class
from ..analysis.program import Function, Program, last_name, walk
from ..declined import Declined
from ..profile_view import EstimatedSaving, Evidence
from ..source_text import Edit
from .patch import Patch

Node = TypeVar("Node", bound=ast.AST)

# The same limit as in runtime/circuit/pure_state.py, which this process must not import.
MOST_QUBITS = 26
# The fractions of the circuits' staging and steady time that compiling them saves, and of the peak memory.
COMPILED_FRACTIONS = 0.95, 0.9, 0.6

# TensorCircuit's own module has an older class of the first name, with other arguments.
_DENSITY_MATRICES = ("tensorcircuit.DMCircuit", "tensorcircuit.DMCircuit2", "tensorcircuit.DensityMatrixCircuit")
_OTHER_CLASSES = dict.fromkeys(_DENSITY_MATRICES, "CompiledDMCircuit")
_OTHER_CLASSES |= dict.fromkeys(
    ["tensorcircuit.MPSCircuit", "tensorcircuit.mpscircuit.MPSCircuit"], "CompiledMPSCircuit"
)
# TensorCircuit's functions that need a reduced density matrix, or eigenvalues without eigenvectors.
_SPECTRA = re.compile(
    r"tensorcircuit\.(quantum|quantities)\."
    r"((entanglement_)?entropy|reduced_density_matrix|mutual_information|free_energy|(entanglement|log)_negativity|trace_distance)"
)
_OPERATORS = re.compile(r"tensorcircuit\..*\.(operator|sparse)_expectation")
_FORWARD_MODE = frozenset("jvp jacfwd hessian linearize qng qng2 dynamics_matrix forward_mode".split())


def stock_circuits(program: Program) -> list[ast.Call]:
    calls = (call for call in program.own(ast.Call) if program.qualified(call.func).startswith("tensorcircuit."))
    return [call for call in calls if circuit_class(program, call) == "Circuit"]


def other_circuits(program: Program) -> list[ast.Call]:
    """Return the density matrices and the matrix product states."""
    return [call for call in program.own(ast.Call) if program.qualified(call.func) in _OTHER_CLASSES]


def _spectra(evidence: Evidence) -> list[ast.Call]:
    def is_spectrum(call: ast.Call) -> bool:
        name = evidence.program.qualified(call.func)
        if last_name(call.func) != "eigvalsh":
            return bool(_SPECTRA.fullmatch(name))
        return not name.startswith(("numpy.", "scipy.")) and len(call.args) == 1 and not call.keywords

    return list(filter(is_spectrum, evidence.program.own(ast.Call))) if evidence.on_jax else []


def compiled_circuits(program: Program) -> list[ast.Call]:
    return [call for call in program.own(ast.Call) if program.qualified(call.func).endswith(".CompiledCircuit")]


def width_of(facts: CallFacts) -> int:
    """Return the width of the circuit that a call uses, or 0 if it uses no circuit of pure states."""
    kinds = [facts.receiver, *(argument.kind for argument in facts.arguments.values())]
    found = (re.fullmatch(r"(Compiled|Cone|Carried)?Circuit (\d+)", kind.detail) for kind in kinds if kind)
    return max((int(match[2]) for match in found if match), default=0)


def circuit_calls(evidence: Evidence) -> list[CallFacts]:
    """Return the innermost calls that build or read such a circuit, so that no second is counted twice."""
    calls = [facts for facts in evidence.record.calls if facts.gates or width_of(facts)]
    outer = {site for facts in calls for site in facts.callers if site != facts.site}
    return [facts for facts in calls if facts.site not in outer]


def circuit_cost(evidence: Evidence) -> EstimatedSaving:
    return evidence.cost_behind(circuit_calls(evidence))


def can_record(evidence: Evidence) -> bool:
    return evidence.record.circuits.backend in ("jax", "numpy") and bool(
        evidence.record.circuits.gates or circuit_calls(evidence)
    )


def covered_fraction(evidence: Evidence) -> float:
    """Return the fraction of the plain circuits' gates that the runtime would not hand back to TensorCircuit."""
    gates = evidence.record.circuits.coverage
    return gates.get("", 0) / sum(gates.values()) if any(gates.values()) else 1.0


def _owners(evidence: Evidence, node: ast.AST, seen: set[ast.AST]) -> Iterator[Function]:
    """Yield the innermost functions around a circuit that return numbers, and have no other output."""
    program = evidence.program
    function = program.function_of(node)
    if isinstance(function, ast.Module) or function in seen or not evidence.calls_in(function):
        return
    seen.add(function)
    named = [call for call in program.own(ast.Call) if last_name(call.func) == getattr(function, "name", None)]
    uses = {call: facts for call in named if (facts := evidence.call(call))}
    if not all(facts.numeric_result for facts in uses.values()):
        for call in uses:
            yield from _owners(evidence, call, seen)
    elif isinstance(function, ast.Lambda) or any(x.value for x in walk(function, ast.Return)):
        dataflow = evidence.dataflow
        if not (side_effect(dataflow, [function]) or dataflow.changed_by_calling(function)):
            yield function


def _gather(patch: Patch, function: Function) -> None:
    name, source = patch.runtime("gathered"), patch.source
    if isinstance(function, ast.Lambda):
        patch.wrap(function, name)
    else:
        start = source.start(function)
        patch.edits.append(Edit(start, start, f"@{name}\n{source.indentation(function)}"))


def outside_tests(evidence: Evidence, nodes: list[Node]) -> list[Node]:
    """A circuit that a test builds itself is its reference, and stays TensorCircuit's."""
    return [x for x in nodes if evidence.program.layout.part_of(x).file not in evidence.record.test_files]


def switched(evidence: Evidence, name: str, comment: str) -> Patch:
    """Make every circuit that class of the runtime, whether it is TensorCircuit's or already compiled."""
    program = evidence.program
    stock, compiled, seen = stock_circuits(program), compiled_circuits(program), set[ast.AST]()
    mixed = other_circuits(program) if name == "CompiledCircuit" else []
    stock, compiled, mixed = (outside_tests(evidence, calls) for calls in (stock, compiled, mixed))
    if not (stock or compiled or mixed):
        raise Declined("the tests build all circuits themselves, and only the code under test may change")
    owners = [function for call in stock + mixed for function in _owners(evidence, call, seen) if evidence.on_jax]
    operators = [call for call in program.own(ast.Call) if _OPERATORS.fullmatch(program.qualified(call.func))]
    words = program.names.union(node.attr for node in walk(program.tree, ast.Attribute))
    operators, spectra = outside_tests(evidence, operators), outside_tests(evidence, _spectra(evidence))
    owners = outside_tests(evidence, owners)
    changed = [*stock, *mixed, *compiled, *owners, *operators, *spectra]
    patch = Patch(program, min(changed, key=lambda node: node.lineno))
    for call in spectra:
        patch.wrap(call.func, patch.runtime("native_spectrum"))
    for call in stock + compiled:
        patch.replace(call.func, patch.runtime(name))
    for call in mixed:
        patch.replace(call.func, patch.runtime(_OTHER_CLASSES[program.qualified(call.func)]))
    for call in stock + mixed if words & _FORWARD_MODE else []:
        patch.add_keyword(call, 'without="memory"')
    for function in owners:
        _gather(patch, function)
    for call in operators if evidence.on_jax else []:
        patch.replace(call.func, patch.runtime("adjoint_expectation"))
    for statement in walk(program.tree, ast.ImportFrom) if name != "CompiledCircuit" else []:
        uses = [x for x in walk(program.tree, ast.Name) if program.qualified(x).endswith(".CompiledCircuit")]
        if [alias.name for alias in statement.names] == ["CompiledCircuit"] and len(uses) == len(compiled):
            patch.replace_statement(statement, "")
    patch.insert_before(program.statement_of((stock or mixed or compiled)[0]), comment)
    return patch
