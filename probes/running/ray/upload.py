"""Packs a script's folder for its way to the nodes of a cluster."""

import io
import itertools
import tarfile
from pathlib import Path

from ...errors import UsageError

# It is unpacked for every trial, which should take well under the time of the trial's imports.
LARGEST_FOLDER_BYTES = 100_000_000
MOST_FILES = 10_000
_LEFT_OUT = (".git", "__pycache__", ".tc-optimize-run")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def pack(folder: Path) -> bytes:
    """Pack a folder. Links stay links, so that large data can lie on a file system that the nodes share."""
    archive, count = io.BytesIO(), itertools.count(1)

    def admit(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        path = folder / member.name
        is_environment = member.isdir() and any((path / mark).exists() for mark in _ENVIRONMENT_MARKS)
        if path != folder and (path.name in _LEFT_OUT or is_environment or member.isdev()):
            return None
        if archive.tell() + member.size > LARGEST_FOLDER_BYTES or next(count) > MOST_FILES:
            raise UsageError(
                f"The script's folder travels to the cluster, and {folder} is over the limit of "
                f"{LARGEST_FOLDER_BYTES // 10**6} MB or {MOST_FILES:,} files (reached at {member.name}). "
                "Give the script a folder of its own, and link to large data on a file system that the nodes share."
            )
        if member.isdir():
            member.mode |= 0o700  # or the node could not remove its copy
        return member

    try:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.add(folder, ".", filter=admit)
    except OSError as error:
        raise UsageError(
            f"{error.filename} cannot be sent to the cluster: {error.strerror}. Move it out of the script's folder."
        ) from error
    return archive.getvalue()
