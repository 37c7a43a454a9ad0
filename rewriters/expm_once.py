"""Many `expm` of multiples of one matrix share one eigendecomposition.

`expm(-1j * t * H)` then costs one matrix product for each t, and `expm(...) @ psi` two products with a
vector. It works for SciPy's, JAX's and the back end's `expm`, and t may be traced. A matrix that is
not a multiple of a Hermitian one, or that is itself traced, is left to `expm` at run time.
"""

import ast

from .evidence import Evidence, Stake
from .matrix_origins import cost_of_callers, derives_from_matrices, givers, matrix_sizes
from .patch import Declined, Patch
from .program import Program, is_call_of, walk
from .rule import Proposal, Rule
from .variables import Variables, variables_in

# For a smaller matrix, SciPy's expm is as fast as recognizing the matrix.
FEWEST_ROWS = 16


def _factors(node: ast.expr) -> list[tuple[ast.expr, bool]]:
    """Each with whether it divides."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return _factors(node.left) + _factors(node.right)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return [*_factors(node.left), (node.right, True)]
    return [(node, False)]


def _varies(variables: Variables, node: ast.AST, seen: frozenset[ast.AST] = frozenset()) -> bool:
    """From one trip of the innermost loop to the next, or else from one call to the next."""
    program = variables.program
    read = variables.captured_by([node])
    if loops := program.loops_around(node):
        return bool(read & variables.changed_by(loops[:1])) or any(x.scope is loops[0] for x in read)
    function = program.function_of(node)
    sources = [givers(variables, x) for x in read if x.scope is function and function is not program.tree]
    return any(
        not found or any(_varies(variables, x, seen | {node}) for x in found if x not in seen) for found in sources
    )


def parts_of(variables: Variables, call: ast.Call) -> list[ast.expr]:
    """The factors of the exponent, also where it has been given a name."""
    (exponent,) = call.args
    named = givers(variables, variables.resolve(exponent.id, exponent)) if isinstance(exponent, ast.Name) else []
    product = named[0] if len(named) == 1 and isinstance(named[0], ast.BinOp) else exponent
    return [factor for factor, _ in _factors(product) if walk(factor, ast.Name)]


def _is_repeated(variables: Variables, call: ast.Call) -> bool:
    """Whether a number changes between the calls, and the matrix does not."""
    parts = parts_of(variables, call)
    varying = [part for part in parts if _varies(variables, part)]
    return 0 < len(varying) < len(parts) and not any(derives_from_matrices(variables, part) for part in varying)


def exponentials(variables: Variables) -> list[ast.Call]:
    program = variables.program
    calls = [x for x in program.own(ast.Call) if is_call_of(x, "expm") and len(x.args) == 1 and not x.keywords]
    plain = [x for x in calls if not isinstance(x.args[0], ast.Starred) and "sparse" not in program.qualified(x.func)]
    return [x for x in plain if "expm" not in program.functions and _is_repeated(variables, x)]


def find(program: Program) -> list[ast.Call]:
    """The first, since the others change with it."""
    return exponentials(variables_in(program))[:1]


def _application(program: Program, call: ast.Call) -> ast.BinOp | None:
    """`call @ state`, unless the state holds an exponential, which has an edit of its own."""
    whole = program.parents[call]
    if isinstance(whole, ast.BinOp) and isinstance(whole.op, ast.MatMult) and whole.left is call:
        return None if any(is_call_of(x, "expm") for x in ast.walk(whole.right)) else whole
    return None


def _saving(evidence: Evidence, call: ast.Call) -> Stake:
    own = evidence.cost_of_lines([evidence.program.statement_of(call)])
    # Under jit it has only been traced here; the share of the rest is a guess.
    return own.times(0.9, 0.8) + cost_of_callers(evidence, call).times(0.4, 0.5)


def rewrite(first: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, variables, sizes = evidence.program, evidence.variables, matrix_sizes(evidence)
    if evidence.record.circuits.backend not in ("jax", "numpy", ""):
        raise Declined("the eigendecomposition is NumPy's, and serves only the NumPy and JAX back ends")
    patch, stake, code = Patch(program, first), Stake(), program.source.code
    for call in exponentials(variables):
        rows = {x: sizes.get(x.id, 0) for x in walk(parts_of(variables, call), ast.Name)}
        is_small = 0 < max(rows.values()) < FEWEST_ROWS and not evidence.on_jax
        if is_small or any(size and _varies(variables, name) for name, size in rows.items()):
            continue
        arguments = [
            code(call.func),
            *(f"1 / ({code(x)})" if divides else code(x) for x, divides in _factors(call.args[0])),
        ]
        applied = _application(program, call)
        arguments += [f"on={code(applied.right)}"] if applied else []
        patch.replace(applied or call, f"{patch.kernel('exponentials', 'exponential')}({', '.join(arguments)})")
        stake += _saving(evidence, call)
    if not patch.edits:
        return []
    comment = "# The matrix is diagonalized once, for all its exponentials."
    patch.insert_before(program.statement_of(first), comment)
    return [Proposal.of(patch, first, "the exponentials share one eigendecomposition", comment, stake)]


RULE = Rule(
    name="expm_once",
    summary="Diagonalize once a matrix whose multiples are exponentiated many times.",
    tradeoff="The matrix and its eigenvectors stay in memory, and entries that were exactly zero get rounding errors.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
