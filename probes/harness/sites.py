"""Static descriptions of loops, shared by the harness and by the code that pairs two scripts."""

import ast
from dataclasses import dataclass

from .records import Site

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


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
    """A `for`, a `while` or one clause of a comprehension. Its site is its iterable or condition."""

    site: Site
    node: ast.For | ast.While | Comprehension
    target: ast.expr | None
    head: ast.expr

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

    @property
    def exits(self) -> list[str]:
        """The conditions under which the loop is left early."""
        return [
            ast.unparse(node.test)
            for node in ast.walk(self.node)
            if isinstance(node, ast.If)
            and any(isinstance(child, ast.Break | ast.Return) for child in node.body + node.orelse)
        ]


def loops_in(file: str, tree: ast.AST) -> list[LoopShape]:
    shapes = []
    for node in ast.walk(tree):
        if isinstance(node, ast.For):
            shapes.append(LoopShape(site_of(file, node.iter), node, node.target, node.iter))
        elif isinstance(node, ast.While):
            shapes.append(LoopShape(site_of(file, node.test), node, None, node.test))
        elif isinstance(node, Comprehension):
            shapes += [
                LoopShape(site_of(file, clause.iter), node, clause.target, clause.iter)
                for clause in node.generators
                if not clause.is_async
            ]
    return sorted(shapes, key=lambda shape: (shape.site.line, shape.site.column))
