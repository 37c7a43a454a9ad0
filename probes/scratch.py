"""The folder in which the trials of one command write."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .errors import UsageError
from .harness.records import Record

# A trial that fails with less than this left has failed for that, even if it could not say so.
LEAST_FREE_BYTES = 100_000

_NO_ROOM = re.compile("No space left on device|Disk quota exceeded|No usable temporary directory")


def _full(folder: object) -> UsageError:
    return UsageError(f"There is no room for the trials in {folder}. Make some, or set TMPDIR to another disk.")


@contextlib.contextmanager
def space() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="tc-optimize-") as folder:
            yield Path(folder).resolve()
    except OSError as error:
        if _NO_ROOM.search(str(error)):
            raise _full(tempfile.tempdir or "the temporary folder") from error
        raise


def require_room(folder: Path, record: Record) -> None:
    """Otherwise the script, or a candidate, would be blamed."""
    is_full = _NO_ROOM.search(record.message) or shutil.disk_usage(folder).free < LEAST_FREE_BYTES
    if is_full and record.ending != "finished":
        raise _full(folder.parent)
