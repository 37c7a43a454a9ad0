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
from .effects import side_effect
from .evidence import Evidence
from .patch import Declined, Patch
from .program import Function, Program, last_name, walk
from .rule import Proposal, Rule
from .source import Edit

# The same limit as in kernels/circuit.py, which this process must not import.
MOST_QUBITS = 26
# Users would rather keep plain TensorCircuit than carry kernels for less.
LEAST_ADVANTAGE = 1.3
# The share of the steady state that writing out the steps can save.
THROUGHPUT_SHARE = 0.3

_CIRCUITS = ("tensorcircuit.Circuit", "tensorcircuit.circuit.Circuit")
_OPERATORS = re.compile(r"tensorcircuit\..*\.(operator|sparse)_expectation")
_FORWARD_MODE = frozenset("jvp jacfwd hessian linearize qng qng2 dynamics_matrix forward_mode".split())


def _constructors(program: Program) -> list[ast.Call]:
    return [call for call in program.own(ast.Call) if program.qualified(call.func) in _CIRCUITS]


def _rolled(program: Program) -> list[ast.Call]:
    compiled = [call for call in program.own(ast.Call) if program.qualified(call.func).endswith(".CompiledCircuit")]
    return [call for call in compiled if all(keyword.arg != "without" for keyword in call.keywords)]


def find(program: Program) -> list[ast.Call]:
    """The first circuit, since the others change with it."""
    return _constructors(program)[:1] or _rolled(program)[:1]


def _owners(evidence: Evidence, node: ast.AST, seen: set[ast.AST]) -> Iterator[Function]:
    """The innermost functions around a circuit that return numbers, and let nothing else out."""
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
        variables = evidence.variables
        if not (side_effect(variables, [function]) or variables.changed_by_calling(function)):
            yield function


def _gather(patch: Patch, function: Function) -> None:
    name, source = patch.kernel("gather", "gathered"), patch.source
    start, stop = source.start(function), source.stop(function)
    if isinstance(function, ast.Lambda):
        patch.edits += [Edit(start, start, f"{name}("), Edit(stop, stop, ")")]
    else:
        patch.edits.append(Edit(start, start, f"@{name}\n{source.indentation(function)}"))


def _switch(patch: Patch, call: ast.Call, without: str) -> None:
    patch.replace(call.func, patch.kernel("circuit", "CompiledCircuit"))
    if without:
        stop = max([*map(patch.source.stop, call.args), *map(patch.source.stop, call.keywords)])
        # Not after the last argument itself, which may stand in brackets of its own.
        closing = patch.source.stop(call) - 1
        has_comma = "," in re.sub(r"#.*", "", patch.source.text[stop:closing])
        patch.edits.append(Edit(closing, closing, f'{"" if has_comma else ", "}without="{without}"'))


def _for_compile_time(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    program, circuits = evidence.program, evidence.record.circuits
    calls = [
        facts for facts in evidence.record.calls if facts.receiver and facts.receiver.detail.startswith("Circuit ")
    ]
    widths = [int(facts.receiver.detail.split()[1]) for facts in calls if facts.receiver]
    if circuits.backend not in ("jax", "numpy") or not circuits.gates:
        return
    if min(widths, default=circuits.qubits) > MOST_QUBITS:
        raise Declined(f"the compiler keeps the full state, and so takes at most {MOST_QUBITS} qubits")
    constructors, seen = _constructors(program), set[ast.AST]()
    owners = [function for call in constructors for function in _owners(evidence, call, seen) if evidence.on_jax]
    operators = [call for call in program.own(ast.Call) if _OPERATORS.fullmatch(program.qualified(call.func))]
    words = program.names.union(node.attr for node in walk(program.tree, ast.Attribute))
    patch = Patch(program, min([first, *owners, *operators], key=lambda node: node.lineno))
    for call in constructors:
        _switch(patch, call, "memory" if words & _FORWARD_MODE else "")
    for function in owners:
        _gather(patch, function)
    for call in operators if evidence.on_jax else []:
        patch.replace(call.func, patch.kernel("operators", "adjoint_expectation"))
    comment = "# The gates are recorded, and compiled into one short loop."
    patch.insert_before(program.statement_of(first), comment)
    stake = evidence.cost_behind([facts for facts in evidence.record.calls if facts.gates]).times(0.95, 0.8, 0.6)
    yield Proposal.of(patch, first, "the circuits are compiled", comment, stake, "compile time")


def _for_throughput(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    patch = Patch(evidence.program, first)
    for call in _rolled(evidence.program):
        _switch(patch, call, "reroll")
    comment = "# The loop's steps are written out, which compiles longer and runs faster."
    patch.insert_before(evidence.program.statement_of(first), comment)
    running = evidence.cost_behind([facts for facts in evidence.record.calls if facts.gates > facts.eager_gates])
    stake = running.times(0, THROUGHPUT_SHARE)
    yield Proposal.of(patch, first, "the compiled steps are written out", comment, stake, "throughput")


def rewrite(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    return (_for_compile_time if _constructors(evidence.program) else _for_throughput)(first, evidence)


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
    needs_jax=False,
    least_advantage=LEAST_ADVANTAGE,
    ablations=ablations,
)
