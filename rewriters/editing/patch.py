"""Collects one change to a script, with the imports and helpers that it needs."""

import ast
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from ..analysis.program import HELPER_MARK, Program, walk
from ..declined import Declined
from ..source_text import Edit, Located, Source, indented
from .bundle_runtime import PACKAGE, runtime_files

_SNIPPETS = Path(__file__).parents[1] / "snippets"
_USUAL_NAMES = {"numpy": "np", "jax.numpy": "jnp", "tensorcircuit": "tc"}


def _named(name: str, known: str) -> str:
    return name if known == name else f"{name} as {known}"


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
        self.provided: dict[str, str] = {}  # by name, the import or the helper that the new code needs

    def fresh(self, wanted: str) -> str:
        """Return a name that the script does not use yet, as close to `wanted` as possible."""
        wanted = wanted.replace(".", "_")
        options = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
        name = next(option for option in options if option not in self.taken)
        self.taken.add(name)
        return name

    def replace(self, node: Located, text: str) -> None:
        self.edits.append(self.source.replacing(node, text))

    def wrap(self, node: Located, function: str) -> None:
        """Pass a node to a function. Unlike `replace`, this leaves room for edits within the node."""
        start, stop = self.source.start(node), self.source.stop(node)
        self.edits += [Edit(start, start, f"{function}("), Edit(stop, stop, ")")]

    def add_keyword(self, call: ast.Call, text: str) -> None:
        stop = max([*map(self.source.stop, call.args), *map(self.source.stop, call.keywords)], default=0)
        # Not after the last argument itself, which may stand in brackets of its own.
        closing = self.source.stop(call) - 1
        has_comma = not stop or "," in re.sub(r"#.*", "", self.source.text[stop:closing])
        self.edits.append(Edit(closing, closing, text if has_comma else f", {text}"))

    def set_option(self, call: ast.Call, name: str, value: object, given: ast.expr | None) -> None:
        """Replace the value that a call is `given` for an option, or else add the option."""
        if given:
            self.replace(given, str(value))
        else:
            self.add_keyword(call, f"{name}={value}")

    def _span(self, statement: ast.stmt) -> tuple[int, int]:
        if not self.source.stands_alone(statement):
            raise Declined(f"line {statement.lineno} holds several statements")
        return self.source.span(statement)

    def replace_statement(self, statement: ast.stmt, text: str) -> None:
        """Replace a statement and the comments above it. Empty text removes it."""
        lines = indented(text, self.source.indentation(statement)) + "\n" if text else ""
        start, stop = self._span(statement)
        if not text and re.search(r"(:|\n)[ \t\r]*\n\Z", self.source.text[:start]):
            stop += len(re.match(r"(?:[ \t\r]*\n)*", self.source.text[stop:])[0])  # type: ignore[index]
        self.edits.append(Edit(start, stop, lines))

    def replace_statements(self, nodes: Sequence[ast.AST], text: str) -> None:
        """Replace the neighbouring statements that hold `nodes`, and keep the comments above them."""
        first, last = (self.program.statement_of(x) for x in (nodes[0], nodes[-1]))
        if not (self.source.stands_alone(first) and self.source.stands_alone(last)):
            raise Declined(f"line {first.lineno} holds several statements")
        lines = indented(text, self.source.indentation(first)).lstrip()
        self.edits.append(Edit(self.source.start(first), self.source.stop(last), lines))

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
        """Return a header such as `def f():` or `if x:` with an indented body; empty parts are left out."""
        return "\n".join([header, *(indented(part, self.program.indent) for part in body if part)])

    def block(self, statements: Sequence[ast.stmt], edits: Sequence[Edit] = ()) -> str:
        """Return the text of statements that are to be indented anew."""
        texts: list[ast.expr] = [*walk(statements, ast.Constant), *walk(statements, ast.JoinedStr)]
        for text in texts:
            code, is_used = self.source.code(text), not isinstance(self.program.parents[text], ast.Expr)
            if is_used and "\n" in code and re.search("'''|\"\"\"", code):
                raise Declined(f"indenting would change the text that starts at line {text.lineno}")
        return self.source.block(statements, edits)

    def _imports_above(self, anchor: ast.stmt) -> list[ast.stmt]:
        earlier = self.program.tree.body[: self.program.tree.body.index(anchor)]
        imports = [statement for statement in earlier if isinstance(statement, ast.Import | ast.ImportFrom)]
        return [statement for statement in imports if self.program.in_same_file(statement, anchor)]

    def _add_import(self, text: str, anchor: ast.stmt) -> None:
        # Not before TensorCircuit's own import: scripts set os.environ above that.
        imports = self._imports_above(anchor)
        after = [x for x in imports if "tensorcircuit" in ast.unparse(x)][-1:] or imports[-1:]
        start = self.source.span(after[0])[1] if after else self._span(anchor)[0]
        self.edits.append(Edit(start, start, text + "\n"))

    def _imported(self, name: str, usual: str, statement: Callable[[str], str]) -> str:
        meanings, part = self.program.imports_by_file, self.program.layout.part_of(self.anchor)
        for alias in walk(self._imports_above(self.anchor), ast.alias):
            known = alias.asname or alias.name
            if meanings.get((part, known)) == name and known not in self.program.assigned:
                self.modules.setdefault(name, known)
        if name not in self.modules:
            is_usual = {meaning for (_, known), meaning in meanings.items() if known == usual} == {name}
            self.modules[name] = usual if is_usual else self.fresh(usual)
            self._add_import(statement(self.modules[name]), self.anchor)
        self.provided[self.modules[name]] = statement(self.modules[name])
        return self.modules[name]

    def finished(self) -> tuple[Edit, ...]:
        """Return the edits, with the imports and snippets that each other edited file needs."""
        program, layout, added = self.program, self.program.layout, Patch(self.program, self.anchor)
        for part in dict.fromkeys(map(layout.part_holding, self.edits)):
            if part is layout.part_of(self.anchor):
                continue
            edits = [edit for edit in self.edits if layout.part_holding(edit) is part]
            body = [x for x in program.tree.body if layout.part_of(x) is part]
            first = next((x for x in body if self.source.stop(x) >= min(edit.start for edit in edits)), body[-1])
            text = " ".join(edit.text for edit in edits)
            # Backwards, since a helper needs imports of its own.
            for name, code in reversed(self.provided.items()):
                if re.search(rf"(?<![\w.]){name}\b", text) and name not in program.links.globals[part]:
                    added.insert_before(first, code) if "\n" in code else added._add_import(code, first)
                    text += code
        return (*reversed(added.edits), *self._without_unused_imports())

    def _without_unused_imports(self) -> list[Edit]:
        """All imports start out in the anchor's file, also those that only the edits of another file need."""
        layout = self.program.layout
        own = [edit for edit in self.edits if layout.part_holding(edit) is layout.part_of(self.anchor)]
        if len(own) == len(self.edits):
            return self.edits
        imports = {f"{code}\n": name for name, code in self.provided.items() if "\n" not in code}
        text = " ".join(edit.text for edit in own if edit.text not in imports)
        unused = [x for x in own if x.text in imports and not re.search(rf"(?<![\w.]){imports[x.text]}\b", text)]
        return [edit for edit in self.edits if edit not in unused]

    def module(self, name: str) -> str:
        """Return the script's name for a module, and import the module if the script has not."""
        return self._imported(name, _USUAL_NAMES.get(name, name), lambda known: f"import {_named(name, known)}")

    def runtime(self, name: str, usual: str = "") -> str:
        """Import a public name of the runtime, and return what the script calls it."""
        self.files |= runtime_files()
        return self._imported(
            f"{PACKAGE}.{name}", usual or name, lambda known: f"from {PACKAGE} import {_named(name, known)}"
        )

    def inline(self, file: str) -> str:
        """Copy the one function of a file in `snippets/` into the script, and return its name there."""
        source = Source((_SNIPPETS / f"{file}.py").read_bytes())
        *imports, function = ast.parse(source.text).body
        assert isinstance(function, ast.FunctionDef)
        if present := self._helpers().get(ast.get_docstring(function) or ""):
            return present
        aliases = walk([statement for statement in imports if isinstance(statement, ast.Import)], ast.alias)
        names = {alias.asname or alias.name: self.module(alias.name) for alias in aliases}
        names[function.name] = self.fresh(function.name)
        self.provided[names[function.name]] = self._plain(source, function, names)
        self.insert_before(self.anchor, self.provided[names[function.name]])
        return names[function.name]

    def _helpers(self) -> dict[str, str]:
        """Return the names of the snippets that are already in the script, by their docstrings."""
        own = [x for x in self.program.tree.body if self.program.in_same_file(x, self.anchor)]
        definitions = [x for x in own if isinstance(x, ast.FunctionDef)]
        texts = {x.name: ast.get_docstring(x) or "" for x in definitions}
        return {text.removesuffix(HELPER_MARK).strip(): name for name, text in texts.items() if HELPER_MARK in text}

    def _plain(self, source: Source, definition: ast.FunctionDef, names: dict[str, str]) -> str:
        """Return a snippet without annotations, marked as added, in the script's names and indentation."""
        edits = [source.replacing(x, names[x.id]) for x in walk(definition, ast.Name) if x.id in names]
        for argument in walk(definition, ast.arg):
            stop = source.stop(argument)
            has_default = source.text.startswith(" = ", stop)
            edits.append(
                Edit(
                    source.start(argument),
                    stop + (len(" = ") if has_default else 0),
                    argument.arg + ("=" if has_default else ""),
                )
            )
        for function in walk(definition, ast.FunctionDef):
            if function.returns:
                edits.append(Edit(source.start(function.returns) - len(" -> "), source.stop(function.returns), ""))
        end = source.stop(definition.body[0]) - len('"""')
        edits.append(Edit(end, end, f"\n\n    {HELPER_MARK}\n    "))
        text = source.block([definition], edits).replace(f"def {definition.name}(", f"def {names[definition.name]}(")
        return re.sub(r"(?m)^(?:    )+", lambda match: self.program.indent * (len(match[0]) // 4), text)
