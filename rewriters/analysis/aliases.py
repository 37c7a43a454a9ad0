"""Finds every object that an expression may stand for, in any run: through names, calls and containers.

An object is named by the expression that makes it. A depth says how many items deep it lies: in `[[x]]`, the object
`x` has depth 2. The order of the statements is ignored, so the answer may be too large, but not too small.
"""

import ast
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

from .library_model import circuit_class, class_named, wraps
from .program import Function, is_call_of, last_name, walk
from .scopes import Variable
from .sources import Source, Sources

# Deeper items are taken to be at this depth.
DEEPEST = 3
ALL_DEPTHS = range(DEEPEST + 1)
# Calls whose result may be their operand, holds its items, holds its items in tuples, or is one of its items.
_VIEWS = frozenset(
    "asarray asanyarray ascontiguousarray atleast_1d atleast_2d reshape ravel view transpose swapaxes moveaxis squeeze "
    "expand_dims diagonal diag real imag flip split convert_to_tensor cast numpy vars tqdm".split()
)
_COPIES = frozenset("list tuple set dict sorted reversed iter filter values copy deque cycle islice chain".split())
_TUPLES = frozenset("zip enumerate items product combinations permutations pairwise zip_longest".split())
_ITEMS = frozenset("get pop setdefault next max min choice".split())
_VIEW_ATTRIBUTES = ("T", "real", "imag", "flat", "data", "tensor", "__dict__")
_IMMUTABLE = frozenset("bool int float complex str len range round item set_backend get_backend".split())
_RECORDS = ("SimpleNamespace", "Namespace", "replace", "_replace")
_ITERATORS = frozenset("iter map zip filter enumerate reversed open reader DictReader".split())
_CONTAINERS = (ast.List, ast.Tuple, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

Value = tuple[ast.AST, int]  # an expression or a definition, and a depth within what it makes


def _items_of(container: ast.AST, depth: int) -> Iterator[Value]:
    if isinstance(container, ast.Dict):
        yield from ((x, depth - 1 if key else depth) for key, x in zip(container.keys, container.values, strict=True))
    elif isinstance(container, ast.DictComp):
        yield container.value, depth - 1
    else:
        items = container.elts if hasattr(container, "elts") else [getattr(container, "elt", container)]
        yield from ((x.value, depth) if isinstance(x, ast.Starred) else (x, depth - 1) for x in items)


def _hands_on(call: ast.AST, depth: int) -> bool:
    """Return whether a value is only a step on the way to the items of a container."""
    return is_call_of(call, *_ITEMS) or (depth > 0 and is_call_of(call, *_COPIES, *_TUPLES))


class Aliases:
    def __init__(self, dataflow: Sources) -> None:
        self.dataflow, self.program = dataflow, dataflow.program
        self._passed: dict[Variable | None, dict[Source, None]] = defaultdict(dict)  # beyond `dataflow.sources`
        self._values: dict[Value, list[Value]] = {}
        self._starred: dict[ast.expr, ast.Starred] = {}  # a new node in each round would keep the rounds going
        for function in walk(self.program.tree, ast.FunctionDef):
            if self._is_method(function) and function.args.args:
                self._pass(function.args.args[0], self.program.parents[function])
        # A function that is passed on may be called there, and so pass on more.
        count = -1
        while count < (count := sum(map(len, self._passed.values()))):
            self._values = {}
            for call in walk(self.program.tree, ast.Call):
                self._pass_arguments(call)
            for function in walk(self.program.tree, ast.FunctionDef):
                for decorator in (x for node in function.decorator_list for x in self._functions(node)):
                    self._bind(decorator, [function], [])

    def _is_method(self, function: ast.AST) -> bool:
        is_static = "staticmethod" in map(last_name, getattr(function, "decorator_list", []))
        return isinstance(self.program.parents[function], ast.ClassDef) and not is_static

    def _pass(self, parameter: ast.arg, value: ast.AST, depth: int = 0) -> None:
        self._passed[self.dataflow.resolve(parameter.arg, parameter)][Source(value, depth)] = None

    def _bind(self, function: Function, args: Sequence[ast.AST], keywords: list[ast.keyword], skipped: int = 0) -> None:
        """Note which parameter each argument goes to. `skipped` parameters have been bound before."""
        signature = function.args
        ordered = (signature.posonlyargs + signature.args)[self._is_method(function) + skipped :]
        named = {x.arg: x for x in ordered + signature.kwonlyargs}
        for at, value in enumerate(args):
            if isinstance(value, ast.Starred):
                for parameter in ordered[at:]:
                    self._pass(parameter, value.value, 1)
            elif at < len(ordered):
                self._pass(ordered[at], value)
            if signature.vararg:
                self._pass(signature.vararg, value, -1)
        for keyword in keywords:
            for parameter in [named[keyword.arg]] if keyword.arg in named else [] if keyword.arg else named.values():
                self._pass(parameter, keyword.value, 0 if keyword.arg else 1)
            if signature.kwarg:
                self._pass(signature.kwarg, keyword.value, -1 if keyword.arg else 0)
        defaults = [*zip(ordered[len(args) :][::-1], signature.defaults[::-1], strict=False)]
        for parameter, default in [*defaults, *zip(signature.kwonlyargs, signature.kw_defaults, strict=True)]:
            if default and all(keyword.arg != parameter.arg for keyword in keywords):
                self._pass(parameter, default)

    def _pass_arguments(self, call: ast.Call) -> None:
        callees = [node for node, _ in self.values(call.func)]
        bound = {len(x.args) - 1 for x in callees if isinstance(x, ast.Call) and is_call_of(x, "partial") and x.args}
        for function in self.called_by(call):
            for skipped in bound or [0]:
                self._bind(function, call.args, call.keywords, skipped)
        classes = [x for x in callees if isinstance(x, ast.ClassDef)]
        if classes or is_call_of(call, *_RECORDS):
            fields = [last_name(x.target) for owner in classes for x in owner.body if isinstance(x, ast.AnnAssign)]
            for name, value in [*zip(fields, call.args, strict=False), *((x.arg, x.value) for x in call.keywords)]:
                self._passed[Variable(None, name or "")][Source(value, 0)] = None
        if self.called_by(call) or (wraps(call) and not is_call_of(call, "partial")):
            return
        # A library calls a function that it is given with the arguments that follow, or with their items.
        for at, argument in enumerate(call.args):
            rest = call.args[at + 1 :]
            for function in self._functions(argument):
                self._bind(function, rest, [x for x in call.keywords if wraps(call)])
                if not wraps(call):
                    self._bind(function, [self._starred.setdefault(x, ast.Starred(x)) for x in rest], [])

    def _functions(self, node: ast.AST) -> list[Function]:
        return [x for x, _ in self.values(node) if isinstance(x, Function)]

    def called_by(self, call: ast.Call) -> list[Function]:
        """Return the user's functions and methods that a call may run directly."""
        classes = [x for x, _ in self.values(call.func) if isinstance(x, ast.ClassDef)]
        methods = [x for owner in classes for x in owner.body if isinstance(x, ast.FunctionDef)]
        return self._functions(call.func) + [x for x in methods if x.name in ("__init__", "__call__")]

    def code_in(self, node: ast.AST) -> list[ast.AST]:
        """Return the user's code that using a value may run: functions, generators, and special methods."""
        found: list[ast.AST] = []
        for value, _ in (x for depth in (0, 1) for x in self.values(node, depth)):
            if isinstance(value, ast.ClassDef):
                special = [x for x in value.body if isinstance(x, ast.FunctionDef) and x.name.startswith("__")]
                found += [x for x in special if x.name not in ("__init__", "__post_init__")]
            elif isinstance(value, Function | ast.GeneratorExp):
                found.append(value)
        return found

    def values(self, node: ast.AST, depth: int = 0, within: Container[ast.AST] = ()) -> list[Value]:
        """Return where the objects at a depth within an expression may have been made.

        A parameter that gets arguments from code `within` gets no others. A name or an attribute is returned itself if
        the source shows nothing behind it.
        """
        start = node, depth
        if not within and start in self._values:
            return self._values[start]
        self._values.setdefault(start, [])  # for `f = f(x)`
        found, waiting, seen = [], [start], {start}
        for value in waiting:
            for following, deep in self._step(*value, within):
                if following is None:
                    found.append(value)
                elif deep >= 0 and (step := (following, min(deep, DEEPEST))) not in seen:
                    seen.add(step)
                    waiting.append(step)
        if within:
            self._values.pop(start, None)
        else:
            self._values[start] = found
        return found

    def _step(self, node: ast.AST, depth: int, within: Container[ast.AST]) -> Iterator[tuple[ast.AST | None, int]]:
        """Yield the values that come one step before a value, and None if it may be made right here."""
        match node:
            case ast.Name() | ast.Attribute() if not self.program.qualified(node):
                yield from self._held(node, depth, within)
            case ast.Subscript(whole, index):
                yield from [(whole, depth + 1), *([(whole, depth)] if isinstance(index, ast.Slice) else [])]
            case ast.Starred(whole):
                yield whole, depth + 1
            case ast.IfExp(_, first, second):
                yield from [(first, depth), (second, depth)]
            case ast.BoolOp(_, options):
                yield from ((x, depth) for x in options)
            case ast.NamedExpr(_, value):
                yield value, depth
            case ast.BinOp(left, _, right) if depth:
                yield from [(None, 0), *((x, depth) for x in (left, right) if isinstance(x, _CONTAINERS))]
            case ast.Call():
                yield from self._results(node, depth)
            case _ if depth and isinstance(node, _CONTAINERS):
                yield from _items_of(node, depth)
            case _:
                yield None, 0

    def _held(self, use: ast.expr, depth: int, within: Container[ast.AST]) -> Iterator[tuple[ast.AST | None, int]]:
        variable = self.dataflow.variable_of(use)
        sources = [*self.dataflow.sources.get(variable, []), *self._passed.get(variable, [])]
        if within and variable and variable.scope and any(x.node in within for x in self._passed.get(variable, [])):
            sources = [x for x in sources if x.node in within]
        for source in sources:
            decorators = map(last_name, getattr(source.node, "decorator_list", []))
            if isinstance(source.node, ast.FunctionDef) and any(x.endswith("property") for x in decorators):
                yield from ((x, depth) for x in self.dataflow.returned_by(source.node))
            else:
                yield source.node, depth + source.depth
        is_called = getattr(self.program.parents.get(use), "func", None) is use
        if isinstance(use, ast.Attribute) and use.attr in _VIEW_ATTRIBUTES and not is_called:
            yield use.value, depth
        if not any(source.depth >= 0 for source in sources):
            yield None, 0

    def _results(self, call: ast.Call, depth: int) -> Iterator[tuple[ast.AST | None, int]]:
        callees = [x for x, _ in self.values(call.func)]
        yield from ((x, depth) for x in callees if isinstance(x, ast.ClassDef))
        for function in self.called_by(call):
            yields: list[ast.Yield | ast.YieldFrom] = [*walk(function, ast.Yield), *walk(function, ast.YieldFrom)]
            yields = [x for x in yields if self.program.function_of(x) is function]
            yield from ((x, depth) for x in self.dataflow.returned_by(function))
            yield from ((x.value, depth - isinstance(x, ast.Yield)) for x in yields if x.value)
            if yields and not depth:  # a new generator, whose code runs whenever it is advanced
                yield from [(None, 0), (function, 0)]
        if callees and all(isinstance(x, Function | ast.ClassDef) or wraps(x) for x in callees):
            return
        name, is_method = last_name(call.func), not self.program.qualified(call.func)
        operands = [*([call.func.value] if is_method and isinstance(call.func, ast.Attribute) else []), *call.args]
        operands += [x.value for x in call.keywords if x.arg is None]
        operands = [x for x in operands if not self.dataflow.is_backend(x)]
        if wraps(call):
            yield from ((x, 0) for x in call.args[:1])
        elif name in _VIEWS or ".templates.blocks." in self.program.qualified(call.func):
            yield from ((x, depth) for x in operands[:1])
        elif name in _ITEMS:
            yield from [*((x, depth + 1) for x in operands[:1]), *((x, depth) for x in call.args[1:])]
        elif name in _COPIES and depth:
            yield from [*((x, depth) for x in operands), *((x.value, depth - 1) for x in call.keywords if x.arg)]
        elif name in _TUPLES and depth > 1:
            yield from ((x, depth - 1) for x in operands)
        yield None, 0

    def objects(self, node: ast.AST, depths: Iterable[int] = ALL_DEPTHS, within: Container[ast.AST] = ()) -> set[Value]:
        """Return those values of an expression that can be changed in place."""
        found, waiting = set(), [(node, depth) for depth in depths]
        seen = set(waiting)
        for start in waiting:
            for value, depth in self.values(*start, within):
                if isinstance(value, ast.Attribute) and not self.program.qualified(value):  # a library's field
                    waiting += {(value.value, min(depth + 1, DEEPEST))} - seen
                    seen.update(waiting)
                elif isinstance(value, ast.Name) and (
                    bound := self.dataflow.assigned(self.dataflow.variable_of(value))
                ):
                    found.add((bound[0], depth))
                elif self._is_mutable(value, set()):
                    found.add((value, depth))
        return found

    def _is_mutable(self, value: ast.AST, seen: set[ast.AST]) -> bool:
        if isinstance(value, ast.BinOp | ast.UnaryOp | ast.Compare):
            seen.add(value)
            operands = [y for x in ast.iter_child_nodes(value) if isinstance(x, ast.expr) for y, _ in self.values(x)]
            return any(x not in seen and self._is_mutable(x, seen) for x in operands)
        if isinstance(value, ast.Call):
            name = self.program.qualified(value.func)
            is_tensor = self.dataflow.backend_method(value.func) not in ("", "numpy", "optimizer")
            is_jaxs = self.dataflow.fixed_backend == "jax" and (is_tensor or name.endswith("_to_tensor"))
            is_jaxs |= name.startswith(("jax.", "optax.")) and ".tree" not in name and "device_get" not in name
            return not (is_jaxs or wraps(value) or name.startswith("math.") or last_name(value.func) in _IMMUTABLE)
        return not (isinstance(value, ast.Constant | ast.JoinedStr | ast.Tuple | Function) or self._is_imported(value))

    def _is_imported(self, node: ast.AST) -> bool:
        is_builtin = isinstance(node, ast.Name) and not self.dataflow.assigned(self.dataflow.variable_of(node))
        return is_builtin or bool(self.program.qualified(node))

    def is_users(self, variable: Variable) -> bool:
        """Return whether the user's code gives a variable its value, unlike an attribute of a library's object."""
        return bool(variable.scope or self.dataflow.assigned(variable) or self._passed.get(variable))

    def may_be_none(self, node: ast.AST) -> bool:
        return any(isinstance(x, ast.Constant) and x.value is None and not depth for x, depth in self.values(node))

    def may_be_iterator(self, node: ast.AST) -> bool:
        """Return whether going through a value may use it up."""
        return any(
            isinstance(x, ast.GeneratorExp | ast.FunctionDef)
            or is_call_of(x, *_ITERATORS)
            or self.program.qualified(getattr(x, "func", x)).startswith("itertools.")
            for x, depth in self.values(node)
            if not depth
        )

    def circuit_classes(self, node: ast.AST, seen: tuple[ast.AST, ...] = ()) -> set[str]:
        """Return the classes that a circuit may have. "" is anything else, and "special" one with options."""
        found: set[str] = set()
        for value, depth in self.values(node):
            if isinstance(value, ast.Constant) or value in seen or _hands_on(value, depth):
                continue
            if not isinstance(value, ast.Call):
                found.add("")
            elif is_call_of(value, "copy", "deepcopy", "inverse", "append", "prepend"):
                is_function = self.program.qualified(value.func) and value.args
                original = value.args[0] if is_function else getattr(value.func, "value", value.func)
                found |= self.circuit_classes(original, (*seen, value))
            elif ".templates.blocks." not in self.program.qualified(value.func):
                has_options = len(value.args) > 2 or any(x.arg in ("split", "dim", None) for x in value.keywords)
                named = {class_named(self.program.qualified(x)) for x, _ in self.values(value.func)}
                classes = {name} if (name := circuit_class(self.program, value)) else named
                found |= {"special" if has_options and x == "Circuit" else x for x in classes}
        return found
