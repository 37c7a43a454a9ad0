"""Checks for dense states, dense matrices and contractions that are larger than the result needs."""

import ast
from collections.abc import Iterator

from .. import amplitude, expm_once, light_cone, matrix_free
from ..gate_calls import gate_of
from ..program import COMPREHENSIONS, arguments_of, is_call_of, last_name, walk
from .check import Check, Hint
from .forecast import Forecast, receiver
from .origins import closure
from .repeats import FEWEST_RUNS
from .routes import Route

# Above the rules' own limits, since no profile confirms that the state or the matrix costs anything.
FEWEST_STATE_QUBITS = 18
FEWEST_MATRIX_QUBITS = 8
MOST_LOCAL_QUBITS = 4

_DIAGONAL = ("cz", "rzz", "cphase", "crz")
_CONVERSIONS = "array asarray array_to_tensor convert_to_tensor cast sum".split()
_NEW_SEARCH = ("greedy", "auto", "omeco")


def _is_beside(first: ast.expr, second: ast.expr) -> bool:
    """`i` and `i + 1`, or two ranges."""
    spelled = ast.unparse(second)
    are_ranges = is_call_of(first, "range") and is_call_of(second, "range")
    return are_ranges or spelled.startswith((f"{ast.unparse(first)} + 1", f"({ast.unparse(first)} + 1) %"))


def _layers_of(forecast: Forecast, gate: ast.Call, maker: ast.Call) -> float | None:
    """How many layers of neighbouring pairs a gate makes up; None if it may spread farther, as a CNOT ladder does."""
    program, home = forecast.program, forecast.program.function_of(maker)
    if not gate_of(program, gate) or len(gate.args) != 2 or not _is_beside(*gate.args):
        return None
    shared = {x for route in forecast.routes.to(maker) for x in route.nodes("loop")}
    routes = [
        x
        for x in forecast.routes.to(gate)
        if home is program.tree or home in map(program.function_of, [gate, *x.nodes("call")])
    ]
    total = 0.0
    for steps in {tuple(x for x in route.steps if x.kind == "loop" and x.node not in shared) for route in routes}:
        over_qubits = [x for x in steps[:1] if forecast.origins.varies(gate.args[0], x.node)]
        heads = [getattr(x.node, "iter", None) for x in over_qubits] or gate.args[:1]
        is_brickwork = len(getattr(heads[0], "args", [])) == 3
        if not is_brickwork and gate_of(program, gate) not in _DIAGONAL:
            return None
        total += Route(steps[len(over_qubits) :]).runs
    return total


def _wide_and_shallow(forecast: Forecast, circuit: ast.expr) -> float | None:
    """The qubits of a unitary circuit on a chain whose light cones span at most half of them."""
    makers = forecast.makers(circuit, "Circuit")
    width = forecast.width(makers)
    if len(makers) != 1 or len(arguments_of(makers[0])) != 1 or not width or width < FEWEST_STATE_QUBITS:
        return None
    program, origins = forecast.program, forecast.origins
    methods = [x for x in program.own(ast.Call) if isinstance(x.func, ast.Attribute) or is_call_of(x, "getattr")]
    uses = [x for x in methods if makers[0] in origins.of(receiver(x))]
    if any(light_cone.DOUBTFUL.fullmatch(last_name(x.func)) or is_call_of(x, "getattr", "append") for x in uses):
        return None
    wide = [x for x in uses if forecast.applies_gates(x) and (len(x.args) > 1 or not gate_of(program, x))]
    layers = [_layers_of(forecast, gate, makers[0]) for gate in wide]
    cone = 2 * sum(filter(None, layers)) + light_cone.SPREAD
    return width if None not in layers and cone <= 2 * width / 3 else None


def _is_local(call: ast.Call) -> bool:
    if any(x.arg not in ("x", "y", "z") for x in call.keywords):
        return False
    lists = [x.value for x in call.keywords] + [x for pair in call.args for x in getattr(pair, "elts", [pair])[-1:]]
    is_listed = all(isinstance(x, ast.List | ast.Tuple) and not walk(x, ast.Starred) for x in lists)
    return is_listed and 0 < sum(len(getattr(x, "elts", [])) for x in lists) <= MOST_LOCAL_QUBITS


def _local_observables(forecast: Forecast) -> Iterator[Hint]:
    by_circuit: dict[ast.Call, list[ast.Call]] = {}
    for call in light_cone.unflagged(forecast.program) if forecast.circuits else []:
        for maker in forecast.makers(receiver(call), "Circuit")[:1]:
            by_circuit.setdefault(maker, []).append(call)
    for calls in by_circuit.values():
        if all(map(_is_local, calls)) and (width := _wide_and_shallow(forecast, receiver(calls[0]))):
            yield (
                calls[0],
                f"The full state of {width:.0f} qubits is computed, and these local observables need few of them.",
            )


