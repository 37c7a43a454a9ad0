"""Writes the outputs beside the script, and never over something that the user has edited."""

import hashlib
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..probes.candidate import Candidate
from ..probes.errors import UsageError
from ..probes.timing import Measurement
from ..rewriters import tree_files
from ..rewriters.cargo import folder_for
from ..rewriters.source import Source
from .agenda import Lead
from .results import saved_seconds

_SEAL = re.compile(rb"(?m)^(?:#|<!--) Written by tc-optimize, checksum (\w{12})(?: -->)?\s*\Z")


def _checksum(content: bytes) -> str:
    # Git and editors change line ends without anybody's editing.
    return hashlib.sha256(b"\n".join(content.splitlines())).hexdigest()[:12]


def sealed(content: bytes, form: str = "# {}", newline: str = "\n") -> bytes:
    """With a last line by which a later run can tell that nobody has edited the file."""
    content = _SEAL.sub(b"", content).rstrip(b"\r\n") + 2 * newline.encode()
    return content + (form.format(f"Written by tc-optimize, checksum {_checksum(content)}") + newline).encode()


def is_unedited(content: bytes) -> bool:
    seal = _SEAL.search(content)
    return seal is not None and seal[1].decode() == _checksum(content[: seal.start()])


def finished_script(best: Candidate, changes: Sequence[tuple[Lead, Measurement]]) -> Candidate:
    """The best version, with each change's measured trade-off added to its comment."""
    source = Source(best.source)
    text = source.text
    for lead, measured in changes:
        ratios = f"staging {measured.staging.estimate:.1f}x, steady state {measured.steady.estimate:.1f}x"
        if lead.together:
            ratios += ", together with the other changes"
        elif lead.rule.saves_set_up:
            ratios = f"{saved_seconds(measured):.1f} s of set-up"
        elif lead.rule.saves_imports:
            ratios = f"{measured.before.total - measured.after.total:.1f} s"
        line = re.compile(rf"(?m)^([ \t]*){re.escape(lead.proposal.comment)}(?=\r?\n)(?!\s*# Measured)")
        text = line.sub(rf"\g<0>{source.newline}\1# Measured gain: {ratios}.", text, count=1)
    files = {name: sealed(content) if name.endswith(".py") else content for name, content in best.files.items()}
    return Candidate(best.script, sealed(text.encode(source.encoding), newline=source.newline), files)


class Outputs:
    def __init__(self, script: Path, force: bool) -> None:
        self.script = script
        self.optimized = script.with_name(f"{script.stem}_optimized.py")
        self.report = script.with_name(f"{script.stem}_report.md")
        self.force = force

    def check(self) -> None:
        """Fail before the search, not after it."""
        folder = self.script.parent
        if not os.access(folder, os.W_OK):
            raise UsageError(f"{folder} is read-only, and the outputs go beside the script. Copy it elsewhere.")
        trees = folder / tree_files.name_for(self.script)
        for path in (self.optimized, self.report, trees, *(folder / folder_for(self.script)).glob("*.py")):
            self._check(path)

    def _check(self, path: Path) -> None:
        if path.is_dir():
            raise UsageError(f"{path} is a folder, and an output needs that name. Rename it.")
        is_intact = tree_files.is_unedited if path.suffix == ".json" else is_unedited
        if path.exists() and not self.force and not is_intact(path.read_bytes()):
            raise UsageError(f"{path} has edits that would be lost. Rename it, or pass --force to replace it.")

    def write(self, report: str, delivered: Candidate | None) -> None:
        """Everything is written in full before anything is replaced, and the script after its kernels."""
        files = {self.script.parent / name: content for name, content in delivered.files.items()} if delivered else {}
        files |= {self.optimized: delivered.source} if delivered else {}
        files[self.report] = sealed(report.encode(errors="backslashreplace"), "<!-- {} -->")
        self.check()
        try:
            with tempfile.TemporaryDirectory(prefix=".tc-optimize-", dir=self.script.parent) as folder:
                drafts = {path: Path(folder, str(index)) for index, path in enumerate(files)}
                for path, draft in drafts.items():
                    draft.write_bytes(files[path])
                    # They hold the user's code, so they are no more readable than the script.
                    draft.chmod(self.script.stat().st_mode & (0o777 if path == self.optimized else 0o666) | 0o200)
                for path, draft in drafts.items():
                    path.parent.mkdir(exist_ok=True)
                    draft.replace(path)
        except OSError as error:
            raise UsageError(f"The outputs cannot be written: {error}. Make room, and run again.") from error
