"""Works out the small matrices that a script writes down, from the source alone.

Only arithmetic and the NumPy functions listed here are carried out; nothing of the script is imported or run.
"""

import ast
import functools
import itertools
import operator
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .gate_calls import gate_of
from .program import is_call_of, last_name, position, walk
from .variables import Variables

# Enough for the matrix of ten qubits, and for the loops that fill a small one.
MOST_ENTRIES = 4**10
MOST_STEPS = 20_000

PAULIS = {"i": np.eye(2), "x": np.eye(2)[::-1], "y": np.array([[0, -1j], [1j, 0]]), "z": np.diag([1.0, -1.0])}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg,
}
_TYPES = {"complex": complex, "float": float, "int": int, "dtypestr": complex, "npdtype": complex, "pi": np.pi}
_TYPES |= {name: np.dtype(name) for name in ("complex64", "complex128", "float32", "float64")}
# Smooth functions only: where two expressions of them agree on random numbers, they agree everywhere.
_NUMPY = (
    "array asarray eye identity zeros ones diag diagflat kron outer stack pad reshape transpose einsum tensordot "
    "matmul dot sum sqrt exp cos sin"
).split()
_SIZED = ("eye", "identity", "zeros", "ones", "range", "pad")
_BUILTINS: dict[str, Callable[..., Any]] = {"len": len, "sum": sum, "list": list, "tuple": tuple, "range": range}
_BUILTINS |= {"zip": lambda *x: list(zip(*x, strict=False)), "enumerate": lambda *x: list(enumerate(*x))}


class Unknown(Exception):
    """The source does not tell."""


def from_scipy(name: str, *arguments: Any) -> Any:
    """Imported late, since `review` and `--help` should start at once."""
    import scipy.linalg

    return getattr(scipy.linalg, name)(*arguments)


_LIBRARY: dict[str, Callable[..., Any]] = {name: getattr(np, name) for name in _NUMPY}
_LIBRARY |= {name: functools.partial(from_scipy, name) for name in ("expm", "block_diag")}
_LIBRARY |= dict.fromkeys(["cast", "convert_to_tensor"], np.asarray) | {"reduce": functools.reduce}
_LIBRARY |= dict.fromkeys(["array_to_tensor", "num_to_tensor", "Gate"], lambda x: np.asarray(x, complex))
_LIBRARY["product"] = lambda *x, repeat=1: list(
    itertools.islice(itertools.product(*x, repeat=repeat), MOST_ENTRIES + 1)
)

Scope = dict[str, Any]  # values by name, or by the text of any expression


