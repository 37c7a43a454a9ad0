"""Writes the outputs beside the script, and never over something that the user has edited."""

import contextlib
import fcntl
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...probes.errors import UsageError
from ...probes.harness.capture.notebook_cells import is_notebook
from ...probes.project import notebook
from ...probes.project.candidate import Candidate
from ...probes.timing.ab_test import Measurement
from ...rewriters.editing.bundle_runtime import PACKAGE
from ...rewriters.rules.contraction import _tree_file
from ...rewriters.source_text import Source
from ..results import saved_seconds
from ..versions import RankedProposal
from .checksums import (
    checksum,
    is_unedited,
    is_unedited_notebook,
    notebook_with_checksum,
    with_checksum,
    without_checksum,
)
from .in_place import Contents, as_patch, changed_files, runtime_parents
from .module_copies import owner_of, with_copies, without_copies
from .receipt import Receipt, checksum_of
from .runtime_folder import RuntimeFolder

_DRAFTS = ".tc-optimize-drafts"
_TESTS_FOR_EDITS = {".json": _tree_file.is_unedited, ".ipynb": is_unedited_notebook}


def _finished(content: bytes, changes: Sequence[tuple[RankedProposal, Measurement]]) -> bytes:
    source = Source(content)
    text = source.text
    for lead, measured in changes:
        ratios = f"staging {measured.staging.estimate:.1f}x, steady state {measured.steady.estimate:.1f}x"
        if measured.before.unfinished:
            ratios = "without it, the script did not get past staging"
        elif lead.together:
            ratios += ", together with the other changes"
        elif lead.rule.saves_set_up:
            ratios = f"{saved_seconds(measured):.1f} s of set-up"
        line = re.compile(rf"(?m)^([ \t]*){re.escape(lead.proposal.comment)}(?=\r?\n)(?!\s*# Measured)")
        text = line.sub(rf"\g<0>{source.newline}\1# Measured gain: {ratios}.", text, count=1)
    return with_checksum(text.encode(source.encoding), newline=source.newline)


def finished_script(best: Candidate, changes: Sequence[tuple[RankedProposal, Measurement]]) -> Candidate:
    """Return the best version, with each change's measured trade-off added to its comment."""
    best = with_copies(best)
    modules = {name: _finished(content, changes) for name, content in best.modules.items()}
    return Candidate(best.script, _finished(best.source, changes), best.files, modules)


