"""Collects one change to a script, with the imports and helpers that it needs."""

import ast
import itertools
import re
from collections.abc import Callable

from .cargo import KERNELS, files_for, folder_for
from .program import HELPER_MARK, Program, walk
from .source import Edit, Located, Source, indented

_USUAL_NAMES = {"numpy": "np", "jax.numpy": "jnp", "tensorcircuit": "tc"}


def _named(name: str, known: str) -> str:
    return name if known == name else f"{name} as {known}"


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
        self.files: dict[str, bytes] = {}

    def fresh(self, wanted: str) -> str:
        options = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
        name = next(option for option in options if option not in self.taken)
        self.taken.add(name)
        return name

    def replace(self, node: Located, text: str) -> None:
        self.edits.append(self.source.replacing(node, text))

    def add_keyword(self, call: ast.Call, text: str) -> None:
        stop = max([*map(self.source.stop, call.args), *map(self.source.stop, call.keywords)], default=0)
        # Not after the last argument itself, which may stand in brackets of its own.
        closing = self.source.stop(call) - 1
        has_comma = not stop or "," in re.sub(r"#.*", "", self.source.text[stop:closing])
        self.edits.append(Edit(closing, closing, text if has_comma else f", {text}"))

    def _span(self, statement: ast.stmt) -> tuple[int, int]:
        if not self.source.stands_alone(statement):
            raise Declined(f"line {statement.lineno} holds several statements")
        return self.source.span(statement)

    def replace_statement(self, statement: ast.stmt, text: str) -> None:
        """With no text, remove it."""
        lines = indented(text, self.source.indentation(statement)) + "\n" if text else ""
        start, stop = self._span(statement)
        if not text and re.search(r"(:|\n)[ \t\r]*\n\Z", self.source.text[:start]):
            stop += len(re.match(r"(?:[ \t\r]*\n)*", self.source.text[stop:])[0])  # type: ignore[index]
        self.edits.append(Edit(start, stop, lines))

    def insert_before(self, statement: ast.stmt, text: str) -> None:
        start, indentation = self._span(statement)[0], self.source.indentation(statement)
        if re.search(r"(?m)^(def|class) ", text) or isinstance(statement, ast.FunctionDef | ast.ClassDef):
            blank = 1 if indentation else 2
            above = self.source.text[:start]
            present = above[len(above.rstrip()) :].count("\n") - 1
            opens_block = above.rstrip().endswith(":")
            text = "\n" * (0 if opens_block else max(0, blank - present)) + text + "\n" * blank
        self.edits.append(Edit(start, start, indented(text, indentation) + "\n"))

    def insert_after(self, statement: ast.stmt, text: str) -> None:
        stop = self._span(statement)[1]
        opening = "" if self.source.text[:stop].endswith(("\n", "\r")) else "\n"
        self.edits.append(Edit(stop, stop, opening + indented(text, self.source.indentation(statement)) + "\n"))

    def function(self, header: str, *body: str) -> str:
        return "\n".join([header, *(indented(part, self.program.indent) for part in body if part)])

    @property
    def _imports(self) -> list[ast.stmt]:
        earlier = self.program.tree.body[: self.program.tree.body.index(self.anchor)]
        return [statement for statement in earlier if isinstance(statement, ast.Import | ast.ImportFrom)]

    def _add_import(self, text: str) -> None:
        # Not before TensorCircuit's own import: scripts set os.environ above that.
        after = [x for x in self._imports if "tensorcircuit" in ast.unparse(x)][-1:] or self._imports[-1:]
        start = self.source.span(after[0])[1] if after else self._span(self.anchor)[0]
        self.edits.append(Edit(start, start, text + "\n"))

    def _imported(self, name: str, usual: str, statement: Callable[[str], str]) -> str:
        for alias in walk(self._imports, ast.alias):
            known = alias.asname or alias.name
            rebound = any(x.id == known and isinstance(x.ctx, ast.Store) for x in walk(self.program.tree, ast.Name))
            if self.program.imports.get(known) == name and not rebound:
                return known
        if name not in self.modules:
            self.modules[name] = usual if self.program.imports.get(usual) == name else self.fresh(usual)
            self._add_import(statement(self.modules[name]))
        return self.modules[name]

    def module(self, name: str) -> str:
        """What to call a module, which is imported if the script has not."""
        return self._imported(name, _USUAL_NAMES.get(name, name), lambda known: f"import {_named(name, known)}")

    def kernel(self, file: str, name: str, usual: str = "") -> str:
        """What to call a definition in `kernels/`, whose files go into a folder beside the script."""
        package = folder_for(self.program.candidate.script)
        self.files |= {f"{package}/{path}": content for path, content in files_for(file).items()}
        module = f"{package}.{file}"
        return self._imported(
            f"{module}.{name}", usual or name, lambda known: f"from {module} import {_named(name, known)}"
        )

    def inline(self, file: str) -> str:
        """Copy the one function of a short file in `kernels/` into the script, and return its name there."""
        source = Source((KERNELS / f"{file}.py").read_bytes())
        *imports, function = ast.parse(source.text).body
        assert isinstance(function, ast.FunctionDef)
        if present := self._helpers().get(ast.get_docstring(function) or ""):
            return present
        aliases = walk([statement for statement in imports if isinstance(statement, ast.Import)], ast.alias)
        names = {alias.asname or alias.name: self.module(alias.name) for alias in aliases}
        names[function.name] = self.fresh(function.name)
        self.insert_before(self.anchor, self._plain(source, function, names))
        return names[function.name]

    def _helpers(self) -> dict[str, str]:
        """Those already in the script, by their docstrings."""
        definitions = [x for x in self.program.tree.body if isinstance(x, ast.FunctionDef)]
        texts = {x.name: ast.get_docstring(x) or "" for x in definitions}
        return {text.removesuffix(HELPER_MARK).strip(): name for name, text in texts.items() if HELPER_MARK in text}

    def _plain(self, source: Source, definition: ast.FunctionDef, names: dict[str, str]) -> str:
        """Without annotations, marked as added, and in the script's names and indentation."""
        edits = [source.replacing(x, names[x.id]) for x in walk(definition, ast.Name) if x.id in names]
        for argument in walk(definition, ast.arg):
            stop = source.stop(argument)
            has_default = source.text.startswith(" = ", stop)
            edits.append(
                Edit(source.start(argument), stop + len(" = ") * has_default, argument.arg + "=" * has_default)
            )
        for function in walk(definition, ast.FunctionDef):
            if function.returns:
                edits.append(Edit(source.start(function.returns) - len(" -> "), source.stop(function.returns), ""))
        end = source.stop(definition.body[0]) - len('"""')
        edits.append(Edit(end, end, f"\n\n    {HELPER_MARK}\n    "))
        text = source.block([definition], edits).replace(f"def {definition.name}(", f"def {names[definition.name]}(")
        return re.sub(r"(?m)^(?:    )+", lambda match: self.program.indent * (len(match[0]) // 4), text)
