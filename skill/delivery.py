"""Writes the outputs beside the script, and never over something that the user has edited."""

import contextlib
import fcntl
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..probes import notebook
from ..probes.candidate import Candidate
from ..probes.errors import UsageError
from ..probes.harness.cells import is_notebook
from ..probes.timing import Measurement
from ..rewriters import tree_files
from ..rewriters.cargo import folder_for
from ..rewriters.source import Source
from .agenda import Lead
from .copies import owner_of, with_copies
from .results import saved_seconds
from .seals import is_unedited, is_unedited_notebook, sealed, sealed_notebook, unsealed

_DRAFTS = ".tc-optimize-drafts"
_TESTS_FOR_EDITS = {".json": tree_files.is_unedited, ".ipynb": is_unedited_notebook}


def _finished(content: bytes, changes: Sequence[tuple[Lead, Measurement]]) -> bytes:
    source = Source(content)
    text = source.text
    for lead, measured in changes:
        ratios = f"staging {measured.staging.estimate:.1f}x, steady state {measured.steady.estimate:.1f}x"
        if lead.together:
            ratios += ", together with the other changes"
        elif lead.rule.saves_set_up:
            ratios = f"{saved_seconds(measured):.1f} s of set-up"
        elif lead.rule.saves_imports:
            ratios = f"{measured.before.imports - measured.after.imports:.1f} s"
        line = re.compile(rf"(?m)^([ \t]*){re.escape(lead.proposal.comment)}(?=\r?\n)(?!\s*# Measured)")
        text = line.sub(rf"\g<0>{source.newline}\1# Measured gain: {ratios}.", text, count=1)
    return sealed(text.encode(source.encoding), newline=source.newline)


def finished_script(best: Candidate, changes: Sequence[tuple[Lead, Measurement]]) -> Candidate:
    """The best version, with each change's measured trade-off added to its comment."""
    best = with_copies(best)
    files = {name: sealed(content) if name.endswith(".py") else content for name, content in best.files.items()}
    modules = {name: _finished(content, changes) for name, content in best.modules.items()}
    return Candidate(best.script, _finished(best.source, changes), files, modules)


class Outputs:
    def __init__(self, script: Path, force: bool, html: bool = False) -> None:
        self.script = script
        self.folder = script.parent
        self.notebook = script.read_bytes() if is_notebook(script.name) else None  # Jupyter may save it meanwhile
        self.optimized = script.with_name(f"{script.stem}_optimized{'.ipynb' if self.notebook else '.py'}")
        self.report = script.with_name(f"{script.stem}_report.md")
        self.page = self.report.with_suffix(".html")
        self.html = html
        self.force = force

    def check(self) -> None:
        """Fail before the search, not after it."""
        if not os.access(self.folder, os.W_OK):
            raise UsageError(f"{self.folder} is read-only, and the outputs go beside the script. Copy it elsewhere.")
        trees = self.folder / tree_files.name_for(self.script)
        kernels = (self.folder / folder_for(self.script)).glob("*.py")
        for path in (self.optimized, self.report, *[self.page] * self.html, trees, *kernels):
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

    def _files_of(self, delivered: Candidate) -> dict[Path, bytes]:
        files = delivered.files | {delivered.copies[name]: content for name, content in delivered.modules.items()}
        script = delivered.source
        if self.notebook:
            script = sealed_notebook(notebook.with_script(self.notebook, unsealed(script) + b"\n"))
        return {self.folder / name: content for name, content in files.items()} | {self.optimized: script}

    @contextlib.contextmanager
    def _drafts(self) -> Iterator[Path]:
        """A folder for one run at a time, which also clears what a killed run has left in it."""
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

    def write(self, report: str, delivered: Candidate | None, page: str = "") -> None:
        """Everything is written in full before anything is replaced, and the script after all that it needs."""
        files = self._files_of(delivered) if delivered else {}
        for path, text in ({self.report: report} | ({self.page: page} if page else {})).items():
            files[path] = sealed(text.encode(errors="backslashreplace"), "<!-- {} -->")
        try:
            with self._drafts() as folder:
                self.check()
                drafts = {path: folder / str(index) for index, path in enumerate(files)}
                for path, draft in drafts.items():
                    self._check(path, owner_of(files[path]))
                    draft.write_bytes(files[path])
                    # They hold the user's code, so they are no more readable than the script.
                    draft.chmod(self.script.stat().st_mode & (0o777 if path == self.optimized else 0o666) | 0o200)
                if delivered:  # an earlier one was not verified with the new files
                    self.optimized.unlink(missing_ok=True)
                for path, draft in drafts.items():
                    path.parent.mkdir(exist_ok=True)
                    shutil.move(draft, path)
        except OSError as error:
            raise UsageError(f"The outputs cannot be written: {error}. Make room, and run again.") from error
