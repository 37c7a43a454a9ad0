"""Which lines of the working tree are new since it branched from a commit."""

import difflib
import os
import subprocess
from pathlib import Path

from ...probes.errors import UsageError
from ...probes.project.git_checkout import repository_of


class Baseline:
    """The last commit that HEAD shares with a ref, in the repository that holds a path."""

    def __init__(self, ref: str, path: Path) -> None:
        if not (root := repository_of(path.resolve())):
            raise UsageError(f"{path} is in no git repository. Review it without --diff.")
        self.root = root
        remedy = f"{ref!r} is no commit that shares a history with HEAD in {root}. "
        remedy += "Check the name; in a shallow clone, run git fetch --unshallow."
        self.commit = self._git("merge-base", "--end-of-options", ref, "HEAD", remedy=remedy).decode().strip()
        untracked = self._names("ls-files", "-z", "--others", "--exclude-standard")
        self._old_names: dict[Path, str | None] = {root / name: None for name in untracked}
        words = iter(self._names("diff", "-z", "--name-status", "--find-renames", "--diff-filter=d", self.commit, "--"))
        for status, name in zip(words, words, strict=True):
            self._old_names[root / (next(words) if status[0] == "R" else name)] = None if status == "A" else name

    def _git(self, *words: str, remedy: str = "Review without --diff.") -> bytes:
        try:
            done = subprocess.run(["git", "-C", self.root, *words], capture_output=True, stdin=subprocess.DEVNULL)
        except FileNotFoundError as error:
            raise UsageError("--diff needs git. Install it, or review without --diff.") from error
        if done.returncode:
            raise UsageError(f"{remedy} (git {words[0]}: {os.fsdecode(done.stderr).strip() or 'no result'})")
        return done.stdout

    def _names(self, *words: str) -> list[str]:
        return os.fsdecode(self._git(*words)).split("\0")[:-1]

    def has_changed(self, path: Path) -> bool:
        """Tell whether a file has changed. One that Git ignores, or that is in a submodule, has not."""
        return Path(os.path.realpath(path)) in self._old_names

    def content(self, path: Path) -> bytes:
        """Return a changed file as the commit has it, which is empty for a new one."""
        name = self._old_names[path.resolve()]
        return self._git("cat-file", "blob", f"{self.commit}:{name}") if name else b""


def changed_lines(before: list[str], after: list[str]) -> set[int]:
    kept = difflib.SequenceMatcher(None, before, after).get_matching_blocks()
    return set(range(1, len(after) + 1)).difference(*(range(x.b + 1, x.b + x.size + 1) for x in kept))
