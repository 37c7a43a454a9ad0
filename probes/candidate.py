"""A version of the user's program."""

import ast
import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from .errors import UsageError

# Far above any hand-written script; the source analysis would take minutes on more.
LARGEST_SCRIPT_BYTES = 1_000_000


@dataclass(frozen=True)
class Candidate:
    script: Path  # where it runs from: its __file__, and the folder of its modules and data
    source: bytes
    files: dict[str, bytes] = field(default_factory=dict)  # modules that it brings, by relative path

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    def __hash__(self) -> int:
        return hash(self.source)

    def tree_of(self, file: str) -> ast.Module:
        """The syntax of the script or of a module beside it."""
        path = self.script.parent / file
        return ast.parse(self.source if path == self.script else path.read_bytes())

    @classmethod
    def read(cls, path: Path) -> "Candidate":
        if not path.is_file():
            raise UsageError(f"{path} is not a file. Give the path of a Python script.")
        if path.suffix == ".ipynb":
            raise UsageError(f"{path} is a notebook. Export it as a Python script first.")
        if path.stat().st_size > LARGEST_SCRIPT_BYTES:
            raise UsageError(
                f"{path} is larger than the limit of {LARGEST_SCRIPT_BYTES:,} bytes. "
                "Move its data into a file that it loads."
            )
        try:
            source = path.read_bytes()
            compile(source, str(path), "exec", dont_inherit=True)
        except OSError as error:
            raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
        except SyntaxError as error:
            place = f"{path}, line {error.lineno}" if error.lineno else path
            raise UsageError(f"{place}: {error.msg}. Fix that, so that Python can run the script.") from error
        return cls(path.parent.resolve() / path.name, source)
