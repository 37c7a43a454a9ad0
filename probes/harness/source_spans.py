"""Static descriptions of loops, shared by the harness and by the code that pairs two scripts."""

import ast
import functools
from dataclasses import dataclass

from .protocol import Site

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
LOOP_FUNCTIONS = ("minimize", "scan", "jaxy_scan", "fori_loop")
_SEARCHES = ("next", "any", "all", "takewhile", "islice")


def site_of(file: str, node: ast.expr | ast.stmt) -> Site:
    return Site(file, node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0)


def dotted(node: ast.AST) -> str | None:
    """`a.b.c` for a name or a chain of attributes, else None."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (base := dotted(node.value)):
        return f"{base}.{node.attr}"
    return None


def names_in(tree: ast.AST) -> list[str]:
    return sorted({name for node in ast.walk(tree) if (name := dotted(node))})


@dataclass(frozen=True)
class LoopShape:
    """A `for`, a `while`, one clause of a comprehension, or a call that loops inside SciPy or JAX.

    Its site is its iterable, its condition, or the name of the function that it calls.
    """

    site: Site
    node: ast.For | ast.While | Comprehension | ast.Call
    target: ast.expr | None
    head: ast.expr
    searched: bool = False  # a generator expression whose consumer, such as `next` or `any`, may stop before its end

    @property
    def header(self) -> str:
        source = ast.unparse(self.head)
        return f"for {ast.unparse(self.target)} in {source}" if self.target else f"while {source}"

    @property
    def names(self) -> list[str]:
        return names_in(self.node)

    @property
    def appended(self) -> list[str]:
        """The lists that the loop appends to."""
        return [name.removesuffix(".append") for name in self.names if name.endswith(".append")]

    @functools.cached_property
    def can_end_early(self) -> bool:
        """Whether the loop may end, without an error, before its iterable does."""
        return self.searched or any(_leaves_loop(statement) for statement in getattr(self.node, "body", []))

    @functools.cached_property
    def yields(self) -> bool:
        """Whether the loop belongs to a generator, and so ends when the loop that consumes it does."""
        return isinstance(self.node, ast.GeneratorExp) or any(isinstance(x, ast.Yield) for x in ast.walk(self.node))

    @property
    def exits(self) -> list[str]:
        """The conditions under which the loop is left early."""
        return [
            ast.unparse(node.test)
            for node in ast.walk(self.node)
            if isinstance(node, ast.If)
            and any(isinstance(child, ast.Break | ast.Return) for child in node.body + node.orelse)
        ]


def _leaves_loop(node: ast.AST, in_inner_loop: bool = False) -> bool:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return False
        case ast.Break():
            return not in_inner_loop
        case ast.Return():
            return True
        case ast.Call(function) if dotted(function) in ("exit", "quit", "sys.exit"):
            return True
        case ast.Raise(ast.Call(kind) | kind) if kind is not None:
            # Any other exception, such as StopIteration or the script's own Converged, is meant to be caught.
            return not (dotted(kind) or "").endswith(("Error", "Exception"))
    inner = node.body if isinstance(node, ast.For | ast.While) else []
    return any(_leaves_loop(child, in_inner_loop or child in inner) for child in ast.iter_child_nodes(node))


def loops_in(file: str, tree: ast.AST) -> list[LoopShape]:
    shapes, searched = [], set[ast.AST]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and (dotted(node.func) or "").rpartition(".")[2] in _SEARCHES:
            searched.update(argument for argument in node.args if isinstance(argument, ast.GeneratorExp))
        if isinstance(node, ast.Call) and (dotted(node.func) or "").rpartition(".")[2] in LOOP_FUNCTIONS:
            shapes.append(LoopShape(site_of(file, node.func), node, None, node.func))
        elif isinstance(node, ast.For):
            shapes.append(LoopShape(site_of(file, node.iter), node, node.target, node.iter))
        elif isinstance(node, ast.While):
            shapes.append(LoopShape(site_of(file, node.test), node, None, node.test))
        elif isinstance(node, Comprehension):
            shapes += [
                LoopShape(site_of(file, clause.iter), node, clause.target, clause.iter, node in searched)
                for clause in node.generators
                if not clause.is_async
            ]
    return sorted(shapes, key=lambda shape: (shape.site.line, shape.site.column))
