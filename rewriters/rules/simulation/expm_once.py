"""Many `expm` of multiples of one matrix share one eigendecomposition.

`expm(-1j * t * H)` then costs one matrix product for each t, and `expm(...) @ psi` two products with a vector. It
works for SciPy's, JAX's and the back end's `expm`, and t may be traced. A matrix that is not a multiple of a
Hermitian one, or that is itself traced, is left to `expm` at run time.

Checked when the script runs: the factors are numbers and one constant matrix, which is compared with the one that
was diagonalized. Otherwise the script's own `expm` runs.
"""

import ast

from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.program import Program, is_call_of, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule
from ._dense_matrices import cost_of_callers, derives_from_matrices, matrix_sizes

# For a smaller matrix, SciPy's expm is as fast as recognizing the matrix.
FEWEST_ROWS = 16


def _factors(node: ast.expr) -> list[tuple[ast.expr, bool]]:
    """Return the factors of a product, each with whether it divides."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return _factors(node.left) + _factors(node.right)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return [*_factors(node.left), (node.right, True)]
    return [(node, False)]


def _varies(dataflow: Dataflow, node: ast.AST, seen: frozenset[ast.AST] = frozenset()) -> bool:
    """Return whether a value changes between iterations of the innermost loop, or else between calls."""
    program = dataflow.program
    read = dataflow.captured_by([node])
    if loops := program.loops_around(node):
        return bool(read & dataflow.changed_by(loops[:1])) or any(x.scope is loops[0] for x in read)
    function = program.function_of(node)
    sources = [dataflow.givers(x) for x in read if x.scope is function and function is not program.tree]
    return any(
        not found or any(_varies(dataflow, x, seen | {node}) for x in found if x not in seen) for found in sources
    )


def parts_of(dataflow: Dataflow, call: ast.Call) -> list[ast.expr]:
    """Return the factors of the exponent, also where it has been given a name."""
    (exponent,) = call.args
    named = dataflow.givers(dataflow.resolve(exponent.id, exponent)) if isinstance(exponent, ast.Name) else []
    product = named[0] if len(named) == 1 and isinstance(named[0], ast.BinOp) else exponent
    return [factor for factor, _ in _factors(product) if walk(factor, ast.Name)]


def _is_repeated(dataflow: Dataflow, call: ast.Call) -> bool:
    """Return whether a number changes between the calls while the matrix does not."""
    parts = parts_of(dataflow, call)
    varying = [part for part in parts if _varies(dataflow, part)]
    return 0 < len(varying) < len(parts) and not any(derives_from_matrices(dataflow, part) for part in varying)


def exponentials(dataflow: Dataflow) -> list[ast.Call]:
    program = dataflow.program
    calls = [x for x in program.own(ast.Call) if is_call_of(x, "expm") and len(x.args) == 1 and not x.keywords]
    plain = [x for x in calls if not isinstance(x.args[0], ast.Starred) and "sparse" not in program.qualified(x.func)]
    return [x for x in plain if "expm" not in program.functions and _is_repeated(dataflow, x)]


def find(program: Program) -> list[ast.Call]:
    """Return the first repeated exponential; the others change with it."""
    return exponentials(dataflow_of(program))[:1]


def _application(program: Program, call: ast.Call) -> ast.BinOp | None:
    """Return `call @ state`, unless the state holds an exponential, which gets an edit of its own."""
    whole = program.parents[call]
    if isinstance(whole, ast.BinOp) and isinstance(whole.op, ast.MatMult) and whole.left is call:
        return None if any(is_call_of(x, "expm") for x in ast.walk(whole.right)) else whole
    return None


def _saving(evidence: Evidence, call: ast.Call) -> EstimatedSaving:
    own = evidence.cost_of_lines([evidence.program.statement_of(call)])
    # Under jit it has only been traced here; the fraction of the rest is a guess.
    return own.times(0.9, 0.8) + cost_of_callers(evidence, call).times(0.4, 0.5)


def rewrite(first: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, dataflow, sizes = evidence.program, evidence.dataflow, matrix_sizes(evidence)
    if evidence.record.circuits.backend not in ("jax", "numpy", ""):
        raise Declined("the eigendecomposition is NumPy's, and serves only the NumPy and JAX back ends")
    patch, saving, code = Patch(program, first), EstimatedSaving(), program.source.code
    for call in exponentials(dataflow):
        rows = {x: sizes.get(x.id, 0) for x in walk(parts_of(dataflow, call), ast.Name)}
        is_small = 0 < max(rows.values()) < FEWEST_ROWS and not evidence.on_jax
        if is_small or any(size and _varies(dataflow, name) for name, size in rows.items()):
            continue
        arguments = [
            code(call.func),
            *(f"1 / ({code(x)})" if divides else code(x) for x, divides in _factors(call.args[0])),
        ]
        applied = _application(program, call)
        arguments += [f"on={code(applied.right)}"] if applied else []
        patch.replace(applied or call, f"{patch.runtime('exponential')}({', '.join(arguments)})")
        saving += _saving(evidence, call)
    if not patch.edits:
        return []
    comment = "# The matrix is diagonalized once, for all its exponentials."
    patch.insert_before(program.statement_of(first), comment)
    return [Proposal.of(patch, first, "the exponentials share one eigendecomposition", comment, saving)]


RULE = Rule(
    name="expm_once",
    summary="Diagonalize once a matrix whose multiples are exponentiated many times.",
    tradeoff="The matrix and its eigenvectors stay in memory, and entries that were exactly zero get rounding errors.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
