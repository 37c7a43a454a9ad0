"""A script's syntax tree, with the ways up and across it that the rules need."""

import ast
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from ...probes.harness.protocol import Site
from ...probes.harness.source_spans import dotted, site_of
from ...probes.project.candidate import Candidate
from ..concatenated_modules import Layout, Part
from .imports import Links

Node = TypeVar("Node", bound=ast.AST)
Function = ast.FunctionDef | ast.Lambda
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.While, *COMPREHENSIONS)

# The last line of the docstring of each helper that tc-optimize has put into a script.
HELPER_MARK = "Added by tc-optimize."


def _nodes(tree: ast.AST) -> list[ast.AST]:
    """Return all nodes of a tree. The list is kept on the tree, since the rules walk it often and never change it."""
    if "all_nodes" not in vars(tree):
        vars(tree)["all_nodes"] = list(ast.walk(tree))
    nodes: list[ast.AST] = vars(tree)["all_nodes"]
    return nodes


def walk(trees: ast.AST | Iterable[ast.AST], kind: type[Node]) -> list[Node]:
    """Return the nodes of one kind, in the order of the source."""
    roots = [trees] if isinstance(trees, ast.AST) else trees
    found = [node for tree in roots for node in _nodes(tree) if isinstance(node, kind)]
    return sorted(found, key=position)


def position(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def last_name(node: ast.AST) -> str:
    """Return `c` for `a.b.c` or `f().c`."""
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "").rpartition(".")[2]


def is_call_of(node: ast.AST | None, *names: str) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func) in names


def has_plain_arguments(call: ast.Call) -> bool:
    return not any(isinstance(x, ast.Starred) for x in call.args) and all(x.arg for x in call.keywords)


def arguments_of(call: ast.Call) -> dict[str, ast.expr]:
    """Return a call's arguments by position or keyword, as the profile has them."""
    return {str(index): value for index, value in enumerate(call.args)} | {x.arg or "": x.value for x in call.keywords}


def _is_helper(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.FunctionDef | ast.ClassDef) and HELPER_MARK in (ast.get_docstring(statement) or "")


class Program:
    def __init__(self, candidate: Candidate, modules: Sequence[str] = ()) -> None:
        """With `modules`, these are read as if they stood above the script."""
        self.candidate = candidate
        self.layout = Layout(candidate, modules)
        self.links = Links(self.layout)
        self.source, self.tree = self.layout.source, self.links.tree
        self.parents = {child: node for node in _nodes(self.tree) for child in ast.iter_child_nodes(node)}
        self._own: dict[type, list[Any]] = {}

    def site(self, node: ast.expr) -> Site:
        return site_of(self.candidate.script.name, node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def contains(self, outer: ast.AST, inner: ast.AST) -> bool:
        return outer is inner or outer in self.ancestors(inner)

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(outer for outer in (node, *self.ancestors(node)) if isinstance(outer, ast.stmt))

    def top_statement_of(self, node: ast.AST) -> ast.stmt:
        return next(x for x in self.tree.body if self.contains(x, node))

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = (value for _, value in ast.iter_fields(self.parents[statement]))
        return next(value for value in fields if isinstance(value, list) and statement in value)

    def function_of(self, node: ast.AST) -> Function | ast.Module:
        """Return the function whose body holds a node, or else the module."""
        for outer in self.ancestors(node):
            if isinstance(outer, ast.Lambda) or (isinstance(outer, ast.FunctionDef) and isinstance(node, ast.stmt)):
                return outer
            node = outer
        return self.tree

    def loops_around(self, node: ast.AST) -> list[ast.AST]:
        """Return the loops around a node within its own function, innermost first."""
        function = self.function_of(node)
        return [x for x in self.ancestors(node) if isinstance(x, LOOPS) and self.function_of(x) is function]

    def own(self, kind: type[Node]) -> list[Node]:
        """Return the nodes of one kind that the user wrote, leaving out those of pasted snippets."""
        if kind not in self._own:
            added = set(walk([x for x in self.tree.body if _is_helper(x)], kind)) | {self.tree}
            self._own[kind] = [node for node in walk(self.tree, kind) if node not in added]
        return list(self._own[kind])

    def calls(self, *names: str) -> list[ast.Call]:
        """Return the user's calls of any function or method with one of these names."""
        return [call for call in self.own(ast.Call) if is_call_of(call, *names)]

    @functools.cached_property
    def indent(self) -> str:
        """One level of indentation, as this script writes it."""
        bodies = (getattr(statement, "body", []) for statement in self.tree.body)
        return next((text for body in bodies if body and (text := self.source.indentation(body[0]))), "    ")

    @functools.cached_property
    def imports_by_file(self) -> dict[tuple[Part, str], str]:
        """What each name that is imported from a library stands for."""
        table = {}
        for alias in (x for x in walk(self.tree, ast.alias) if x not in self.links.internal):
            statement, part = self.parents[alias], self.layout.part_of(alias)
            if isinstance(statement, ast.ImportFrom):
                table[part, alias.asname or alias.name] = f"{statement.module}.{alias.name}"
            else:
                root = alias.name.partition(".")[0]
                table[part, alias.asname or root] = alias.name if alias.asname else root
        return table

    @functools.cached_property
    def imports(self) -> dict[str, str]:
        return {name: meaning for (_, name), meaning in self.imports_by_file.items()}

    def in_same_file(self, one: ast.AST, other: ast.AST) -> bool:
        return self.layout.part_of(one) is self.layout.part_of(other)

    def qualified(self, node: ast.AST) -> str:
        """Return `numpy.linalg.norm` for `np.linalg.norm`, or "" unless a node starts with an imported name."""
        root = node
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name) or not (
            meaning := self.imports_by_file.get(self.links.origin(root.id, root))
        ):
            return ""
        return meaning + (dotted(node) or "").removeprefix(root.id)

    @functools.cached_property
    def functions(self) -> frozenset[str]:
        return frozenset(function.name for function in walk(self.tree, ast.FunctionDef))

    @functools.cached_property
    def methods(self) -> frozenset[str]:
        """The names of the methods of the user's classes."""
        bodies = (owner.body for owner in walk(self.tree, ast.ClassDef))
        return frozenset(x.name for body in bodies for x in body if isinstance(x, ast.FunctionDef))

    @functools.cached_property
    def names(self) -> frozenset[str]:
        kinds = ("id", "arg", "name", "asname")
        fields = (getattr(node, field, None) for node in ast.walk(self.tree) for field in kinds)
        return frozenset(name for name in fields if isinstance(name, str)).union(self.imports)

    @functools.cached_property
    def assigned(self) -> frozenset[str]:
        return frozenset(x.id for x in walk(self.tree, ast.Name) if isinstance(x.ctx, ast.Store))

    @functools.cached_property
    def words(self) -> frozenset[str]:
        """The names that are used or bound, and those of attributes."""
        return frozenset(map(last_name, self.parents))
