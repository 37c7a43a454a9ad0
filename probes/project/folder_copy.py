"""Lets a copy of one of the user's folders stand in for the folder itself."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path


def link_entries(folder: Path, copy: Path) -> None:
    """Put a link into `copy` for each entry of `folder` that it lacks."""
    copy.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        for name in set(os.listdir(folder)) - set(os.listdir(copy)):
            (copy / name).symlink_to(folder / name)


@dataclass(frozen=True)
class Mirror:
    """Under `root`, the copy has the folder's whole path. `harness/mirror.py` is the trial's side of it."""

    root: Path
    folder: Path
    cwd: Path  # the user's

    def place_of(self, path: Path) -> Path:
        return self.root / path.relative_to(path.anchor)

    def surround(self) -> None:
        """Link what lies around the copy on this machine, so that relative paths which leave it still arrive."""
        self.place_of(self.cwd).mkdir(parents=True, exist_ok=True)
        for outer in {*self.folder.parents, self.cwd, *self.cwd.parents}:
            if not outer.is_relative_to(self.folder):
                link_entries(outer, self.place_of(outer))

    def argument(self, word: str) -> str:
        """Point an argument that names a file of the folder, also as `--name=PATH`, at its copy."""
        name, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
        return f"{name}{equals}{self.root}{value}" if Path(value).is_relative_to(self.folder) else word
