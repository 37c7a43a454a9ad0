"""Works out sizes and the lengths of loops from the source alone."""

import ast
import math
import operator
from collections.abc import Callable, Iterable

from ..analysis.dataflow import Dataflow
from ..analysis.program import COMPREHENSIONS, arguments_of, is_call_of, last_name

_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
}
_SAME_LENGTH = "enumerate tqdm list tuple sorted reversed array asarray convert_to_tensor array_to_tensor cast".split()
# By function, the position of its argument that gives the shape.
_SHAPE_AT = dict.fromkeys("zeros ones random implicit_randn implicit_randu rand randn standard_normal".split(), "0")
_SHAPE_AT |= dict.fromkeys(["uniform", "normal", "integers", "randint"], "2")


def _largest(values: Iterable[float | None]) -> float | None:
    found = list(values)
    return None if None in found else max((x for x in found if x is not None), default=None)


class StaticSizes:
    """Where a value differs between the runs of a place, the largest counts. None stands for an unknown size."""

    def __init__(self, dataflow: Dataflow) -> None:
        self.dataflow, self.program = dataflow, dataflow.program
        self._known: dict[tuple[str, ast.AST], float | None] = {}

    def _over_origins(self, node: ast.AST, evaluate: Callable[[ast.AST], float | None]) -> float | None:
        if (key := (evaluate.__name__, node)) not in self._known:
            self._known[key] = None  # for a value that is computed from itself
            value = _largest(map(evaluate, self.dataflow.origins(node)))
            self._known[key] = value if value is not None and math.isfinite(value) else None
        return self._known[key]

    def number(self, node: ast.AST | None) -> float | None:
        return self._over_origins(node, self._number) if node else None

    def length(self, node: ast.AST) -> float | None:
        return self._over_origins(node, self._length)

    def _number(self, node: ast.AST) -> float | None:
        try:
            match node:
                case ast.Constant(int(value) | float(value)):
                    return float(value)
                case ast.UnaryOp(ast.USub(), inner):
                    return None if (number := self.number(inner)) is None else -number
                case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                    a, b = self.number(left), self.number(right)
                    return None if a is None or b is None else _ARITHMETIC[type(sign)](a, b)
        except (ArithmeticError, ValueError):
            return None
        match node:
            case ast.Call(ast.Name("int" | "round"), [inner]):
                return self.number(inner)
            case ast.Call(ast.Name("len"), [inner]):
                return self.length(inner)
            case ast.Subscript(table, ast.Constant(str(key)), ast.Load()):
                return self.entry(table, key)
            case ast.Attribute(_, name, ast.Load()):
                return self._default_of_option(name)
            case ast.Name(_, ast.Store()) if items := getattr(self.program.parents[node], "iter", None):
                return _largest(map(self._largest_item, self.dataflow.origins(items)))
        return None

    def entry(self, table: ast.AST, key: str) -> float | None:
        return _largest(self._entry(x, key) for x in self.dataflow.origins(table))

    def _entry(self, table: ast.AST, key: str) -> float | None:
        if isinstance(table, ast.Dict):
            pairs = zip(table.keys, table.values, strict=True)
            return self.number(next((value for name, value in pairs if getattr(name, "value", None) == key), None))
        return (
            self.number(arguments_of(table).get(key))
            if isinstance(table, ast.Call) and is_call_of(table, "dict")
            else None
        )

    def _largest_item(self, items: ast.AST) -> float | None:
        match items:
            case ast.Call(ast.Name("range"), [stop] | [_, stop, *_]) if end := self.number(stop):
                return end - 1
            case ast.List(elements) | ast.Tuple(elements):
                return _largest(map(self.number, elements))
        return None

    def _default_of_option(self, name: str) -> float | None:
        for call in (x for x in self.program.own(ast.Call) if is_call_of(x, "add_argument")):
            if any(str(getattr(flag, "value", "")).lstrip("-").replace("-", "_") == name for flag in call.args):
                return self.number(arguments_of(call).get("default"))
        return None

    def _length(self, node: ast.AST) -> float | None:
        match node:
            case ast.List(elements) | ast.Tuple(elements) | ast.Set(elements):
                # An empty one is filled later.
                return len(elements) if elements and not any(isinstance(x, ast.Starred) for x in elements) else None
            case ast.Dict(keys):
                return len(keys) or None
            case ast.Constant(str(text)):
                return len(text)
            case ast.ListComp() | ast.GeneratorExp():
                return self.iterations(node)
            case ast.BinOp(left, ast.Mult() | ast.Div(), right) if not isinstance(left, ast.List):
                return self.length(left) or self.length(right)
            case ast.Call(ast.Attribute(owner, "items" | "values" | "keys" | "astype")):
                return self.length(owner)
            case ast.Call():
                return self._length_of_result(node)
        return None

    def _length_of_result(self, call: ast.Call) -> float | None:
        name, given = last_name(call.func), arguments_of(call)
        if name in ("range", "arange", "trange") and call.args:
            return self._length_of_range(call.args)
        if name in ("linspace", "logspace", "geomspace"):
            return self.number(count) if (count := given.get("num", given.get("2"))) else 50
        if name == "zip":
            return min(filter(None, map(self.length, call.args)), default=None)
        if name in _SAME_LENGTH and call.args:
            return self.length(call.args[0])
        shape = given.get("size") or given.get("shape") or given.get(_SHAPE_AT.get(name, "shape"))
        if self.program.qualified(call.func).startswith("jax.random."):  # their first argument is the key
            shape = given.get("shape") or given.get("1")
        return self.number(next(iter(getattr(shape, "elts", [shape])), None))

    def _length_of_range(self, arguments: list[ast.expr]) -> float | None:
        *starts, stop = arguments[:2]
        # The largest start of an inner loop would give its shortest run.
        is_fixed = starts and not any(isinstance(x, ast.Name) for x in ast.walk(starts[0]))
        first, last = self.number(starts[0]) if is_fixed else 0, self.number(stop)
        step = self.number(arguments[2]) if arguments[2:] else 1
        if first is None or last is None or not step or (step < 0 and not is_fixed):
            return None
        return max(0, -((first - last) // step))

    def iterations(self, loop: ast.AST) -> float | None:
        if isinstance(loop, ast.While):
            return None
        heads = loop.generators if isinstance(loop, COMPREHENSIONS) else [loop]
        lengths = [self.length(getattr(head, "iter", head)) for head in heads]
        return None if None in lengths else math.prod(x for x in lengths if x is not None)
