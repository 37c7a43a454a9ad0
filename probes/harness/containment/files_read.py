"""Notes the files that the script looks at, so that a cached trial can be told from an outdated one."""

import os
import sys
from types import FrameType

from .. import user_frames
from . import folder_copy
from .file_calls import Use
from .places import Places


def _is_for_the_script(frame: FrameType | None) -> bool:
    """Leave out importing and the search for plug-ins, which look into every folder on the path."""
    while frame is not None and not user_frames.is_user(frame):
        if "importlib" in user_frames.module_of(frame):
            return False
        frame = frame.f_back
    return frame is not None


class Inputs:
    def __init__(self, places: Places) -> None:
        self.places = places
        self.paths: set[str] = set()  # also of missing files; a folder that was listed ends in a slash

    def note(self, path: str, use: Use) -> str:
        if use in ("read", "list", "change") and _is_for_the_script(sys._getframe()):
            whole = folder_copy.plain(os.path.abspath(path))
            if not self.places.is_private(whole):
                self.paths.add(os.path.join(whole, "") if use == "list" else whole)
        return path