class Matrices:
    def __init__(self, variables: Variables) -> None:
        self.variables, self.program, self.steps = variables, variables.program, 0

    def value(self, node: ast.expr, given: Scope | None = None, before: list[ast.stmt] | None = None) -> Any:
        """Of an expression, after some statements; None if the source does not tell."""
        self.steps, scope = 0, dict(given or {})
        try:
            with np.errstate(all="raise", under="ignore"), warnings.catch_warnings(action="error"):
                self._run(before or [], scope)
                return self._of(node, scope)
        except (Unknown, ArithmeticError, LookupError, TypeError, ValueError, AttributeError, RecursionError, Warning):
            return None

    def matrix(self, node: ast.expr, given: Scope | None = None, before: list[ast.stmt] | None = None) -> Any:
        """The same, as a square matrix on qubits."""
        value = self.value(node, given, before)
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "ifc":
            return None
        side = 2 ** (value.size.bit_length() // 2)
        return value.reshape(side, side) if side > 1 and side * side == value.size else None

    def _of(self, node: ast.AST | None, scope: Scope) -> Any:
        self.steps += 1
        if node is None or self.steps > MOST_STEPS:
            return None if node is None else _unknown()
        if isinstance(node, ast.expr) and (text := ast.unparse(node)) in scope:
            return scope[text]
        value = self._computed(node, scope)
        return _unknown() if _size(value) > MOST_ENTRIES else value

    def _computed(self, node: ast.AST, scope: Scope) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.List(items) | ast.Tuple(items):
                return (list if isinstance(node, ast.List) else tuple)(self._of(x, scope) for x in items)
            case ast.Dict(keys, values):
                return {self._of(key, scope): self._of(x, scope) for key, x in zip(keys, values, strict=True)}
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](self._of(operand, scope))
            case ast.BinOp(left, op, right):
                return _operate(op, self._of(left, scope), self._of(right, scope))
            case ast.Slice(lower, upper, step):
                return slice(*(self._of(x, scope) for x in (lower, upper, step)))
            case ast.Subscript(value, index):
                return self._of(value, scope)[self._of(index, scope)]
            case ast.ListComp(item, clauses) | ast.GeneratorExp(item, clauses):
                return [self._of(item, inner) for inner in self._trips(clauses, dict(scope))]
            case ast.Call():
                return self._called(node, scope)
            case ast.Name() | ast.Attribute() if self._is_library(node):
                return _named(last_name(node))
            case ast.Attribute(value, "T" | "shape" as name):
                return getattr(self._of(value, scope), name)
            case ast.Attribute(ast.Call() as call, "tensor"):
                return self._of(call, scope)
            case ast.Name():
                return self._variable(node)
        return _unknown()

    def _is_library(self, node: ast.AST) -> bool:
        """Whether a name is imported or built in, or belongs to TensorCircuit's back end."""
        if self.program.qualified(node):
            return self.program.qualified(node).partition(".")[0] in _PACKAGES
        variable = self.variables.of(node.value if isinstance(node, ast.Attribute) else node)
        bound = [getattr(self.program.parents[x], "value", x) for x in self.variables.bindings.get(variable, [])]  # type: ignore[arg-type]
        if isinstance(node, ast.Attribute):
            return bool(bound) and all(is_call_of(x, "set_backend") or last_name(x) == "backend" for x in bound)
        return isinstance(node, ast.Name) and not bound

    def _called(self, call: ast.Call, scope: Scope) -> Any:
        name, arguments = last_name(call.func), [self._of(x, scope) for x in call.args]
        options = {x.arg or "": self._of(x.value, scope) for x in call.keywords}
        if self._is_library(call.func):
            if ".gates." in self.program.qualified(call.func) and name.lower() in PAULIS and not arguments:
                return PAULIS[name.lower()].astype(complex)
            is_builtin = isinstance(call.func, ast.Name) and not self.program.qualified(call.func)
            sizes = [abs(int(x)) for x in np.ravel(arguments[name == "pad"])] if name in _SIZED else []
            is_large = max(sizes, default=0) ** max(2, len(sizes)) > MOST_ENTRIES and name != "range"
            if is_large or (
                name in ("kron", "outer", "diag") and _size(arguments[0]) * _size(arguments[-1]) > MOST_ENTRIES
            ):
                raise Unknown
            return (_BUILTINS if is_builtin else _LIBRARY)[name](*arguments, **options)
        if isinstance(call.func, ast.Attribute):
            is_pure = name in ("reshape", "astype", "copy")
            return getattr(self._of(call.func.value, scope), name)(*arguments, **options) if is_pure else _unknown()
        (function,) = self.variables.bindings[self.variables.resolve(name, call)]
        if not isinstance(function, ast.FunctionDef) or function.decorator_list or not isinstance(call.func, ast.Name):
            raise Unknown
        names = [x.arg for x in function.args.args]
        inner = dict(zip(names, arguments, strict=False)) | options
        for parameter, default in zip(reversed(names), reversed(function.args.defaults), strict=False):
            inner.setdefault(parameter, self._of(default, {}))
        *body, last = function.body
        self._run(body, inner)
        return self._of(last.value, inner) if isinstance(last, ast.Return) else _unknown()

    def _trips(self, clauses: list[ast.comprehension], scope: Scope) -> Iterator[Scope]:
        if not clauses:
            yield scope
            return
        for item in _unknown() if clauses[0].ifs else self._of(clauses[0].iter, scope):
            self._bind(clauses[0].target, item, scope)
            yield from self._trips(clauses[1:], scope)

    def _bind(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope[target.id] = value
        elif isinstance(target, ast.Subscript):
            scope[ast.unparse(target.value)][self._of(target.slice, scope)] = value
        else:
            for part, item in zip(getattr(target, "elts", None) or _unknown(), value, strict=True):
                self._bind(part, item, scope)

    def _run(self, statements: list[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            match statement:
                case ast.Assign(targets, value):
                    result = self._of(value, scope)
                    for target in targets:
                        self._bind(target, result, scope)
                case ast.AugAssign(target, op, value):
                    self._bind(target, _operate(op, self._of(target, scope), self._of(value, scope)), scope)
                case ast.For(target, items, body, []):
                    for item in self._of(items, scope):
                        self._bind(target, item, scope)
                        self._run(body, scope)
                case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [item])):
                    scope[name].append(self._of(item, scope))
                case ast.Expr(ast.Constant()):
                    pass
                case _:
                    raise Unknown

    def _variable(self, use: ast.Name) -> Any:
        scope: Scope = {}
        self._run(building(self.variables, use) or _unknown(), scope)
        return scope[use.id]


_PACKAGES = ("numpy", "jax", "scipy", "tensorcircuit", "itertools", "functools", "math")


def _unknown() -> Any:
    raise Unknown


def _size(value: Any) -> int:
    return value.size if isinstance(value, np.ndarray) else len(value) if isinstance(value, list | tuple | range) else 1


def _operate(op: ast.operator, left: Any, right: Any) -> Any:
    repeats = isinstance(op, ast.Pow) or any(isinstance(x, list | tuple | str) for x in (left, right))
    if repeats and any(isinstance(x, int) and abs(x) > MOST_ENTRIES for x in (left, right)):
        raise Unknown
    return _OPERATORS[type(op)](left, right)


def _named(name: str) -> Any:
    if letters := re.fullmatch(r"_([ixyz]{1,2})_matrix", name):
        return functools.reduce(np.kron, [PAULIS[letter] for letter in letters[1]]).copy()
    if digits := re.fullmatch(r"_i([01])([01])", name):
        return np.outer(*(np.eye(2)[int(digit)] for digit in digits.groups()))
    return _checked_kron if name == "kron" else _TYPES[name]


def _checked_kron(left: Any, right: Any) -> Any:
    return _unknown() if _size(left) * _size(right) > MOST_ENTRIES else np.kron(left, right)


def reads_of(variables: Variables, use: ast.Name) -> list[ast.Name]:
    names = [x for x in walk(variables.program.tree, ast.Name) if x.id == use.id and isinstance(x.ctx, ast.Load)]
    return [x for x in names if variables.of(x) == variables.of(use)]


@functools.lru_cache(maxsize=256)
def building(variables: Variables, use: ast.Name) -> list[ast.stmt]:
    """The statements of one block that give a variable its only value, before anything reads it; else none."""
    program, variable = variables.program, variables.resolve(use.id, use)
    bound = [program.statement_of(x) for x in variables.bindings.get(variable, [])]
    if not bound or not all(isinstance(x, ast.Assign | ast.AugAssign) for x in bound):
        return []
    mentions = {program.statement_of(x) for x in walk(program.tree, ast.Name) if x.id == use.id}
    writers = [x for x in mentions if not hasattr(x, "body") and variable in variables.written_by([x])]
    block = program.block_of(min(bound, key=position))
    steps = [x for x in block if any(program.contains(x, writer) for writer in writers)]
    if not all(any(program.contains(x, writer) for x in steps) for writer in writers):
        return []
    for read in reads_of(variables, use):
        is_inside = any(program.contains(x, read) for x in steps)
        is_early = len(steps) > 1 and position(read) < position(steps[-1])
        if not is_inside and (is_early or _may_change(variables, read)):
            return []
    return [] if len(steps) > 1 and any(program.contains(x, use) for x in steps) else steps


def _may_change(variables: Variables, read: ast.Name) -> bool:
    """Whether an array gets a second name through which it is changed, or goes to a call that is made for effect."""
    program, statement = variables.program, variables.program.statement_of(read)
    called = variables.of(getattr(program.parents[read], "func", read))
    parameters = (
        walk([x for x in variables.bindings.get(called, []) if isinstance(x, ast.FunctionDef)], ast.arg)
        if called
        else []
    )
    if not _is_number(variables, read) and any(variables.is_mutated(variables.resolve(x.arg, x)) for x in parameters):
        return True
    if isinstance(statement, ast.Expr):
        call = statement.value
        is_harmless = gate_of(program, statement) or is_call_of(call, "print", "append", "post_select")
        return program.parents[read] is call and not is_harmless and not _is_number(variables, read)
    path = itertools.takewhile(lambda x: x is not statement, program.ancestors(read))
    if not isinstance(statement, ast.Assign) or any(isinstance(x, ast.BinOp) or is_call_of(x, "copy") for x in path):
        return False
    names = [variables.resolve(x.id, x) for x in statement.targets if isinstance(x, ast.Name)]
    added = {variables.of(x.target) for x in walk(program.tree, ast.AugAssign)}
    return not _is_number(variables, read) and any(variables.is_mutated(x) or x in added for x in names)


def _is_number(variables: Variables, read: ast.Name) -> bool:
    bound = map(variables.program.statement_of, variables.bindings[variables.resolve(read.id, read)])
    return all(
        isinstance(x, ast.Constant | ast.Tuple | ast.UnaryOp)
        for s in bound
        for x in walk(getattr(s, "value", s), ast.expr)
    )