class Outputs:
    def __init__(
        self, script: Path, force: bool, html: bool = False, python: str = sys.executable, depth: int = 0
    ) -> None:
        """`depth` is the number of packages around a script that is run with -m. The runtime goes above them."""
        self.script = script
        self.folder = script.parent
        self.notebook = script.read_bytes() if is_notebook(script.name) else None  # Jupyter may save it meanwhile
        self.optimized = script.with_name(f"{script.stem}_optimized{'.ipynb' if self.notebook else '.py'}")
        self.report = script.with_name(f"{script.stem}_report.md")
        self.page = self.report.with_suffix(".html")
        self.html = html
        self.force = force
        self.runtime = RuntimeFolder(script.parents[depth], python)
        self.depth = depth
        self._started, self._script_checksum = time.time(), checksum_of(script)

    def check(self) -> None:
        """Fail before the search, not after it."""
        if not os.access(self.folder, os.W_OK):
            raise UsageError(f"{self.folder} is read-only, and the outputs go beside the script. Copy it elsewhere.")
        trees = self.folder / _tree_file.name_for(self.script)
        self.runtime.check(self.force)
        for path in (self.optimized, self.report, trees, *([self.page] if self.html else [])):
            self._check(path)
        for path in self._earlier_copies():
            self._check(path, owner_of(path.read_bytes()))

    def _earlier_copies(self) -> list[Path]:
        try:
            return [self.folder / name for name in Candidate.read(self.optimized).copies.values()]
        except UsageError:  # there is no earlier output, or it has lost a copy
            return []

    def _check(self, path: Path, owner: str | None = None) -> None:
        if path.is_dir():
            raise UsageError(f"{path} is a folder, and an output needs that name. Rename it.")
        if self.force or not path.exists():
            return
        content = path.read_bytes()
        if not _TESTS_FOR_EDITS.get(path.suffix, is_unedited)(content):
            raise UsageError(f"{path} has edits that would be lost. Rename it, or pass --force to replace it.")
        if path.suffix == ".py" and (other := owner_of(content)) not in (None, owner):
            raise UsageError(f"The optimized version of {other} needs {path}. Pass --force to replace it all the same.")

    def _was_edited(self, module: str) -> bool:
        return self._started < (self.folder / module).stat().st_mtime <= time.time()

    def _receipt(self, files: dict[Path, bytes], modules: Sequence[str]) -> str:
        """`modules` are all that the script loaded, since the verdict rests on the unchanged ones too."""
        present = [name for name in modules if (self.folder / name).is_file()]
        checksums = {name: "edited" if self._was_edited(name) else checksum_of(self.folder / name) for name in present}
        checksums[self.script.name] = self._script_checksum
        for path, content in files.items():
            code = notebook.script_of(content) if is_notebook(path.name) else content
            checksums[os.path.relpath(path, self.folder)] = checksum(code)
        return Receipt(checksums, self.depth).as_comment()

    def _runtime_changes(self, delivered: Candidate | None) -> tuple[dict[Path, bytes], list[Path]]:
        return self.runtime.changes(delivered.files if delivered else {})

    def _require_unedited(self, delivered: Candidate) -> None:
        for name in delivered.modules:
            if self._was_edited(name):
                raise UsageError(f"{name} was edited during the search, so its copy is out of date. Run again.")

    def _files_of(self, delivered: Candidate) -> dict[Path, bytes]:
        self._require_unedited(delivered)
        files = {name: content for name, content in delivered.files.items() if not name.startswith(f"{PACKAGE}/")}
        files |= {delivered.copies[name]: content for name, content in delivered.modules.items()}
        script = delivered.source
        if self.notebook:
            script = notebook_with_checksum(notebook.with_script(self.notebook, without_checksum(script) + b"\n"))
        return {self.folder / name: content for name, content in files.items()} | {self.optimized: script}

    @contextlib.contextmanager
    def _drafts(self) -> Iterator[Path]:
        """Open a folder that only one run uses at a time, and clear what a killed run has left in it."""
        drafts, lock = self.folder / _DRAFTS, os.open(self.folder, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # some cluster file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            shutil.rmtree(drafts, ignore_errors=True)
            drafts.mkdir()
            yield drafts
        finally:
            shutil.rmtree(drafts, ignore_errors=True)
            os.close(lock)

    def write(self, report: str, delivered: Candidate | None, page: str = "", modules: Sequence[str] = ()) -> None:
        """Write everything in full before anything is replaced, and the script after all that it needs."""
        files = self._files_of(delivered) if delivered else {}
        report += self._receipt(files, modules) if delivered else ""
        for path, text in ({self.report: report} | ({self.page: page} if page else {})).items():
            files[path] = with_checksum(text.encode(errors="backslashreplace"), "<!-- {} -->")
        try:
            with self._drafts() as folder:
                self.check()
                shared, outdated = self._runtime_changes(delivered)
                drafts = {path: folder / str(index) for index, path in enumerate([*shared, *files])}
                for path, content in shared.items():
                    drafts[path].write_bytes(content)
                for path, content in files.items():
                    self._check(path, owner_of(content))
                    drafts[path].write_bytes(content)
                    # They hold the user's code, so they are no more readable than the script.
                    drafts[path].chmod(
                        self.script.stat().st_mode & (0o777 if path == self.optimized else 0o666) | 0o200
                    )
                if delivered:  # an earlier one was not verified with the new files
                    self.optimized.unlink(missing_ok=True)
                for path, draft in drafts.items():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(draft, path)
                for path in outdated:
                    path.unlink()
                if delivered:
                    self.runtime.add_engine()
        except OSError as error:
            raise UsageError(f"The outputs cannot be written: {error}. Make room, and run again.") from error


class PatchOutputs(Outputs):
    """For tests, which run the user's own modules. So the changes come as one patch, with the runtime in it."""

    def __init__(self, test_file: Path, force: bool, html: bool, python: str) -> None:
        super().__init__(test_file, force, html, python)
        self.optimized, self.python = self.optimized.with_suffix(".patch"), python

    def _receipt(self, files: dict[Path, bytes], modules: Sequence[str]) -> str:
        return ""

    def _runtime_changes(self, delivered: Candidate | None) -> tuple[dict[Path, bytes], list[Path]]:
        return {}, []

    def _files_of(self, delivered: Candidate) -> dict[Path, bytes]:
        self._require_unedited(delivered)
        changed = changed_files(without_copies(delivered, self.script.name))
        changed.pop(self.script.resolve(), None)  # the search never edits it, but its user may have
        contents: Contents = dict(changed)
        for parent in sorted(runtime_parents(changed, Path.cwd())):
            written, outdated = RuntimeFolder(parent, self.python).changes(delivered.files)
            contents |= written | dict.fromkeys(outdated)
        return {self.optimized: with_checksum(as_patch(contents) + b"\n# Pass this file to git apply.")}