def _single_entries(forecast: Forecast) -> Iterator[Hint]:
    is_wide = forecast.circuits and (forecast.width(forecast.circuits) or 0) >= FEWEST_STATE_QUBITS
    for call in amplitude.find(forecast.program) if is_wide else []:
        uses = amplitude.entries_read(forecast.variables, call)
        is_few = all(forecast.program.loops_around(x) == forecast.program.loops_around(call) for x in uses)
        if is_few and (width := _wide_and_shallow(forecast, receiver(call))):
            yield call, f"The full state of {width:.0f} qubits is computed, and only single entries of it are read."


def _keeps_paths(forecast: Forecast) -> bool:
    """Whether the script has chosen a contractor that may remember what it has searched."""
    program = forecast.program
    settings = forecast.calls("set_contractor", "set_function_contractor", "runtime_contractor")
    methods = [getattr(next(iter(arguments_of(x).values()), None), "value", None) for x in settings]
    imported = (program.qualified(x.func) for x in program.own(ast.Call))
    return any("_kernels." in name for name in imported) or not all(str(x).startswith(_NEW_SEARCH) for x in methods)


def _repeated_searches(forecast: Forecast) -> Iterator[Hint]:
    for call in forecast.methods("amplitude"):
        width = forecast.width(forecast.makers(receiver(call), "Circuit")) or 0
        if width >= FEWEST_STATE_QUBITS and forecast.eager(call, FEWEST_RUNS) and not _keeps_paths(forecast):
            yield call, f"Each call searches a contraction path for the same network of {width:.0f} qubits anew."


def _is_mostly_zeros(forecast: Forecast, matrix: ast.AST) -> bool:
    """Whether it is a dense sum of operators that each act on few qubits."""
    program, origins = forecast.program, forecast.origins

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
        return origins.of(node)

    def embeds(call: ast.Call) -> bool:
        is_chain = is_call_of(call, "reduce") and "kron" in map(last_name, call.args[:1])
        is_chain |= is_call_of(call, "kron") and any(
            not isinstance(x, COMPREHENSIONS) for x in program.loops_around(call)
        )
        is_padded = any(is_call_of(x, "eye", "identity") for x in origins.ingredients(call))
        return is_chain and is_padded and "sparse" not in ast.unparse(call) + program.qualified(call.func)

    return any(
        is_call_of(x, "PauliStringSum2Dense") or "sparse=False" in map(ast.unparse, x.keywords) or embeds(x)
        for x in closure([matrix], parts)
        if isinstance(x, ast.Call)
    )


def _has_large_matrices(forecast: Forecast) -> bool:
    """The matrices are taken to act on the circuits' qubits."""
    is_dense = any(x.arg == "sparse" for x in forecast.program.own(ast.keyword))
    is_dense = is_dense or not forecast.program.words.isdisjoint(["kron", "PauliStringSum2Dense"])
    return is_dense and (forecast.width(forecast.circuits) or 0) >= FEWEST_MATRIX_QUBITS


def _dense_products(forecast: Forecast) -> Iterator[Hint]:
    if not (forecast.circuits and _has_large_matrices(forecast)):
        return
    program, origins = forecast.program, forecast.origins
    for call in matrix_free.solvers_in(program):
        fields = [x.function for value in call.args[:1] for x in origins.targets(value)]
        is_hamiltonian = last_name(call.func).endswith("evol_global")
        if is_hamiltonian and any(
            _is_mostly_zeros(forecast, x) for field in fields for x in origins.returned_by(field)
        ):
            yield (
                call,
                "At every step of the solver, the Hamiltonian is summed and applied as a dense matrix of mostly zeros.",
            )
    products = [
        x
        for x in program.own(ast.expr)
        if any(_is_mostly_zeros(forecast, y) for y in matrix_free.factors_of(program, x))
    ]
    for product in products:
        routes = [x for x in forecast.routes.to(product) if not x.nodes("unknown")]
        with_matrix = isinstance(product, ast.BinOp) and all(
            _is_mostly_zeros(forecast, x) for x in (product.left, product.right)
        )
        if not with_matrix and any(x.runs >= FEWEST_RUNS or x.nodes("scan") for x in routes):
            yield product, "This product goes through every entry of a dense matrix that is mostly zeros."


def _repeated_exponentials(forecast: Forecast) -> Iterator[Hint]:
    is_large = forecast.calls("expm") and forecast.circuits and _has_large_matrices(forecast)
    for call in expm_once.exponentials(forecast.variables) if is_large else []:
        if forecast.eager(call, FEWEST_RUNS) and _is_mostly_zeros(forecast, call.args[0]):
            yield call, "Each call exponentiates another multiple of the same large matrix from scratch."


CHECKS = (
    Check(
        "light_cone",
        "Local observables of a wide, shallow circuit are read from its full state.",
        "Measure each on its light cone: pass `enable_lightcone=True`, or build only the gates that it depends on.",
        _local_observables,
    ),
    Check(
        "amplitude",
        "Single entries are read from the full state of a wide, shallow circuit.",
        "Contract them alone, with `amplitude`.",
        _single_entries,
    ),
    Check(
        "saved_tree",
        "A contraction path is searched for each amplitude of a wide circuit.",
        "Search one good contraction tree, and use it for all the amplitudes.",
        _repeated_searches,
    ),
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
