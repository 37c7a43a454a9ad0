"""Records the outputs of the script: printed and logged text, files, plots and assertions."""

import dataclasses
import functools
import io
import os
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from .. import user_frames
from ..containment.places import Places
from ..protocol import Item
from .file_notes import FileNote, OpenedFiles
from .number_table import Numbers
from .plots import contents_of, watch_plotting_calls
from .printed_text import Line, Unrounder

# What these write changes with the time. The messages of logging are recorded apart from it.
_RICH_DISPLAYS = ("rich.live", "rich.progress", "rich.status", "rich.logging")


class _Tapped(io.TextIOWrapper):
    tap: Callable[[str], None]

    def write(self, text: str) -> int:
        self.tap(text)
        return super().write(text)


def _writer() -> str:
    """Name the package whose code is writing, or return "script" for the user's code."""
    frame = sys._getframe(1)
    while frame.f_back and user_frames.module_of(frame) == user_frames.HARNESS:
        frame = frame.f_back
    if user_frames.is_user(frame):
        return "script"
    if user_frames.module_of(frame) == "rich":
        modules = {caller.f_globals.get("__name__") for caller, _ in traceback.walk_stack(frame)}
        return "script" if modules.isdisjoint(_RICH_DISPLAYS) else "rich"
    while frame.f_back and user_frames.module_of(frame) == "tqdm":
        if frame.f_code.co_name == "write" and "cls" in frame.f_code.co_varnames:  # tqdm.write
            return "script"
        if user_frames.module_of(frame.f_back) != "tqdm":
            break
        frame = frame.f_back
    return user_frames.module_of(frame)


class Outputs:
    def __init__(self, places: Places, numbers: Numbers, files: OpenedFiles) -> None:
        self.places, self.files = places, files
        self.numbers = numbers
        self.unrounder = Unrounder()
        self.items: list[Item] = []
        self.lines: dict[str, list[Line]] = defaultdict(list)
        self.unfinished: dict[str, str] = defaultdict(str)
        self.written: dict[str, list[str]] = defaultdict(list)
        self.described: set[str] = set()  # files whose contents were recorded as they were made
        self.logs: set[str] = set()  # files that `logging` wrote to
        self.open = True
        self.cut_at: tuple[int, dict[str, int]] | None = None  # the numbers of items and of lines at the first cut

    def mark_cut(self) -> None:
        self.cut_at = self.cut_at or (len(self.items), {channel: len(x) for channel, x in self.lines.items()})

    def name_of(self, path: str) -> str:
        return self.places.name_of(path, os.getpid())

    def tap_streams(self) -> None:
        for name in ("stdout", "stderr"):
            stream = self.tapped(name, getattr(sys, name))
            vars(sys).update({name: stream, f"__{name}__": stream})

    def tapped(self, channel: str, stream: Any) -> io.TextIOWrapper:
        encoding, errors, mode = stream.encoding, stream.errors, getattr(stream, "mode", "w")
        line_buffering = stream.line_buffering
        tapped = _Tapped(stream.detach(), encoding, errors, line_buffering=line_buffering)
        tapped.tap = functools.partial(self._note_write, channel)
        vars(tapped)["mode"] = mode
        if "w" in mode:
            for table in (self.lines, self.unfinished, self.written):
                table.pop(channel, None)
        return tapped

    def _note_write(self, channel: str, text: str) -> None:
        if not self.open:
            return
        writer = _writer()
        if writer == "logging":  # its messages are recorded without the time stamps
            self.logs.add(channel)
        if writer in ("logging", "tqdm", "rich", "warnings") or (channel == "stderr" and writer != "script"):
            return
        self.written[channel].append(text)
        complete, _, self.unfinished[channel] = (self.unfinished[channel] + text).rpartition("\n")
        self.lines[channel] += self.unrounder.lines(complete)

    def watch_logging(self, logging: Any) -> None:
        handle = logging.Logger.callHandlers

        def noting(logger: Any, record: Any) -> None:
            if record.pathname in user_frames.loaded and self.open:
                message = record.getMessage()
                self.unrounder.note_formatted(message, record.args or ())
                self.lines["log"] += self.unrounder.lines(message)
            handle(logger, record)

        logging.Logger.callHandlers = noting

    def watch_numpy(self, numpy: Any) -> None:
        numpy.set_printoptions(floatmode="unique", threshold=100_000, linewidth=sys.maxsize)
        configure, save = numpy.set_printoptions, numpy.savetxt

        def keep_all_digits(*args: Any, **kwargs: Any) -> None:
            if not user_frames.is_user(sys._getframe(1)):
                configure(*args, **kwargs)

        def noting_savetxt(fname: Any, X: Any, *args: Any, **kwargs: Any) -> None:
            save(fname, X, *args, **kwargs)
            if isinstance(fname, str | os.PathLike):
                self.add(f"table {self.name_of(os.path.realpath(fname))}", numpy.asarray(X))

        numpy.set_printoptions, numpy.savetxt = keep_all_digits, noting_savetxt

    def watch_figures(self, module: Any) -> None:
        watch_plotting_calls(self._note_plotted)
        save = module.Figure.savefig

        @functools.wraps(save)
        def noting_save(figure: Any, fname: Any, **kwargs: Any) -> None:
            is_path = isinstance(fname, str | os.PathLike)
            self._note_plotted("saved as", self.name_of(os.path.realpath(fname)) if is_path else "a stream")
            self._note_figure(figure)
            before = len(self.files.paths)
            save(figure, fname, **kwargs)
            self.described.update(self.files.paths[before:])

        module.Figure.savefig = noting_save

    def watch_pyplot(self, pyplot: Any) -> None:
        @functools.wraps(pyplot.show)
        def show(*_: Any, **__: Any) -> None:
            for number in pyplot.get_fignums():
                self._note_figure(pyplot.figure(number))

        pyplot.show = show

    def show_and_close_figures(self) -> None:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.show()
            pyplot.close("all")

    def _note_figure(self, figure: Any) -> None:
        for title, data in contents_of(figure):
            self._note_plotted(title, data)

    def _note_plotted(self, title: str, data: Any) -> None:
        if not isinstance(data, str):
            self.add("plot", data, title)
        elif self.open:
            self.lines["plot text"] += self.unrounder.lines(f"{title}: {data}")

    def add(self, channel: str, value: Any, title: str = "") -> None:
        if self.open:
            self.items.append(self.numbers.of_tree(channel, value, title))

    def close(self) -> list[Item]:
        """Stop recording, and return every item but those of the files, which are read later."""
        self.open = False
        for channel, rest in self.unfinished.items():
            self.lines[channel] += self.unrounder.lines(rest)
        early_items, early_lines = self.cut_at or (len(self.items), {key: len(x) for key, x in self.lines.items()})
        items = _marked(self.items, early_items)
        for channel, lines in self.lines.items():
            if not os.path.isabs(channel):
                texts = [self.numbers.add(channel, x.words, x.values, x.steps) for x in lines]
                items += _marked(texts, early_lines.get(channel, 0))
        return items

    def file_notes(self) -> dict[str, FileNote]:
        """Return what was seen going into each file. That of a log is what the script wrote to it directly."""
        notes = {}
        for path in self.files.paths:
            lines = self.lines[path] if path in self.logs or path not in self.described else []
            notes[path] = FileNote("".join(self.written[path]), lines, path in self.logs or path in self.described)
        return notes


def _marked(items: list[Item], before_cut: int) -> list[Item]:
    return items[:before_cut] + [dataclasses.replace(item, after_cut=True) for item in items[before_cut:]]
