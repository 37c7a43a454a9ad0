"""Everything that the script lets out: printed and logged text, files, plots and assertions."""

import functools
import gc
import io
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from . import mirror, usercode
from .files import items_of_file
from .numbers import Numbers
from .overlay import Overlay
from .plots import plotted_data
from .records import Item
from .text import Line, Unrounder


class _Tapped(io.TextIOWrapper):
    tap: Callable[[str], None]

    def write(self, text: str) -> int:
        self.tap(text)
        return super().write(text)


def _is_closed(stream: Any) -> bool:
    try:
        return bool(stream.closed)
    except ValueError:  # detached
        return True


def _writer() -> str:
    """The package whose code is writing, or "script"."""
    frame = sys._getframe(1)
    while frame.f_back and usercode.module_of(frame) == __package__:
        frame = frame.f_back
    if usercode.is_user(frame):
        return "script"
    while frame.f_back and usercode.module_of(frame) == "tqdm":
        if frame.f_code.co_qualname == "tqdm.write":
            return "script"
        if usercode.module_of(frame.f_back) != "tqdm":
            break
        frame = frame.f_back
    return usercode.module_of(frame)


class Outputs:
    def __init__(self, script_folder: str, numbers: Numbers, overlay: Overlay) -> None:
        self.overlay = overlay
        self.folders = (mirror.plain(script_folder), mirror.plain(os.getcwd()))
        self.numbers = numbers
        self.unrounder = Unrounder()
        self.items: list[Item] = []
        self.lines: dict[str, list[Line]] = defaultdict(list)
        self.unfinished: dict[str, str] = defaultdict(str)
        self.written: dict[str, list[str]] = defaultdict(list)
        self.described: set[str] = set()  # files whose contents were recorded as they were made
        self.open = True

    def name_of(self, path: str) -> str:
        path = mirror.plain(path)
        inside = [folder for folder in self.folders if path.startswith(os.path.join(folder, ""))]
        return os.path.relpath(path, inside[0]) if inside else path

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
            self.described.add(channel)
        if writer in ("logging", "tqdm", "rich", "warnings") or (channel == "stderr" and writer != "script"):
            return
        self.written[channel].append(text)
        complete, _, self.unfinished[channel] = (self.unfinished[channel] + text).rpartition("\n")
        self.lines[channel] += self.unrounder.lines(complete)

    def watch_logging(self, logging: Any) -> None:
        handle = logging.Logger.callHandlers

        def noting(logger: Any, record: Any) -> None:
            if record.pathname in usercode.loaded and self.open:
                message = record.getMessage()
                self.unrounder.note_formatted(message, record.args or ())
                self.lines["log"] += self.unrounder.lines(message)
            handle(logger, record)

        logging.Logger.callHandlers = noting

    def watch_numpy(self, numpy: Any) -> None:
        numpy.set_printoptions(floatmode="unique", threshold=100_000, linewidth=sys.maxsize)
        configure, save = numpy.set_printoptions, numpy.savetxt

        def keep_all_digits(*args: Any, **kwargs: Any) -> None:
            if not usercode.is_user(sys._getframe(1)):
                configure(*args, **kwargs)

        def noting_savetxt(fname: Any, X: Any, *args: Any, **kwargs: Any) -> None:
            save(fname, X, *args, **kwargs)
            if isinstance(fname, str | os.PathLike):
                self.add(f"table {self.name_of(os.path.realpath(fname))}", numpy.asarray(X))

        numpy.set_printoptions, numpy.savetxt = keep_all_digits, noting_savetxt

    def watch_figures(self, module: Any) -> None:
        save = module.Figure.savefig

        @functools.wraps(save)
        def noting_save(figure: Any, fname: Any, **kwargs: Any) -> None:
            self._note_figure(figure)
            before = set(self.overlay.written)
            save(figure, fname, **kwargs)
            self.described.update(set(self.overlay.written) - before)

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
        arrays, labels = plotted_data(figure)
        for title, data in arrays:
            self.add("plot", data, title)
        self.lines["plot text"] += self.unrounder.lines("\n".join(labels))

    def add(self, channel: str, value: Any, title: str = "") -> None:
        if self.open:
            self.items.append(self.numbers.of_tree(channel, value, title))

    def flush(self) -> None:
        """Write out the files that the script left open."""
        for stream in gc.get_objects():
            if type(stream) in (_Tapped, io.BufferedWriter, io.BufferedRandom) and not _is_closed(stream):
                stream.flush()

    def close(self) -> list[Item]:
        """Stop recording, and return every item, with those of the files as they were left."""
        self.open = False
        for channel, rest in self.unfinished.items():
            self.lines[channel] += self.unrounder.lines(rest)
        for path, copy in self.overlay.files():
            channel = f"file {self.name_of(path)}"
            self.items.append(self.numbers.add(channel, "written"))
            lines, text = self.lines.pop(path, []), "".join(self.written[path])
            if path not in self.described:
                self.items += items_of_file(channel, copy, self.numbers, (text, lines))
        for path in self.overlay.deleted():
            self.items.append(self.numbers.add(f"file {self.name_of(path)}", "deleted"))
        for channel, lines in self.lines.items():
            if not os.path.isabs(channel):  # a file that was renamed or removed
                self.items += [self.numbers.add(channel, x.words, x.values, x.steps) for x in lines]
        return self.items
