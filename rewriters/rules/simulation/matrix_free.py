"""A dense Hamiltonian that is mostly zeros is applied without them.

The script builds its matrices as before, by `kron` or otherwise. Each is taken apart once, into its diagonal and
short rows, and multiples and sums such as `a(t) * H1 + H2` are applied term by term. A matrix that is small, not
sparse, or computed under `jit` stays dense.

`solver`: the field of `ode_evol_global`, `evol_global`, JAX's `odeint` or diffrax is traced, whatever code it runs.
The solver takes the same steps, and except for diffrax it is compiled once for all fields that differ only in their
numbers. `products`: the matrices of `H @ psi`, `dot`, `matmul` and `operator_expectation` are marked in the source,
as in a field for SciPy or in an energy.

Proved from the source: for `products`, nothing changes a matrix in place once it is built, under any name, and no
unknown code is given it.

Checked when the script runs: each matrix is constant, large and sparse; any other is used as it is. A solver's
field is traced anew for each call, so it sees the current values.
"""

import ast
import re

from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.program import LOOPS, Program, is_call_of, last_name, position
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule
from ...source_text import Edit
from ._dense_matrices import check_unchanged, cost_of_callers, derives_from_matrices, matrix_sizes
from ._matrix_operands import MatrixFlow

# The same limit as in runtime/sparse_matrices/ell_matrix.py, which this process must not import.
FEWEST_ROWS = 64
# A gate takes about as long as this many rows of a dense product.
ROWS_PER_GATE = 10
# A product that costs less than this fraction of the most expensive one is left as it is.
NEGLIGIBLE = 0.05

_SOLVERS = re.compile(r"tensorcircuit\.\w+\.(ode_)?evol_global|jax\.experimental\.ode\.odeint|diffrax\.ODETerm")
_SPARSE_SOLVERS = ("tc_runtime.odeint", "tc_runtime.ode_evol_global", "tc_runtime.evol_global")


def solvers_in(program: Program) -> list[ast.Call]:
    calls = [call for call in program.own(ast.Call) if _SOLVERS.fullmatch(program.qualified(call.func))]
    fewest = {"evol_global": 3, "ODETerm": 1}  # positional arguments, where the drop-in has other keywords
    plain = [x for x in calls if len(x.args) >= fewest.get(program.qualified(x.func).rpartition(".")[2], 0)]
    return [call for call in plain if not any(is_call_of(x, "matrix_free") for x in call.args)]


