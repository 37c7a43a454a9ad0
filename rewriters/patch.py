"""Collects one change to a script, with the imports and helpers that it needs."""

import ast
import itertools
import re
from pathlib import Path

from .program import HELPER_MARK, Program, walk
from .source import Edit, Located, Source, indented

KERNELS = Path(__file__).with_name("kernels")
_USUAL_NAMES = {"numpy": "np", "jax.numpy": "jnp", "tensorcircuit": "tc"}


class Declined(Exception):
    """The place cannot be rewritten safely; the message says why."""


class Patch:
    def __init__(self, program: Program, at: ast.AST) -> None:
        """`at` is the earliest place that the patch will touch."""
        self.program = program
        self.source = program.source
        self.anchor = program.top_statement_of(at)
        self.edits: list[Edit] = []
        self.taken = set(program.names)
        self.modules: dict[str, str] = {}

    def fresh(self, wanted: str) -> str:
        options = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
        name = next(option for option in options if option not in self.taken)
        self.taken.add(name)
        return name

    def replace(self, node: Located, text: str) -> None:
        self.edits.append(self.source.replacing(node, text))

    def _span(self, statement: ast.stmt) -> tuple[int, int]:
        if not self.source.stands_alone(statement):
            raise Declined(f"line {statement.lineno} holds several statements")
        return self.source.span(statement)

    def replace_statement(self, statement: ast.stmt, text: str) -> None:
        """With no text, remove it."""
        lines = indented(text, self.source.indentation(statement)) + "\n" if text else ""
        self.edits.append(Edit(*self._span(statement), lines))

    def insert_before(self, statement: ast.stmt, text: str) -> None:
        start, indentation = self._span(statement)[0], self.source.indentation(statement)
        if re.search(r"(?m)^(def|class) ", text) or isinstance(statement, ast.FunctionDef | ast.ClassDef):
            blank = 1 if indentation else 2
            above = self.source.text[:start]
            present = above[len(above.rstrip()) :].count("\n") - 1
            opens_block = above.rstrip().endswith(":")
            text = "\n" * (0 if opens_block else max(0, blank - present)) + text + "\n" * blank
        self.edits.append(Edit(start, start, indented(text, indentation) + "\n"))

    def function(self, header: str, *body: str) -> str:
        return "\n".join([header, *(indented(part, self.program.indent) for part in body if part)])

    def module(self, name: str) -> str:
        """What to call a module, which is imported if the script has not."""
        earlier = self.program.tree.body[: self.program.tree.body.index(self.anchor)]
        imports = [statement for statement in earlier if isinstance(statement, ast.Import | ast.ImportFrom)]
        for alias in walk(imports, ast.alias):
            known = alias.asname or alias.name
            rebound = any(x.id == known and isinstance(x.ctx, ast.Store) for x in walk(self.program.tree, ast.Name))
            if self.program.imports.get(known) == name and not rebound:
                return known
        if name not in self.modules:
            usual = _USUAL_NAMES.get(name, name)
            known = self.modules[name] = usual if self.program.imports.get(usual) == name else self.fresh(usual)
            # Not before TensorCircuit's own import: scripts set os.environ above that.
            after = [x for x in imports if "tensorcircuit" in ast.unparse(x)][:1] or imports[-1:]
            start = self.source.span(after[0])[1] if after else self._span(self.anchor)[0]
            self.edits.append(Edit(start, start, f"import {name}{f' as {known}' * (known != name)}\n"))
        return self.modules[name]

    def inline(self, *kernels: str) -> dict[str, str]:
        """Copy the definitions of files in `kernels/` into the script. Returns the names that they have there."""
        names: dict[str, str] = {}
        for kernel in kernels:
            source = Source((KERNELS / f"{kernel}.py").read_bytes())
            tree = ast.parse(source.text)
            definitions = [x for x in tree.body if isinstance(x, ast.FunctionDef | ast.ClassDef)]
            for alias in walk([x for x in tree.body if isinstance(x, ast.Import)], ast.alias):
                names[alias.asname or alias.name] = self.module(alias.name)
            present = self._helpers()
            marks = {x: f"{ast.get_docstring(x)}" for x in definitions}
            names |= {x.name: present.get(marks[x]) or self.fresh(x.name) for x in definitions}
            texts = [self._plain(source, x, names) for x in definitions if marks[x] not in present]
            if texts:
                self.insert_before(self.anchor, "\n\n\n".join(texts))
        return names

    def _helpers(self) -> dict[str, str]:
        """Those already in the script, by their docstrings."""
        definitions = [x for x in self.program.tree.body if isinstance(x, ast.FunctionDef | ast.ClassDef)]
        texts = {x.name: ast.get_docstring(x) or "" for x in definitions}
        return {text.removesuffix(HELPER_MARK).strip(): name for name, text in texts.items() if HELPER_MARK in text}

    def _plain(self, source: Source, definition: ast.FunctionDef | ast.ClassDef, names: dict[str, str]) -> str:
        """Without annotations, marked as added, and in the script's names and indentation."""
        edits = [source.replacing(x, names[x.id]) for x in walk(definition, ast.Name) if x.id in names]
        for argument in walk(definition, ast.arg):
            if argument.annotation:
                default = 3 * source.text.startswith(" = ", source.stop(argument))
                edits.append(Edit(source.start(argument), source.stop(argument) + default, argument.arg + "=" * bool(default)))
        for function in walk(definition, ast.FunctionDef):
            if function.returns:
                edits.append(Edit(source.start(function.returns) - len(" -> "), source.stop(function.returns), ""))
        end = source.stop(definition.body[0]) - len('"""')
        one_line = definition.body[0].lineno == definition.body[0].end_lineno
        edits.append(Edit(end, end, f" {HELPER_MARK}" if one_line else f"{HELPER_MARK}\n    "))
        text = source.block([definition], edits)
        text = re.sub(rf"(?m)^(def|class) {definition.name}\b", rf"\1 {names[definition.name]}", text)
        return re.sub(r"(?m)^(?:    )+", lambda match: self.program.indent * (len(match[0]) // 4), text)
