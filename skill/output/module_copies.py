"""Optimized copies of the user's modules: their names, and the lines by which the script loads them."""

import ast
import json
import os
import re
from pathlib import Path

from ...probes.errors import UsageError
from ...probes.project.candidate import Candidate
from ...rewriters.analysis.program import Program, last_name
from ...rewriters.editing.patch import Patch
from ...rewriters.source_text import Edit, Source
from .checksums import checksum, without_checksum

_OWNER = re.compile(rb"(?m)^# This copy belongs to the optimized version of (.*?)\.\r?$")
_COMMENT = "# Your modules stay as they are, and these copies run in their place."
_LOADER = re.compile(r"from \w+ import use_copies\b.*\s+" + re.escape(_COMMENT) + r"\s+use_copies.*\n?(\r?\n)?")


def owner_of(content: bytes) -> str | None:
    found = _OWNER.search(content)
    return found[1].decode(errors="replace") if found else None


def _script_from(script: Path, module: str) -> str:
    return json.dumps(os.path.relpath(script, (script.parent / module).parent))


def _name_for(script: Path, module: str) -> str:
    """Name a module's copy. Two scripts may share a module, and each is verified only with its own copy."""
    usual = f"{os.path.splitext(module)[0]}_optimized.py"
    path = script.parent / usual
    is_free = not path.exists() or (path.is_file() and owner_of(path.read_bytes()) == _script_from(script, module))
    return usual if is_free and module != f"{script.stem}.py" else f"{usual[:-3]}_for_{script.stem}.py"


def _owned(content: bytes, owner: str) -> bytes:
    newline = Source(content).newline
    line = f"{2 * newline}# This copy belongs to the optimized version of {owner}."
    return without_checksum(_OWNER.sub(b"", without_checksum(content))) + line.encode()


def with_copies(version: Candidate) -> Candidate:
    """Return a version that loads its changed modules itself, and stops if their originals are edited."""
    if not version.modules:
        return version
    script, program = version.script, Program(version)
    table = json.dumps({module: _name_for(script, module) for module in version.modules})
    checksums = json.dumps({module: checksum((script.parent / module).read_bytes()) for module in version.modules})
    arguments = f"{table}{'' if version.is_notebook else ', __file__'}, checksums={checksums}"
    if version.table_of_copies:
        call = next(x for x in program.own(ast.Call) if last_name(x.func).startswith("use_copies"))
        if not call.keywords:
            raise UsageError(f"{script.name} cannot notice edits to your modules. Optimize its original instead.")
        edits, files = [program.source.replacing(call, f"{last_name(call.func)}({arguments})")], {}
    else:
        body = program.tree.body[ast.get_docstring(program.tree) is not None :]
        first = next(x for x in body if getattr(x, "module", "") != "__future__")
        patch = Patch(program, first)
        loading = f"{patch.runtime('use_copies')}({arguments})"
        start = program.source.span(first)[0]
        lines = f"\n{_COMMENT}\n{loading}\n\n"
        edits, files = [*patch.edits, Edit(start, start, lines)], patch.files
    modules = {name: _owned(content, _script_from(script, name)) for name, content in version.modules.items()}
    return Candidate(script, program.source.edited(edits), version.files | files, modules)


def without_copies(version: Candidate, name: str) -> Candidate:
    """Return a delivered version as it would stand in the user's own files, with the script under this name."""
    script = Source(without_checksum(version.source))
    source = _LOADER.sub("", script.text, count=1).encode(script.encoding)
    modules = {module: _OWNER.sub(b"", without_checksum(content)) for module, content in version.modules.items()}
    plain = Candidate(version.script.with_name(name), source, version.files, modules)
    if plain.table_of_copies:
        raise UsageError(f"{name} already loads optimized copies of modules. Optimize its original instead.")
    return plain
