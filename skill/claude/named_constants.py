"""The numbers that a script's author has named, which a proposal must keep and must stay right for."""

import ast
import contextlib
import dataclasses
import random
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from ...probes.errors import UsageError
from ...probes.project.candidate import Candidate
from ...rewriters.analysis.dataflow import dataflow_of
from ...rewriters.analysis.program import Program, is_call_of, walk

Key = tuple[str, str]  # the function or class, empty at the top level, and the name

# Downwards, so that a probability stays one. Each number gets its own factor, so that equal ones part.
FACTORS = (0.88, 0.97)
_SEEDERS = "seed default_rng RandomState Random PRNGKey key set_random_state get_random_state manual_seed set_seed"


def _literal(node: ast.AST | None) -> ast.expr | None:
    number = node.operand if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) else node
    is_number = isinstance(number, ast.Constant) and type(number.value) in (int, float)
    return node if is_number and isinstance(node, ast.expr) else None


def _given(program: Program, binding: ast.AST) -> ast.AST | None:
    """Find what an assignment or a default gives to a name."""
    parent = program.parents[binding]
    if isinstance(parent, ast.Assign | ast.AnnAssign):
        return parent.value
    if isinstance(parent, ast.arguments):
        pairs = [*zip(reversed(parent.posonlyargs + parent.args), reversed(parent.defaults), strict=False)]
        keywords = zip(parent.kwonlyargs, parent.kw_defaults, strict=True)
        return next((default for name, default in (*pairs, *keywords) if name is binding), None)
    if isinstance(parent, ast.Tuple) and isinstance(values := _given(program, parent), ast.Tuple):
        is_plain = not walk([parent, values], ast.Starred)
        return next(
            (x for name, x in zip(parent.elts, values.elts, strict=False) if name is binding and is_plain), None
        )
    return None


def named_numbers(program: Program) -> dict[Key, ast.expr | None]:
    """Return every name, with its literal if it is bound once and to a plain number."""
    found: dict[Key, list[ast.AST | None]] = defaultdict(list)
    for variable, bindings in dataflow_of(program).bindings.items():
        if isinstance(variable.scope, ast.Module | ast.FunctionDef | ast.ClassDef):
            found[getattr(variable.scope, "name", ""), variable.name] += [_given(program, x) for x in bindings]
    for call in walk(program.tree, ast.Call):
        if is_call_of(call, "add_argument") and call.args:
            found["", ast.unparse(call.args[0])] += [x.value for x in call.keywords if x.arg == "default"]
    return {key: _literal(values[0]) if len(values) == 1 else None for key, values in found.items()}


def settings_of(original: Program, parent: Program) -> dict[Key, str]:
    """Return the author's named numbers that the best version still has. Those that a change added may be tuned."""
    authors = named_numbers(original)
    return {key: ast.unparse(node) for key, node in named_numbers(parent).items() if node and authors.get(key)}


def _other_values(program: Program, keys: Collection[Key]) -> dict[Key, tuple[ast.expr, float]]:
    """Choose other values for real numbers and seeds. Other integers are sizes, and stay."""
    found = {}
    for key, node in named_numbers(program).items():
        if node and key in keys:
            value, factor = ast.literal_eval(node), random.Random(repr(key)).uniform(*FACTORS)
            if isinstance(value, float):
                found[key] = node, value * factor or 1 - factor
            elif "seed" in key[1].lower():
                found[key] = node, value + 1
    return found


def overrides_of(script: Path, files: Iterable[str]) -> dict[str, str]:
    """Return, by module, statements that give its top-level numbers other values."""
    found = {}
    for file in files:
        name = ".".join(Path(file).with_suffix("").parts).removesuffix(".__init__")
        if file != script.name and all(part.isidentifier() for part in name.split(".")):
            with contextlib.suppress(UsageError):  # it is gone, or too large to analyse
                module = Program(Candidate.read(script.parent / file))
                keys = [key for key in named_numbers(module) if not key[0] and key[1].isidentifier()]
                lines = [f"_module.{key[1]} = {x!r}; " for key, (_, x) in _other_values(module, keys).items()]
                found[name] = f"import {name} as _module; {''.join(lines)}" if lines else ""
    return found


def _imported_by(node: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)]


def perturbed(program: Program, keys: Collection[Key], overrides: dict[str, str]) -> Candidate:
    """Give a script other seeds, and other values for these names and for the numbers of its modules."""
    source, values = program.source, dict(_other_values(program, keys).values())
    for call in (call for call in walk(program.tree, ast.Call) if is_call_of(call, *_SEEDERS.split())):
        for seed in [*call.args, *(x.value for x in call.keywords)][:1]:
            if isinstance(seed, ast.Constant) and isinstance(seed.value, int):
                values[seed] = seed.value + 1
    edits = [source.replacing(node, repr(value)) for node, value in values.items()]
    for node in (x for x in ast.walk(program.tree) if isinstance(x, ast.Import | ast.ImportFrom)):
        if statements := "".join(overrides.get(name, "") for name in _imported_by(node)):
            edits.append(source.replacing(node, statements + ast.unparse(node)))
    return dataclasses.replace(program.candidate, source=source.edited(edits))
