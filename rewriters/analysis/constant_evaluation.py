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

from .dataflow import Dataflow
from .effects import changed_objects, mutations_in, objects_in
from .program import last_name, position, walk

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
    """The value cannot be worked out from the source."""


def from_scipy(name: str, *arguments: Any) -> Any:
    """Call a function of `scipy.linalg`, which is imported late so that `review` and `--help` start at once."""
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
    def __init__(self, dataflow: Dataflow) -> None:
        self.dataflow, self.program, self.steps = dataflow, dataflow.program, 0

    def value(self, node: ast.expr, given: Scope | None = None, before: list[ast.stmt] | None = None) -> Any:
        """Return the value of an expression after the statements `before`, or None if the source does not tell."""
        self.steps, scope = 0, dict(given or {})
        try:
            with np.errstate(all="raise", under="ignore"), warnings.catch_warnings(action="error"):
                self._run(before or [], scope)
                return self._of(node, scope)
        except (Unknown, ArithmeticError, LookupError, TypeError, ValueError, AttributeError, RecursionError, Warning):
            return None

    def matrix(self, node: ast.expr, given: Scope | None = None, before: list[ast.stmt] | None = None) -> Any:
        """Return the value of an expression as a square matrix on qubits, or None if it is no such matrix."""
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
                return [self._of(item, inner) for inner in self._iterations(clauses, dict(scope))]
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
        """Return whether a name is imported or built in, or belongs to TensorCircuit's back end."""
        if self.program.qualified(node):
            return self.program.qualified(node).partition(".")[0] in _PACKAGES
        is_builtin = isinstance(node, ast.Name) and not self.dataflow.assigned(self.dataflow.variable_of(node))
        return is_builtin or bool(self.dataflow.backend_method(node))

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
        (function,) = self.dataflow.bindings[self.dataflow.resolve(name, call)]
        if not isinstance(function, ast.FunctionDef) or function.decorator_list or not isinstance(call.func, ast.Name):
            raise Unknown
        names = [x.arg for x in function.args.args]
        inner = dict(zip(names, arguments, strict=False)) | options
        for parameter, default in zip(reversed(names), reversed(function.args.defaults), strict=False):
            inner.setdefault(parameter, self._of(default, {}))
        *body, last = function.body
        self._run(body, inner)
        return self._of(last.value, inner) if isinstance(last, ast.Return) else _unknown()

    def _iterations(self, clauses: list[ast.comprehension], scope: Scope) -> Iterator[Scope]:
        if not clauses:
            yield scope
            return
        for item in _unknown() if clauses[0].ifs else self._of(clauses[0].iter, scope):
            self._bind(clauses[0].target, item, scope)
            yield from self._iterations(clauses[1:], scope)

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
        self._run(building(self.dataflow, use) or _unknown(), scope)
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


@functools.lru_cache(maxsize=256)
def building(dataflow: Dataflow, use: ast.Name) -> list[ast.stmt]:
    """Return the statements of one block that give a variable its only value before it is read, or []."""
    program, variable = dataflow.program, dataflow.resolve(use.id, use)
    bound = [program.statement_of(x) for x in dataflow.bindings.get(variable, [])]
    if not bound or not all(isinstance(x, ast.Assign | ast.AugAssign) for x in bound):
        return []
    mentions = {program.statement_of(x) for x in walk(program.tree, ast.Name) if x.id == use.id}
    writers = [x for x in mentions if not hasattr(x, "body") and variable in dataflow.written_by([x])]
    block = program.block_of(min(bound, key=position))
    steps = [x for x in block if any(program.contains(x, writer) for writer in writers)]
    if not all(any(program.contains(x, writer) for x in steps) for writer in writers):
        return []
    for read in dataflow.reads(dataflow.variable_of(use)):
        is_inside = any(program.contains(x, read) for x in steps)
        is_early = len(steps) > 1 and position(read) < position(steps[-1])
        if not is_inside and is_early:
            return []
    is_unfinished = len(steps) > 1 and any(program.contains(x, use) for x in steps)
    return [] if is_unfinished or _is_changed_elsewhere(dataflow, use, steps) else steps


def _is_changed_elsewhere(dataflow: Dataflow, use: ast.Name, steps: list[ast.stmt]) -> bool:
    """Return whether any code but the steps that build a value may change it in place, under any name."""
    objects, own = objects_in(dataflow, [use]), set(walk(dataflow.reach(steps), ast.AST))
    mutations = mutations_in(dataflow, dataflow.program.tree) if objects else []
    return any(x.node not in own and objects & changed_objects(dataflow, x) for x in mutations)
