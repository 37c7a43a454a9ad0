"""What the user's own files hold once the verified changes are put into them, and that as a patch for `git apply`."""

import difflib
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ...probes.project import notebook
from ...probes.project.candidate import Candidate
from ...probes.project.git_checkout import repository_of
from ...rewriters.editing.bundle_runtime import PACKAGE

Contents = dict[Path, bytes | None]  # None deletes a file

_IMPORTS_RUNTIME = re.compile(rf"\bfrom {PACKAGE} import ".encode())


def with_line_ends_of(old: bytes, new: bytes) -> bytes:
    """Keep the bytes of each unchanged line and of the file's end. New lines end as the first line does."""
    bodies = [content.rstrip(b"\r\n") for content in (old, new)]
    found = re.search(rb"\r\n?|\n", old)
    newline = found[0] if found else b"\n"
    whole = (bodies[0] + newline).splitlines(keepends=True)
    before, after = (body.splitlines() for body in bodies)
    lines: list[bytes] = []
    for kind, start, stop, new_start, new_stop in difflib.SequenceMatcher(None, before, after).get_opcodes():
        lines += whole[start:stop] if kind == "equal" else [line + newline for line in after[new_start:new_stop]]
    return b"".join(lines).rstrip(b"\r\n") + old[len(bodies[0]) :]


def changed_files(plain: Candidate) -> dict[Path, bytes]:
    """Return the files that differ from a version without copies. A link stands for the file that it leads to."""
    changed = {}
    for name, new in ({plain.script.name: plain.source} | plain.modules).items():
        path = (plain.script.parent / name).resolve()
        old = path.read_bytes()
        if plain.is_notebook and name == plain.script.name:
            if new.split() == notebook.script_of(old).split():
                continue
            document = notebook.with_script(old, new + b"\n")
            new = json.dumps(document, indent=1, ensure_ascii=False).encode(errors="backslashreplace")
        if (new := with_line_ends_of(old, new)) != old:
            changed[path] = new
    return changed


def runtime_parents(changed: dict[Path, bytes], usual: Path) -> set[Path]:
    """Return the folders that need the runtime, so that the files import it whichever program loads them.

    It goes beside a file's top-level package. `usual` is the folder from which the script imports.
    """

    def parent_for(path: Path) -> Path:
        top = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
        return usual if top == path.parent and path.is_relative_to(usual) else top

    return {parent_for(path) for path, content in changed.items() if _IMPORTS_RUNTIME.search(content)}


def _quoted(name: str) -> bytes:
    """Write a name as Git does."""
    if re.fullmatch(r"[\w./+-]+", name, re.ASCII):
        return name.encode()
    return b'"%s"' % re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % found[0][0], os.fsencode(name))


def _diff(name: str, old: bytes | None, new: bytes | None) -> Iterator[bytes]:
    before, after = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    yield b"diff --git %s %s\n" % (before, after)
    if old is None or new is None:
        yield b"%s file mode 100644\n" % (b"new" if old is None else b"deleted")
    names = b"/dev/null" if old is None else before, b"/dev/null" if new is None else after
    sides = (io.BytesIO(content or b"").readlines() for content in (old, new))
    for line in difflib.diff_bytes(difflib.unified_diff, next(sides), next(sides), *names):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def as_patch(contents: Contents) -> bytes:
    """Paths are from the top of the repository or, without one, from the working folder or a folder above it."""
    first = next(iter(contents), Path.cwd())
    root = os.path.commonpath([repository_of(first) or Path.cwd(), *(path.parent for path in contents)])
    olds = {path: path.read_bytes() if path.exists() else None for path in contents}
    diffs = (_diff(path.relative_to(root).as_posix(), olds[path], new) for path, new in contents.items())
    return b"".join(line for diff in diffs for line in diff)