def factors_of(program: Program, node: ast.AST) -> list[ast.expr]:
    """Return the factors of a product that may be its matrix, the likelier first."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
        return [node.left, node.right]
    if not isinstance(node, ast.Call) or node.keywords or last_name(node.func) in program.functions:
        return []
    if is_call_of(node, "operator_expectation", "adjoint_expectation"):
        return node.args[1:2]
    if is_call_of(node, "dot") and len(node.args) == 1 and isinstance(node.func, ast.Attribute):
        return [node.func.value]
    return node.args[:1] if is_call_of(node, "dot", "matmul") and len(node.args) == 2 else []


def _products(dataflow: Dataflow, sizes: dict[str, int]) -> dict[ast.expr, ast.expr]:
    """Return each product outside the traced fields, with the factor that holds a matrix."""
    program, found = dataflow.program, {}
    names: dict[ast.AST, str] = {call: program.qualified(call.func) for call in program.own(ast.Call)}
    fields = dataflow.reach(call for call, name in names.items() if _SOLVERS.fullmatch(name) or name in _SPARSE_SOLVERS)
    for node in program.own(ast.expr):
        if (factors := factors_of(program, node)) and not any(program.contains(field, node) for field in fields):
            flows = [MatrixFlow(dataflow, [factor], sizes) for factor in factors]
            is_done = any(names.get(x) == "tc_runtime.sparse" for flow in flows for x in flow.inside)
            if not is_done and (holding := [flow.factors[0] for flow in flows if flow.leaves]):
                found[node] = holding[0]
    return found


def find(program: Program) -> list[ast.expr]:
    """Return the first solver and the first product; the others change with them."""
    dataflow = dataflow_of(program)
    solvers = [
        call
        for call in solvers_in(program)
        if derives_from_matrices(dataflow, call)
        or program.function_of(call) is not program.tree
        or program.loops_around(call)
    ]
    return sorted([*solvers[:1], *list(_products(dataflow, {}))[:1]], key=position)


def _for_solvers(first: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, solvers = evidence.program, solvers_in(evidence.program)
    largest = max(matrix_sizes(evidence).values(), default=0)
    is_dense = largest >= FEWEST_ROWS or (
        largest <= 2 and any(derives_from_matrices(evidence.dataflow, x) for x in solvers)
    )
    own = evidence.cost_of_lines([program.statement_of(call) for call in solvers])
    solves = sum(facts.direct_calls if (facts := evidence.call(x)) else 1 + _is_in_loop(evidence, x) for x in solvers)
    running = own.steady + max(cost_of_callers(evidence, call).steady for call in solvers)
    saving = EstimatedSaving(own.staging * (1 - 1 / max(1, solves)), 0.95 * running if is_dense else 0.0)
    if not (is_dense or saving.staging):
        return []
    patch = Patch(program, solvers[0])
    for call in solvers:
        if (name := program.qualified(call.func).rpartition(".")[2]) == "ODETerm":
            patch.wrap(call.args[0], patch.runtime("matrix_free"))
        else:
            patch.replace(call.func, patch.runtime(name, f"sparse_{name}"))
    comment = "# The field skips the zeros of its matrices, and fields of the same form share one compiled solver."
    patch.insert_before(program.statement_of(first), comment)
    return [Proposal.of(patch, first, "the ODE's field is matrix-free, and compiled once", comment, saving, "solver")]


def _is_in_loop(evidence: Evidence, call: ast.Call) -> bool:
    loops = [node for node in evidence.program.own(ast.AST) if isinstance(node, LOOPS)]
    return any(evidence.program.contains(code, call) for code in evidence.dataflow.reach(loops))


def _saving(evidence: Evidence, factor: ast.expr, sizes: dict[str, int]) -> float:
    program, circuits = evidence.program, evidence.record.circuits
    flow = MatrixFlow(evidence.dataflow, [factor], sizes)
    held = [evidence.dataflow.variable_of(leaf) for leaf in flow.leaves]
    rows = max(sizes.get(x.name, 2**circuits.qubits if circuits.qubits else FEWEST_ROWS) for x in held if x)
    own = evidence.cost_of_lines([program.statement_of(node) for node in flow.inside]).steady
    beside = ROWS_PER_GATE * circuits.depth * circuits.qubits
    return (
        0.9 * (own + cost_of_callers(evidence, factor).steady * rows / (rows + beside)) if rows >= FEWEST_ROWS else 0.0
    )


def _for_products(evidence: Evidence) -> list[Proposal]:
    program, dataflow, sizes = evidence.program, evidence.dataflow, matrix_sizes(evidence)
    products = _products(dataflow, sizes)
    savings = {node: _saving(evidence, factor, sizes) for node, factor in products.items()}
    hot = [node for node, seconds in savings.items() if seconds > NEGLIGIBLE * max(savings.values())]
    if not hot:
        return []
    flow = MatrixFlow(dataflow, [products[node] for node in hot], sizes)
    check_unchanged(dataflow, flow.leaves)
    patch, source = Patch(program, min([*hot, *flow.leaves, *flow.spills], key=position)), program.source
    for call in (x for x in hot if isinstance(x, ast.Call) and is_call_of(x, "dot", "matmul") and len(x.args) == 2):
        opening = f"{patch.runtime('product')}({source.code(call.func)}, "
        patch.edits.append(Edit(source.start(call), source.text.index("(", source.stop(call.func)) + 1, opening))
    for name, nodes in (("dense", flow.spills), ("sparse", flow.leaves)):
        for node in nodes:
            patch.wrap(node, patch.runtime(name))
    for update in flow.updates:  # NumPy cannot update an array in place with anything but an array
        name, sign = source.code(update.target), source.text.index("=", source.stop(update.target))
        patch.edits.append(
            Edit(
                source.stop(update.target),
                sign + 2 - (source.text[sign + 1] != " "),
                f" = {name} {source.text[sign - 1]} (",
            )
        )
        patch.edits.append(Edit(source.stop(update), source.stop(update), ")"))
    comment = "# Each matrix is taken apart once, and is applied without its zeros."
    patch.insert_before(program.statement_of(hot[0]), comment)
    # Products that share their lines or their callers have been charged the same seconds.
    saving = EstimatedSaving(0.0, sum({savings[node] for node in hot}))
    return [
        Proposal.of(patch, hot[0], "the dense matrices are applied without their zeros", comment, saving, "products")
    ]


def rewrite(place: ast.expr, evidence: Evidence) -> list[Proposal]:
    if evidence.record.circuits.backend not in ("jax", "numpy", ""):
        return []
    is_solver = isinstance(place, ast.Call) and place in solvers_in(evidence.program)
    return _for_solvers(place, evidence) if isinstance(place, ast.Call) and is_solver else _for_products(evidence)


RULE = Rule(
    name="matrix_free",
    summary="Apply a dense Hamiltonian without its zeros, and compile an ODE solver once.",
    tradeoff="The dense matrices are still built, and the script needs `tc_runtime/`, which imports JAX.",
    find=find,
    rewrite=rewrite,
    variants=("solver", "products"),
    needs_jax=False,
)
