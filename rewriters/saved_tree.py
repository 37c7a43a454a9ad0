"""The script's networks are contracted with trees that were searched once, and saved beside it.

The networks are captured without being contracted, and simplified: diagonal gates become hyperedges,
and gates of low rank are split. Under --max-memory the trees are sliced. The script searches nothing
when it runs, and a network that the file does not hold goes to its usual contractor. Amplitudes of
one circuit share their work, and those of a loop are computed in batches. See docs/trees.md.
"""

import ast
import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping

from ..contraction.network import Network, Tree
from ..probes.harness.networks import MOST_NETWORKS
from . import tree_files
from .drop_in import MOST_QUBITS
from .evidence import Evidence, Stake
from .patch import Declined, Patch
from .program import Program, is_call_of, walk
from .rule import Proposal, Rule

# The shares of the circuits' staging and steady time that a tree saves.
SHARES = 0.6, 0.75
# From this width on, the largest tensor outweighs the imports, and a tree saves this share of the peak memory.
HEAVY_WIDTH = 24
MEMORY_SHARE = 0.8
# Up to this width, every order of contraction is cheap.
NARROW_WIDTH = 14

_IMPORTS = ast.Import | ast.ImportFrom


def find(program: Program) -> list[ast.stmt]:
    """The import of TensorCircuit, or else the first one, which may bring a module that builds the circuits."""
    if any(name.endswith(".trees.use_saved_trees") for name in program.imports.values()):
        return []
    imports: list[ast.stmt] = [x for x in walk(program.tree, ast.stmt) if isinstance(x, _IMPORTS)]
    return sorted(imports, key=lambda statement: "tensorcircuit" not in ast.unparse(statement))[:1]


def start_of_work(place: ast.stmt, evidence: Evidence) -> ast.stmt:
    """The top statement before which a contractor is set: after the imports, and before the first gate."""
    body = evidence.program.tree.body
    if place in body and "tensorcircuit" in ast.unparse(place):
        later = [x for x in body[body.index(place) :] if not isinstance(x, _IMPORTS)]
    else:
        later = [x for x in body if not isinstance(x, ast.FunctionDef | ast.ClassDef) and evidence.calls_in(x)]
    if not later:
        raise Declined("the circuits run while a module is imported")
    return later[0]


def stake_of(evidence: Evidence) -> Stake:
    """A narrow circuit's state is the compiler's, so a tree for it is tried only where a spec asks for it."""
    record = evidence.record
    width, qubits = record.contractions.width, record.circuits.qubits
    if max(width, qubits) <= NARROW_WIDTH or (not width and qubits <= MOST_QUBITS):
        return Stake()
    stake = evidence.cost_behind(record.calls).times(*SHARES)
    return dataclasses.replace(stake, memory=MEMORY_SHARE * (width >= HEAVY_WIDTH))


def _sequence_behind(program: Program, label: ast.expr, call: ast.Call) -> tuple[ast.AST, ast.expr] | None:
    """The loop that takes a bitstring from a sequence, and that sequence."""
    for loop in program.loops_around(call):
        for head in getattr(loop, "generators", [loop] * isinstance(loop, ast.For)):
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
    """The loops over amplitudes, each with its circuit and bitstrings: plain names that the loop does not bind."""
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
    """The file holds only the trees that are known already. The judge has the others searched."""
    program, record = evidence.program, evidence.record
    if not (record.contractions.count or given) or record.circuits.backend not in ("jax", "numpy"):
        return []
    if record.contractions.distinct >= MOST_NETWORKS and not given:
        raise Declined(f"the networks keep changing, and trees are saved for fewer than {MOST_NETWORKS}")
    start, name = start_of_work(place, evidence), tree_files.name_for(program.candidate.script)
    patch, comment = Patch(program, start), "# The networks are contracted with saved trees."
    use, loops = patch.kernel("trees", "use_saved_trees"), dict(_batched(evidence, start))
    announce = patch.kernel("tree_amplitudes", "announce") if loops else ""
    patch.insert_before(start, f"{comment}\n{use}({json.dumps(name) if name.isascii() else ascii(name)})")
    for statement, operands in loops.items():
        patch.insert_before(statement, f"{announce}({operands})")
    patch.files[name] = tree_files.dumps(tree_files.beside(program.candidate.script) | dict(given or {}))
    return [Proposal.of(patch, place, "the networks are contracted with saved trees", comment, stake_of(evidence))]


def with_trees(rule: Rule, given: Mapping[Network, Tree]) -> Rule:
    """These networks are not searched."""
    return dataclasses.replace(rule, rewrite=functools.wraps(rewrite)(functools.partial(rewrite, given=given)))


RULE = Rule(
    name="saved_tree",
    summary="Search a contraction tree for each network once, and let the script load it.",
    tradeoff="A tree fits one shape of circuit; for another, the script searches as usual, with no limit on memory.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
