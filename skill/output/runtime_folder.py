"""Decides what to write into the folder `tc_runtime`, which all optimized scripts of a directory share."""

import json
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from ...probes.errors import UsageError
from ...probes.running.interpreter import command_for
from ...rewriters import runtime
from ...rewriters.editing.bundle_runtime import PACKAGE
from .checksums import checksum

_MANIFEST = "checksums.json"
_BUILD = "engines/native/build.py"
_RUN_FILE = "import runpy; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
_PRECISIONS = ("float32", "float64")
# The copy that is installed with tc-optimize does not count, since an output must also run where that is not.
_QUESTION = """\
import importlib.util, os
ours, tool = (importlib.util.find_spec(name) for name in ("tc_runtime", "tc_optimize"))
roots = [os.path.dirname(os.path.dirname(x.origin)) if x and x.origin else None for x in (ours, tool)]
print(ours.origin if roots[0] not in (None, roots[1]) else "")
"""


def _version_in(path: Path) -> int:
    found = re.search(rb"(?m)^VERSION = (\d+)", path.read_bytes()) if path.is_file() else None
    return int(found[1]) if found else 0


def build_engine(python: str, source: Path | None = None) -> None:
    """Build the native engine ahead of time: in the user's cache, or in that of a written runtime.

    No trial then spends time on it. Where it cannot be built, the runtime itself falls back and says why.
    """
    script = (source or Path(runtime.__file__).parent) / _BUILD
    cache = [str(script.with_name("cache"))] if source else []
    quiet = subprocess.DEVNULL
    commands = (command_for(python, _RUN_FILE, str(script), real, *cache) for real in _PRECISIONS)
    for build in [subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) for command in commands]:
        build.wait()


class RuntimeFolder:
    def __init__(self, parent: Path, python: str = sys.executable) -> None:
        self.path, self._python = parent / PACKAGE, python

    def _checksums(self) -> dict[str, str]:
        """Return the files as they were written. A damaged list names none, so that all count as edited."""
        try:
            listed = json.loads((self.path / _MANIFEST).read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        return listed if isinstance(listed, dict) else {}

    def _present(self) -> dict[str, Path]:
        paths = (path for path in self.path.rglob("*") if path.is_file())
        return {path.relative_to(self.path).as_posix(): path for path in paths}

    @property
    def version(self) -> int:
        return _version_in(self.path / "__init__.py")

    def written_files(self) -> dict[str, bytes]:
        """Return what tc-optimize has put there, without the libraries built from it."""
        names = {*self._checksums(), _MANIFEST}
        return {name: path.read_bytes() for name, path in self._present().items() if name in names}

    def check(self, force: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path} is a file, and the runtime needs that name for a folder. Rename it.")
        checksums = self._checksums()
        for name, path in () if force else self._present().items():
            if (name in checksums or path.suffix == ".py") and checksums.get(name) != checksum(path.read_bytes()):
                raise UsageError(
                    f"{path} has edits that would be lost. Move {PACKAGE} away, or pass --force to replace it."
                )

    def _is_needless(self) -> bool:
        """Whether the script will find a newer runtime beside it, or this or a newer one elsewhere."""
        if self.path.exists():
            return self.version > runtime.VERSION
        answer = subprocess.run(command_for(self._python, _QUESTION), capture_output=True, text=True)
        return _version_in(Path(answer.stdout.strip())) >= runtime.VERSION

    def changes(self, files: Mapping[str, bytes]) -> tuple[dict[Path, bytes], list[Path]]:
        """Given the files that a script needs, return those of the runtime to write, and the old ones to delete."""
        own = {name.removeprefix(f"{PACKAGE}/"): x for name, x in files.items() if name.startswith(f"{PACKAGE}/")}
        if not own or self._is_needless():
            return {}, []
        own[_MANIFEST] = json.dumps({name: checksum(content) for name, content in own.items()}, indent=0).encode()
        present = self._present()
        changed = {
            self.path / name: x for name, x in own.items() if name not in present or present[name].read_bytes() != x
        }
        return changed, [present[name] for name in self._checksums().keys() & present.keys() - own.keys()]

    def add_engine(self) -> None:
        """Put the library for this machine beside the source, so that the first run need not build it."""
        if self.version == runtime.VERSION:
            build_engine(self._python, self.path)
