"""Tells the trial's own folders from the user's, and names the user's files alike in every trial."""

import os

from ..determinism.random_names import stable_name
from ..protocol import FILES_FOLDER, TrialPlan
from . import folder_copy

# Libraries keep their caches and settings in these folders of the home.
_OF_LIBRARIES = (".cache", ".config", ".keras", ".nv")
_NEVER_OUTPUTS = {"__pycache__", ".git", "tc_runtime"}


def is_under(path: str, *folders: str) -> bool:
    return os.path.join(path, "").startswith(tuple(os.path.join(folder, "") for folder in folders))


class Places:
    def __init__(self, plan: TrialPlan) -> None:
        self.root = os.path.join(plan.scratch, FILES_FOLDER)  # receives the script's writes, under their whole paths
        self.writable = [plan.scratch, os.environ["MPLCONFIGDIR"], *filter(None, [plan.cache])]
        self.project = (folder_copy.plain(os.path.dirname(plan.script)), folder_copy.plain(os.getcwd()))
        caches = [*(os.path.expanduser(f"~/{name}") for name in _OF_LIBRARIES), os.environ.get("XDG_CACHE_HOME")]
        self.caches = [x for x in map(os.path.realpath, filter(None, caches)) if not is_under(self.project[0], x)]

    def is_private(self, path: str) -> bool:
        """Tell a path that belongs to the trial or to the system, and is used as it is."""
        return is_under(path, *self.writable, "/dev", "/proc", "/sys") and not is_under(path, self.root, "/dev/shm")

    def is_output(self, path: str) -> bool:
        """Tell a file that the user would look at from one that a library keeps for itself."""
        is_semaphore = path.startswith(("/dev/shm/sem.", "/dev/shm/psm_"))
        parts = self.name_of(path, 0).split(os.sep)
        return not (is_semaphore or is_under(folder_copy.plain(path), *self.caches) or _NEVER_OUTPUTS & {*parts})

    def name_of(self, path: str, pid: int) -> str:
        path = folder_copy.plain(path)
        inside = [folder for folder in self.project if is_under(path, folder)]
        return stable_name(os.path.relpath(path, inside[0]) if inside else path, pid)
