"""Follows names from one of the user's files into another, through imports and through importlib."""

import ast
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from ...probes.harness.protocol import Record
from ...probes.harness.source_spans import dotted
from ...probes.project.candidate import Candidate
from ..concatenated_modules import Layout, Part

# The analysis of more than this would take a noticeable part of the budget.
LINKED_BYTES = 200_000

_LOADERS = frozenset("import_module module_from_spec load_module __import__".split())


def _file_of(module: str, level: int, importer: str, files: Collection[str]) -> str | None:
    """Return the one of `files` that an import names. Its folder may be any on `sys.path`."""
    path = module.replace(".", os.sep)
    near = os.path.normpath(os.path.join(os.path.dirname(importer), *[os.pardir] * (level - 1), path))
    for stem in [near] if level else [path, near]:
        for file in (f"{stem}.py", os.path.normpath(os.path.join(stem, "__init__.py"))):
            if file in files:
                return file
    endings = (f"{os.sep}{path}.py", os.path.join(os.sep + path, "__init__.py"))
    return None if level else next((file for file in files if file.endswith(endings)), None)


def _within(module: str, folder: Path) -> str:
    """Return a module's name as seen from the script's folder, which for `python -m lab.main` is the package `lab`."""
    parts = tuple(module.split("."))
    depth = next((count for count in range(len(parts), 0, -1) if parts[:count] == folder.parts[-count:]), 0)
    return ".".join(parts[depth:])


def _links(tree: ast.AST, importer: str, files: Collection[str], folder: Path) -> Iterator[tuple[ast.alias, str, str]]:
    """Yield each imported name that leads to one of `files`, with that file and the name there ("" for itself)."""

    def file_of(module: str, level: int) -> str | None:
        found = _file_of(module, level, importer, files)
        return found if found or level else _file_of(_within(module, folder), 0, importer, files)

    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
            package, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
            if file := file_of(f"{package}.{alias.name}".strip("."), level):
                yield alias, file, ""
            elif isinstance(node, ast.ImportFrom) and (file := file_of(package, level)):
                yield alias, file, alias.name


def modules_to_read(candidate: Candidate, record: Record) -> list[str]:
    """Return the busiest of the user's modules that fit the limit, each after those that it imports."""
    script, seconds = candidate.script.name, dict.fromkeys(record.modules, 0.0)
    for line in record.lines:
        if line.site.file in seconds and line.phase != "import":
            seconds[line.site.file] += line.seconds
    working = {facts.site.file for facts in record.calls}
    chosen, room = [], LINKED_BYTES
    for file in sorted(seconds, key=lambda file: (file not in working, -seconds[file])):
        if file != script and candidate.can_change(file) and (size := len(candidate.content_of(file))) <= room:
            chosen.append(file)
            room -= size
    ordered: list[str] = []
    started = {script}

    def add_imports_of(importer: str) -> None:
        for _, file, _ in _links(candidate.tree_of(importer), importer, chosen, candidate.script.parent):
            add(file)

    def add(file: str) -> None:
        if file not in started:
            started.add(file)
            add_imports_of(file)
            ordered.append(file)

    add_imports_of(script)
    for file in chosen:
        add(file)
    return ordered


def is_main_guard(statement: ast.AST) -> bool:
    is_plain_if = isinstance(statement, ast.If) and not statement.orelse
    return is_plain_if and ast.unparse(statement.test) == "__name__ == '__main__'"  # type: ignore[attr-defined]


def _globals_of(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield child.name
        elif isinstance(child, ast.alias):
            yield child.asname or child.name.partition(".")[0]
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id
        elif not isinstance(child, ast.Lambda | ast.comprehension):
            yield from _globals_of(child)


def _loaded_names(tree: ast.AST) -> set[str]:
    """Return the names that are given a module at run time, directly or by a function of the user's."""

    def loads(node: ast.AST, loaders: Collection[str]) -> bool:
        calls = (x for x in ast.walk(node) if isinstance(x, ast.Call))
        return any((dotted(call.func) or "").rpartition(".")[2] in loaders for call in calls)

    own = {x.name for x in ast.walk(tree) if isinstance(x, ast.FunctionDef) and loads(x, _LOADERS)}
    assignments = (x for x in ast.walk(tree) if isinstance(x, ast.Assign) and isinstance(x.value, ast.Call))
    return {name for x in assignments if loads(x.value, _LOADERS | own) and (name := dotted(x.targets[0]))}


class Links(ast.NodeTransformer):
    """Holds one tree for all files. In it, `model.energy` is a single name, which `origin` follows to its file."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        trees = {part: layout.tree_of(part) for part in layout.parts}
        for part in layout.parts[:-1]:
            trees[part].body = [statement for statement in trees[part].body if not is_main_guard(statement)]
        self.tree = ast.Module([statement for tree in trees.values() for statement in tree.body], [])
        self.internal: set[ast.AST] = set()  # the imported names that lead to another part
        self.targets: dict[tuple[Part, str], tuple[Part, str]] = {}
        self.globals: dict[Part, set[str]] = {}
        if len(trees) == 1:
            return
        modules = {part.file: part for part in layout.parts[:-1]}
        for part, tree in trees.items():
            self.globals[part] = set(_globals_of(tree))
            for alias, file, name in _links(tree, part.file, modules, layout.candidate.script.parent):
                self.internal.add(alias)
                self.targets[part, alias.asname or alias.name] = modules[file], name
        imported = {target for target, _ in self.targets.values()}
        self.dynamic = [part for part in reversed(modules.values()) if part not in imported] or layout.parts[:-1]
        self.loaded = _loaded_names(self.tree)
        self.visit(self.tree)

    def _member(self, name: str, part: Part) -> tuple[Part, str] | None:
        """Return the file and the name that `a.b` stands for, if `a` is one of the user's modules."""
        owner, _, member = name.rpartition(".")
        module, rest = self._followed(owner, part) if owner else (part, name)
        if not rest:
            return (module, member) if member in self.globals[module] else None
        holders = (other for other in self.dynamic if owner in self.loaded and member in self.globals[other])
        return next(((holder, member) for holder in holders), None)

    def _followed(self, name: str, part: Part, steps: int = 8) -> tuple[Part, str]:
        target = self.targets.get((part, name)) or self._member(name, part)
        if target is None and name not in self.globals[part]:  # as after `from model import *`
            target = next(((x, name) for x in reversed(self.globals) if name in self.globals[x]), None)
        if target is None or not steps:  # imports can run in a circle
            return part, name
        return self._followed(target[1], target[0], steps - 1) if target[1] else target

    def origin(self, name: str, at: ast.AST) -> tuple[Part, str]:
        """Return the file that a global name comes from, and its name there."""
        part = self.layout.part_of(at)
        return self._followed(name, part) if self.globals else (part, name)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if (name := dotted(node)) and self._member(name, self.layout.part_of(node)):
            return ast.copy_location(ast.Name(name, node.ctx), node)
        return self.generic_visit(node)
