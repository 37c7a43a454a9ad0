"""Records what Jupyter would display of a notebook's cells, since that is among its outputs."""

import ast
import builtins
import os
from dataclasses import is_dataclass
from typing import Any

from ..protocol import CELL_MARK
from ..values import numbers_in
from .outputs import Outputs


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def _is_mark(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and str(getattr(statement.value, "value", "")).startswith(CELL_MARK)


def last_statements(tree: ast.Module) -> list[ast.stmt]:
    """Return the last statement of each cell."""
    ends = [*map(_is_mark, tree.body[1:]), True]
    return [x for x, is_last in zip(tree.body, ends, strict=False) if is_last and not _is_mark(x)]


class Cells:
    def __init__(self, outputs: Outputs, observe: bool) -> None:
        self.outputs, self.observe = outputs, observe

    def enter(self, notebook: str) -> None:
        os.chdir(os.path.dirname(notebook))
        vars(builtins)["display"] = self.display

    def display(self, *values: Any, **_: Any) -> None:
        for value in values if self.observe else ():
            if isinstance(value, str):
                print(value)
            elif numbers_in(value) or isinstance(value, dict) or hasattr(value, "to_numpy") or is_dataclass(value):
                self.outputs.add("shown value", value)

    def end(self, value: Any = None) -> None:
        self.display(value)
        self.outputs.show_and_close_figures()
