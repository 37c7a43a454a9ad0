"""Finds all that each variable takes its value or its items from."""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .imports import is_main_guard
from .library_model import BACKEND_SETTERS
from .origins import Origins
from .program import arguments_of, is_call_of
from .scopes import Variable


@dataclass(frozen=True)
class Source:
    """Where a variable gets a value."""

    node: ast.AST
    depth: int  # 0: the variable is the node's value; 1: an item of it; -1: the value becomes an item of the variable


def _paired(target: ast.expr, value: ast.expr, depth: int) -> Iterator[tuple[ast.AST, Source]]:
    """Yield each name that an assignment or a loop binds, with the part of the value that it gets."""
    if isinstance(target, ast.Subscript | ast.Starred):
        yield from _paired(target.value, value, depth - 1)
    elif not isinstance(target, ast.Tuple | ast.List):
        yield target, Source(value, depth)
    elif depth == 1 and isinstance(value, ast.Call) and is_call_of(value, "enumerate") and value.args:
        yield from _paired(target.elts[-1], value.args[0], 1)
    else:
        parts = getattr(value, "args", []) if depth == 1 and is_call_of(value, "zip") else []
        parts = getattr(value, "elts", []) if depth == 0 else parts
        fits = len(parts) == len(target.elts) and not any(isinstance(x, ast.Starred) for x in [*parts, *target.elts])
        for at, name in enumerate(target.elts):
            yield from _paired(name, parts[at], depth) if fits else _paired(name, value, depth + 1)


class Sources(Origins):
    @functools.cached_property
    def sources(self) -> dict[Variable | None, list[Source]]:
        """By variable, all that it takes its value or its items from, in whatever order the statements run."""
        found: dict[Variable | None, list[Source]] = defaultdict(list)
        for node in self.program.parents:
            for target, source in self._transfers(node):
                found[
                    self.resolve(target.arg, target) if isinstance(target, ast.arg) else self.variable_of(target)
                ] += [source]
        for variable, bindings in self.bindings.items():
            found[variable] += [Source(x, 0) for x in bindings if isinstance(x, ast.FunctionDef | ast.ClassDef)]
        found[None] = []
        return found

    def _transfers(self, node: ast.AST) -> Iterator[tuple[ast.AST, Source]]:
        """Yield each target that a node puts a value into, with that value."""
        match node:
            case ast.Assign(targets, value):
                yield from (pair for target in targets for pair in _paired(target, value, 0))
            case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
                yield from _paired(target, value, 0)
            case ast.withitem(value, ast.expr() as target):
                yield from _paired(target, value, 0)
            case ast.AugAssign(target, _, value):
                yield target, Source(value, -1)
            case ast.For(target, items) | ast.comprehension(target, items):
                yield from _paired(target, items, 1)
            case ast.arg():
                yield from ((node, Source(value, 0)) for value in self.passed.get(node, []))
            case ast.Call(ast.Attribute(owner, "append" | "extend" | "insert" | "setdefault" as name), [*_, item]):
                yield owner, Source(item, 0 if name == "extend" else -1)
            case ast.Call(_, [first, *_], keywords) if keywords and not self.targets(node.func):
                # A solver or `partial` hands these on to the function.
                for callee in self.targets(first):
                    parameters, given = callee.function.args.args, {x.arg: x.value for x in keywords}
                    extra = zip(parameters[::-1], getattr(given.get("args"), "elts", [])[::-1], strict=False)
                    named = [(x, given[x.arg]) for x in parameters if x.arg in given]
                    yield from ((x, Source(value, 0)) for x, value in [*extra, *named])

    def givers(self, variable: Variable | None) -> list[ast.AST]:
        """Return the code that a variable may take its value, or its items, from."""
        return [source.node for source in self.sources[variable]]

    @functools.cached_property
    def fixed_backend(self) -> str:
        """The back end of every run: "" if a run may choose another, and "numpy" if the source sets none."""
        program, names = self.program, set()
        for call in program.calls(*BACKEND_SETTERS):
            chosen = [x for value in list(arguments_of(call).values())[:1] for x in self.origins(value)]
            names |= {str(x.value) if isinstance(x, ast.Constant) else "" for x in chosen} or {"numpy"}
            branches = [x for x in program.ancestors(call) if isinstance(x, ast.If | ast.IfExp | ast.Try | ast.Match)]
            if not is_call_of(call, "set_backend") or not all(map(is_main_guard, branches)):
                names.add("numpy")
        return "" if len(names) > 1 else min(names, default="numpy")
