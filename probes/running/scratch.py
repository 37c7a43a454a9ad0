"""The folder in which the trials of one command write."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..errors import UsageError
from ..harness.protocol import Record

# A trial that fails with less than this left has failed for that, even if it could not say so.
LEAST_FREE_BYTES = 100_000

_NO_ROOM = re.compile("No space left on device|Disk quota exceeded|No usable temporary directory")


def _full(folder: object) -> UsageError:
    return UsageError(f"There is no room for the trials in {folder}. Make some, or set TMPDIR to another disk.")


@contextlib.contextmanager
def space() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="tc-optimize-") as folder:
            try:
                yield Path(folder).resolve()
            finally:
                remove(Path(folder))
    except OSError as error:
        if _NO_ROOM.search(str(error)):
            raise _full(tempfile.tempdir or "the temporary folder") from error
        raise


def remove(*folders: Path) -> None:
    """Delete folders, also where a script or an overlay has taken away the right to. No link is followed."""
    for top in folders:
        for folder, names, _ in os.walk(top):
            for path in (Path(folder, name) for name in names if not Path(folder, name).is_symlink()):
                path.chmod(0o700)
        shutil.rmtree(top, ignore_errors=True)


def require_room(folder: Path, record: Record) -> None:
    """Report a full disk as such, since the script or a candidate would otherwise be blamed."""
    is_full = _NO_ROOM.search(record.message) or shutil.disk_usage(folder).free < LEAST_FREE_BYTES
    if is_full and record.ending != "finished":
        raise _full(folder.parent)
