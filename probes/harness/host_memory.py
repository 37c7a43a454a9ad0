"""The memory that this process may use: the machine's, or less under a cgroup, as in Slurm and in containers."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MEMBERSHIPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Cgroup:
    folder: Path
    limit: int
    is_version_1: bool

    def available_bytes(self) -> int:
        """Cached files count as used, but the kernel gives their memory back before it ends a process."""
        usage, prefix = ("memory.usage_in_bytes", "total_") if self.is_version_1 else ("memory.current", "")
        try:
            counts = dict(map(str.split, (self.folder / "memory.stat").read_text().splitlines()))
            cached = sum(int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
            return max(0, self.limit - int((self.folder / usage).read_text()) + cached)
        except (OSError, ValueError):
            return self.limit


def _physical_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def limiting_cgroups() -> Iterator[Cgroup]:
    """Yield this process's group and those above it, if they have a limit. Slurm sets it on the job, not the task."""
    for line in MEMBERSHIPS.read_text(errors="surrogateescape").splitlines() if MEMBERSHIPS.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        own, files = Path(name.lstrip("/")), ["memory.limit_in_bytes"] if controllers else ["memory.max", "memory.high"]
        # In a container only the last of these folders may exist, and is then the container's own group.
        for path in (CGROUPS / controllers / group / file for group in (own, *own.parents) for file in files):
            with contextlib.suppress(OSError, ValueError):  # "max" means no limit
                if (limit := int(path.read_text())) < _physical_bytes():
                    yield Cgroup(path.parent, limit, bool(controllers))


def total_bytes() -> int:
    return min([_physical_bytes(), *(group.limit for group in limiting_cgroups())])


def volunteer_for_oom_killer() -> None:
    """If memory runs out, have Linux end this process and its children before any other."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
