"""Checks for dense Hamiltonians that are mostly zeros."""

import ast
from collections.abc import Iterator

from ..analysis.origins import closure
from ..analysis.program import COMPREHENSIONS, is_call_of, last_name
from ..rules.simulation import expm_once, matrix_free
from .check import Check, Hint
from .static_profile import FEWEST_RUNS, StaticProfile, receiver

# Above the rules' own limits, since no profile confirms that the matrix costs anything.
FEWEST_QUBITS = 8

_CONVERSIONS = "array asarray array_to_tensor convert_to_tensor cast sum".split()
_DENSIFIERS = ("to_dense", "todense", "toarray")
_SPARSE = ("PauliStringSum2COO", "heisenberg_hamiltonian", "rydberg_hamiltonian")


def embeds(profile: StaticProfile, call: ast.Call) -> bool:
    """Return whether a call is a chain of dense Kronecker products with identities."""
    program = profile.program
    is_chain = is_call_of(call, "reduce") and "kron" in map(last_name, call.args[:1])
    is_chain |= is_call_of(call, "kron") and any(not isinstance(x, COMPREHENSIONS) for x in program.loops_around(call))
    is_padded = is_chain and any(is_call_of(x, "eye", "identity") for x in profile.dataflow.ingredients(call))
    return is_padded and "sparse" not in ast.unparse(call) + program.qualified(call.func)


def _is_mostly_zeros(profile: StaticProfile, matrix: ast.AST) -> bool:
    """Return whether a matrix is a dense sum of operators that each act on few qubits."""
    program, dataflow = profile.program, profile.dataflow

    def parts(node: ast.AST) -> list[ast.AST]:
        update = program.parents[node]
        match node:
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div(), right):
                return [left, right]
            case ast.UnaryOp(_, inner) | ast.GeneratorExp(inner) | ast.ListComp(inner):
                return [inner]
            case ast.Call(function, [inner, *_]) if last_name(function) in _CONVERSIONS:
                return [inner]
            case ast.Name(_, ast.Store()) if isinstance(update, ast.AugAssign):
                return [update.value]
        return dataflow.origins(node)

    def is_dense(call: ast.Call) -> bool:
        if is_call_of(call, *_DENSIFIERS):
            return any(is_call_of(x, *_SPARSE) for x in dataflow.origins(call.args[0] if call.args else receiver(call)))
        is_asked = is_call_of(call, *_SPARSE) and "sparse=False" in map(ast.unparse, call.keywords)
        return is_asked or is_call_of(call, "PauliStringSum2Dense") or embeds(profile, call)

    return any(is_dense(x) for x in closure([matrix], parts) if isinstance(x, ast.Call))


def has_large_matrices(profile: StaticProfile) -> bool:
    """Return whether matrices are large, judging by the circuits' qubits, a chain's, or a size `2**n`."""
    program = profile.program
    if program.words.isdisjoint(["kron", "PauliStringSum2Dense", *_SPARSE]):
        return False
    sizes = [x.right for x in program.own(ast.BinOp) if isinstance(x.op, ast.Pow) and ast.unparse(x.left) == "2"]
    named = [profile.sizes.number(x) or 0 for x in sizes if not isinstance(x, ast.Constant)]
    return (profile.width(profile.circuits or profile.calls("Line1D")) or max(named, default=0)) >= FEWEST_QUBITS


def _dense_products(profile: StaticProfile) -> Iterator[Hint]:
    if not has_large_matrices(profile):
        return
    program, dataflow = profile.program, profile.dataflow
    for call in matrix_free.solvers_in(program):
        fields = [x.function for value in call.args[:1] for x in dataflow.targets(value)]
        is_hamiltonian = last_name(call.func).endswith("evol_global")
        if is_hamiltonian and any(
            _is_mostly_zeros(profile, x) for field in fields for x in dataflow.returned_by(field)
        ):
            yield (
                call,
                "At every step of the solver, the Hamiltonian is summed and applied as a dense matrix of mostly zeros.",
            )
    products = [
        x
        for x in program.own(ast.expr)
        if any(_is_mostly_zeros(profile, y) for y in matrix_free.factors_of(program, x))
    ]
    products += [
        x for x in profile.calls("operator_expectation") if any(_is_mostly_zeros(profile, y) for y in x.args[1:])
    ]
    for product in products:
        routes = [x for x in profile.routes.to(product) if not x.nodes("unknown")]
        with_matrix = isinstance(product, ast.BinOp) and all(
            _is_mostly_zeros(profile, x) for x in (product.left, product.right)
        )
        if not with_matrix and any(x.runs >= FEWEST_RUNS or x.nodes("scan") for x in routes):
            yield product, "This product goes through every entry of a dense matrix that is mostly zeros."


def _repeated_exponentials(profile: StaticProfile) -> Iterator[Hint]:
    is_large = profile.calls("expm") and has_large_matrices(profile)
    for call in expm_once.exponentials(profile.dataflow) if is_large else []:
        if profile.eager(call, FEWEST_RUNS) and _is_mostly_zeros(profile, call.args[0]):
            yield call, "Each call exponentiates another multiple of the same large matrix from scratch."


CHECKS = (
    Check(
        "matrix_free",
        "A dense Hamiltonian that is mostly zeros is applied many times.",
        "Apply it without its zeros: as a sparse matrix from `PauliStringSum2COO`, or with `PauliStringSum2MVP`.",
        _dense_products,
    ),
    Check(
        "expm_once",
        "Many multiples of one Hamiltonian are exponentiated.",
        "Diagonalize it once with `eigh`, and exponentiate its eigenvalues.",
        _repeated_exponentials,
    ),
)
