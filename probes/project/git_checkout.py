"""Writes out a commit of the user's repository. Nothing in the repository changes."""

import importlib.util
import os
import py_compile
import subprocess
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from .folder_copy import Mirror, link_entries

_SUBMODULE_MODE, _FILE_MODE = "160000", "100"
# Git sets these for its hooks. They would turn a command for a submodule on the outer repository.
_OF_A_HOOK = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


def repository_of(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if os.path.exists(folder / ".git")), None)


def _git(folder: Path, *words: str, trouble: str, **variables: str) -> str:
    """Run Git and return its output. If it fails, `trouble` starts the error message."""
    environment = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK} | variables
    try:
        done = subprocess.run(
            ["git", "-C", folder, *words], env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except FileNotFoundError:
        raise UsageError("--base needs Git. Install it, and put it on the PATH.") from None
    if done.returncode:
        raise UsageError(f"{trouble}\n{os.fsdecode(done.stderr)}".strip())
    return os.fsdecode(done.stdout).removesuffix("\n")


@dataclass(frozen=True)
class Commit:
    top: Path  # of the working tree
    id: str

    @classmethod
    def find(cls, ref: str, folder: Path) -> "Commit":
        trouble = f"--base needs a script in a Git repository, and Git finds none at {folder}."
        top = Path(_git(folder, "rev-parse", "--show-toplevel", trouble=trouble))
        trouble = f"{top} has no commit {ref!r}. Check its name, or fetch it: a CI checkout often has only one commit."
        found = _git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", ref, trouble=trouble)
        return cls(top, _git(top, "rev-parse", "--verify", "--quiet", f"{found}^{{commit}}", trouble=trouble))

    def mirror(self, root: Path) -> Mirror:
        """Write the commit under `root`, as a copy that takes the place of the working tree."""
        mirror = Mirror(root, self.top, Path.cwd())
        self._write_to(mirror.place_of(self.top))
        mirror.surround()
        return mirror

    def _write_to(self, copy: Path) -> None:
        trouble = f"Commit {self.id[:12]} of {self.top} could not be checked out. If it is missing, fetch it."
        copy.mkdir(parents=True, exist_ok=True)
        # Unlike `git archive`, this keeps what is marked export-ignore; unlike `git worktree`, it leaves no trace.
        with tempfile.TemporaryDirectory() as folder:
            for words in (["read-tree", self.id], ["checkout-index", "--all", f"--prefix={copy}/"]):
                settings = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"]
                _git(self.top, *settings, *words, trouble=trouble, GIT_INDEX_FILE=f"{folder}/index")
        for entry in _git(self.top, "ls-tree", "-r", "-z", self.id, trouble=trouble).split("\0"):
            facts, _, name = entry.partition("\t")
            if facts.startswith(_SUBMODULE_MODE) and (self.top / name / ".git").exists():
                Commit(self.top / name, facts.split()[-1])._write_to(copy / name)
            elif facts.startswith(_FILE_MODE) and name.endswith(".py"):
                _compile_alike(self.top / name, copy / name)
        listing = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
        for name in [".git", *filter(None, _git(self.top, *listing, trouble=trouble).split("\0"))]:
            _share(self.top / name, copy / name)


def _compile_alike(module: Path, copy: Path) -> None:
    """Compile a copy if the module has bytecode. Trials write none, so one side would otherwise import faster."""
    if os.path.exists(importlib.util.cache_from_source(module)):
        with warnings.catch_warnings(action="ignore"):
            py_compile.compile(str(copy), quiet=2)


def _share(ignored: Path, link: Path) -> None:
    """Link what Git ignores, such as data. It belongs to no commit, so both sides have it."""
    # A folder that the commit has as a link may lead out of the copy.
    if ignored.name == "__pycache__" or link.resolve() != link:
        return
    if link.is_dir():
        link_entries(ignored, link)
    elif link.parent.is_dir() and not link.exists():
        link.symlink_to(ignored)
