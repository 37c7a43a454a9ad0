"""Notes what only the script's process knows about the files that it writes, for the process that reads them back."""

import contextlib
import io
import os
import pickle
import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..containment import folder_copy
from ..containment.file_calls import FileCalls
from ..protocol import OTHER_STDOUT_FILE
from .printed_text import Line

# The numbers of a longer text file are compared as they are printed, and all at once.
LONGEST_TEXT_BY_LINE = 1_000_000

_NOTES_FILE = "file notes"


@dataclass(frozen=True)
class FileNote:
    text: str = ""  # that was seen going into the file
    lines: list[Line] = field(default_factory=list)  # that text, with its numbers as they were before rounding
    is_described: bool = False  # `lines` and the other outputs tell all that it holds, as for a log or a plot


def save_notes(scratch: str, notes: dict[str, FileNote]) -> None:
    Path(scratch, _NOTES_FILE).write_bytes(pickle.dumps(notes))


def load_notes(scratch: str) -> dict[str, FileNote]:
    path = Path(scratch, _NOTES_FILE)
    return dict(pickle.loads(path.read_bytes())) if path.exists() else {}


def split_stdout(scratch: str) -> None:
    """Send all that passes the tap of `sys.stdout` by, from workers, other programs or native code, to another file."""
    stream: Any = sys.stdout
    own, pid = os.dup(1), os.getpid()
    os.dup2(os.open(Path(scratch, OTHER_STDOUT_FILE), os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)

    def write(text: str) -> int:
        if os.getpid() != pid:
            return io.TextIOWrapper.write(stream, text)
        os.write(own, str.encode(text, stream.encoding, stream.errors))
        stream.tap(text)
        return len(text)

    vars(stream)["write"] = write


class OpenedFiles:
    """Sees each file that the script opens for writing, and taps those of text."""

    def __init__(self, calls: FileCalls) -> None:
        self.calls = calls
        self.paths: list[str] = []  # as the user would name them, once for each opening
        self.streams: weakref.WeakSet[Any] = weakref.WeakSet()

    def watch(self, tapped: Callable[[str, Any], Any]) -> None:
        def on_open(stream: Any, path: str) -> Any:
            if self.calls.is_private(path):
                return stream
            self.paths.append(path := folder_copy.plain(path))
            if isinstance(stream, io.TextIOWrapper):
                stream = tapped(path, stream)
                stream.tap = _limited(stream.tap)
            self.streams.add(stream)
            return stream

        self.calls.on_open = on_open

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        """Inside, nothing is written. Functions that are replayed must not add to the script's files."""
        streams, self.calls.is_muted = list(self.streams), True
        for stream in streams:
            vars(stream)["write"] = lambda data: len(data) if isinstance(data, str) else memoryview(data).nbytes
        try:
            yield
        finally:
            self.calls.is_muted = False
            for stream in streams:
                del vars(stream)["write"]


def _limited(tap: Callable[[str], None]) -> Callable[[str], None]:
    room = LONGEST_TEXT_BY_LINE

    def limited(text: str) -> None:
        nonlocal room
        if (room := room - len(text)) >= 0:
            tap(text)

    return limited
