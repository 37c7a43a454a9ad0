"""Puts the verified changes of a search into the user's own files."""

import contextlib
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ..probes.errors import UsageError
from ..probes.project.candidate import Candidate
from ..rewriters.editing.bundle_runtime import PACKAGE
from .output.in_place import changed_files, runtime_parents
from .output.module_copies import without_copies
from .output.receipt import Receipt, checksum_of
from .output.runtime_folder import RuntimeFolder
from .output.write_files import Outputs


@dataclass(frozen=True)
class Application:
    changed: dict[Path, bytes]  # the user's files
    added: dict[Path, bytes]  # the runtime, where they would not find it
    runtimes: list[Path]  # the folders that they import
    needless: list[Path]  # the optimized script and its copies of modules


def prepare(script: Path) -> Application:
    """Check that all files are as the search left them, and change nothing."""
    if Candidate.read(script).copies:
        raise UsageError(f"{script} loads optimized copies of modules. Optimize its original, and apply that.")
    outputs = Outputs(script, force=False)
    if (receipt := Receipt.find(outputs.report)) is None or not outputs.optimized.exists():
        if (patch := outputs.optimized.with_suffix(".patch")).exists():
            raise UsageError(f"The changes for {script} are in {patch}. Pass that to git apply.")
        raise UsageError(
            f"No verified changes to {script} are waiting: that takes {outputs.optimized.name} and "
            f"{outputs.report.name} from one search. Run tc-optimize on the script first."
        )
    for name, expected in receipt.checksums.items():
        if checksum_of(script.parent / name) != expected:
            raise UsageError(
                f"{os.path.normpath(script.parent / name)} has changed since the search, so nothing was applied. "
                "Restore it, or run tc-optimize on the script again."
            )
    optimized = Candidate.read(outputs.optimized)
    changed = changed_files(without_copies(optimized, script.name))
    usual = optimized.script.parents[receipt.depth]
    runtime, parents = RuntimeFolder(usual).written_files(), sorted(runtime_parents(changed, usual))
    lacking = [parent for parent in parents if RuntimeFolder(parent).version < RuntimeFolder(usual).version]
    for parent in lacking:
        RuntimeFolder(parent).check(force=False)
    added = {parent / PACKAGE / name: content for parent in lacking for name, content in runtime.items()}
    copies = [script.parent / name for name in optimized.copies.values()]
    return Application(changed, added, [x / PACKAGE for x in parents if runtime], [outputs.optimized, *copies])


def _draft(path: Path, content: bytes, stack: contextlib.ExitStack) -> Path:
    """Write a file on the disk of `path`, with its permissions and its group."""
    folder = next(parent for parent in path.parents if parent.exists())
    draft = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".tc-optimize-", dir=folder)), "draft")
    draft.write_bytes(content)
    if path.exists():
        with contextlib.suppress(PermissionError):  # only root may give a file away
            os.chown(draft, -1, path.stat().st_gid)
            os.chown(draft, path.stat().st_uid, -1)
        shutil.copystat(path, draft)
        os.utime(draft)
    return draft


def carry_out(application: Application) -> None:
    """Replace all files or none. Each is written in full first, and so is what it held, to go back to."""
    contents = application.added | application.changed
    try:
        with contextlib.ExitStack() as stack, contextlib.ExitStack() as undo:
            drafts = {path: _draft(path, content, stack) for path, content in contents.items()}
            backups = {path: _draft(path, path.read_bytes(), stack) for path in contents if path.exists()}
            for path, draft in drafts.items():
                for folder in reversed([parent for parent in path.parents if not parent.exists()]):
                    folder.mkdir()
                    undo.callback(folder.rmdir)
                os.replace(draft, path)
                undo.callback(os.replace, backups[path], path) if path in backups else undo.callback(path.unlink)
            undo.pop_all()
    except OSError as error:
        raise UsageError(f"Nothing was applied, since a file cannot be written: {error}.") from error
    for path in application.needless:
        path.unlink()
