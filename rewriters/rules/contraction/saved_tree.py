"""The script's networks are contracted with trees that were searched once, and saved beside it.

A tree is an order in which to contract a tensor network. The rule records the script's networks, simplifies their
diagonal and low-rank gates, and searches for a cheap tree for each. With `--max-memory`, a contraction that would not
fit is split into a sum of smaller ones, called slices. A network that the file does not hold is searched when the
script runs. Amplitudes of one circuit share their work, and those of a loop are computed in batches. See
docs/trees.md.

Checked when the script runs: a tree serves only the network for which it was found, and the form of each gate is
found anew. Under --max-memory the file also holds the limit, and any other network is searched and sliced to fit.
"""

import ast
import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping

from ....contraction.network import Network, Tree
from ....probes.harness.observers.networks import MOST_NETWORKS
from ...analysis.program import Program, is_call_of, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...editing.replace_circuit_class import MOST_QUBITS
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule
from . import _tree_file

# The fractions of the circuits' staging and steady time that a tree saves.
FRACTIONS = 0.6, 0.75
# From this width on, the largest tensor outweighs the imports, and a tree saves this fraction of the peak memory.
HEAVY_WIDTH = 24
MEMORY_FRACTION = 0.8
# Up to this width, every order of contraction is cheap.
NARROW_WIDTH = 14

_IMPORTS = ast.Import | ast.ImportFrom


def find(program: Program) -> list[ast.stmt]:
    """Return the import of TensorCircuit, or else the first import, which may bring a module that builds circuits."""
    if any(name.endswith(".use_saved_trees") for name in program.imports.values()):
        return []
    imports: list[ast.stmt] = [x for x in walk(program.tree, ast.stmt) if isinstance(x, _IMPORTS)]
    return sorted(imports, key=lambda statement: "tensorcircuit" not in ast.unparse(statement))[:1]


def start_of_work(place: ast.stmt, evidence: Evidence) -> ast.stmt:
    """Return the top statement before which a contractor is set: after the imports, before the first gate."""
    body = evidence.program.tree.body
    if place in body and "tensorcircuit" in ast.unparse(place):
        later = [x for x in body[body.index(place) :] if not isinstance(x, _IMPORTS)]
    else:
        later = [x for x in body if not isinstance(x, ast.FunctionDef | ast.ClassDef) and evidence.calls_in(x)]
    if not later:
        raise Declined("the circuits run while a module is imported")
    return later[0]


def saving_of(evidence: Evidence) -> EstimatedSaving:
    """Estimate a tree's gain. It is zero for a narrow circuit's state, which the compiler serves better."""
    record = evidence.record
    width, qubits = record.contractions.width, record.circuits.qubits
    if max(width, qubits) <= NARROW_WIDTH or (not width and qubits <= MOST_QUBITS):
        return EstimatedSaving()
    saving = evidence.cost_behind(record.calls).times(*FRACTIONS)
    return dataclasses.replace(saving, memory=MEMORY_FRACTION if width >= HEAVY_WIDTH else 0.0)


def _sequence_behind(program: Program, label: ast.expr, call: ast.Call) -> tuple[ast.AST, ast.expr] | None:
    """Return the loop that takes a bitstring from a sequence, and that sequence."""
    for loop in program.loops_around(call):
        for head in getattr(loop, "generators", [loop] if isinstance(loop, ast.For) else []):
            target, source = head.target, head.iter
            if isinstance(label, ast.Subscript) and ast.unparse(label.slice) == ast.unparse(target):
                return loop, label.value
            if is_call_of(source, "enumerate") and source.args and isinstance(target, ast.Tuple):
                target, source = target.elts[-1], source.args[0]
            pairs = [(target, source)]
            if is_call_of(source, "zip") and isinstance(target, ast.Tuple):
                pairs = list(zip(target.elts, source.args, strict=False))
            for target, source in pairs:
                if ast.unparse(target) == ast.unparse(label):
                    return loop, source.args[0] if is_call_of(source, "tqdm") and source.args else source
    return None


def _batched(evidence: Evidence, start: ast.stmt) -> Iterator[tuple[ast.stmt, str]]:
    """Yield the loops over amplitudes, each with its circuit and bitstrings: names that the loop does not bind."""
    program = evidence.program
    for call in program.own(ast.Call):
        facts = evidence.call(call) if is_call_of(call, "amplitude") and len(call.args) == 1 else None
        found = facts and facts.direct_calls > 1 and _sequence_behind(program, call.args[0], call)
        if not (found and isinstance(call.func, ast.Attribute)):
            continue
        statement = program.statement_of(found[0])
        names = [operand.id for operand in (call.func.value, found[1]) if isinstance(operand, ast.Name)]
        bound = {name.id for name in walk(statement, ast.Name) if isinstance(name.ctx, ast.Store)}
        is_simple = isinstance(statement, ast.For | ast.Assign | ast.Return | ast.Expr)
        is_placed = is_simple and program.source.stands_alone(statement) and statement.lineno >= start.lineno
        in_scope = program.function_of(statement) is program.function_of(call)
        if len(names) == 2 and bound.isdisjoint(names) and is_placed and in_scope:
            yield statement, ", ".join(names)


def rewrite(place: ast.stmt, evidence: Evidence, given: Mapping[Network, Tree] | None = None) -> list[Proposal]:
    """Propose the rule with the trees that are known already; the judge has the others searched."""
    program, record = evidence.program, evidence.record
    if not (record.contractions.count or given) or record.circuits.backend not in ("jax", "numpy"):
        return []
    if record.contractions.distinct >= MOST_NETWORKS and not given:
        raise Declined(f"the networks keep changing, and trees are saved for fewer than {MOST_NETWORKS}")
    start, name = start_of_work(place, evidence), _tree_file.name_for(program.candidate.script)
    patch, comment = Patch(program, start), "# The networks are contracted with saved trees."
    use, loops = patch.runtime("use_saved_trees"), dict(_batched(evidence, start))
    announce = patch.runtime("announce") if loops else ""
    patch.insert_before(start, f"{comment}\n{use}({json.dumps(name) if name.isascii() else ascii(name)})")
    for statement, operands in loops.items():
        patch.insert_before(statement, f"{announce}({operands})")
    patch.files[name] = _tree_file.dumps(_tree_file.beside(program.candidate.script) | dict(given or {}))
    return [Proposal.of(patch, place, "the networks are contracted with saved trees", comment, saving_of(evidence))]


def with_trees(rule: Rule, given: Mapping[Network, Tree]) -> Rule:
    """Return the rule with given trees, whose networks then need no search."""
    return dataclasses.replace(rule, rewrite=functools.wraps(rewrite)(functools.partial(rewrite, given=given)))


RULE = Rule(
    name="saved_tree",
    summary="Search a contraction tree for each network once, and let the script load it.",
    tradeoff="A tree fits one shape of circuit; for another, the script searches when it runs, which takes longer.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
