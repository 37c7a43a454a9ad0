"""Splits a trial's time into phases, and charges it to the user's lines."""

import contextlib
import gc
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from .. import user_frames
from ..library_versions import qualified_name
from ..protocol import STAGING_PHASES, LineTime, Site

# Fine enough to place a tenth of a second, and too rare to slow the script.
SAMPLE_SECONDS = 0.05

_JAX_EVENTS = {
    "/jax/core/compile/jaxpr_trace_duration": "trace",
    "/jax/core/compile/jaxpr_to_mlir_module_duration": "lower",
    "/jax/core/compile/backend_compile_duration": "compile",
}


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """In Python 3.11, a collection within `f_back` can let the other thread run on and free that frame."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Phases:
    """Staging phases are bounded by JAX's events; imports and lines are found by sampling the stack."""

    def __init__(self, execution: str) -> None:
        self.execution = execution  # the phase while nothing is being staged or imported
        self.staging: list[str] = []
        self.staging_seconds = 0.0
        self.traces = self.compiles = 0
        self.seconds: dict[tuple[Site, str, str], float] = defaultdict(float)
        self.place = (Site("", 0), "", "import")
        self.thread = threading.get_ident()
        self.lock = threading.Lock()
        self.charged_until = time.perf_counter()

    def charge(self) -> None:
        """Book the time since the last charge on what the script is doing now."""
        with self.lock, _no_collection():
            frame: FrameType | None = sys._current_frames().get(self.thread)
            importing = False
            while frame is not None and not user_frames.is_user(frame):
                importing = importing or frame.f_code.co_name == "_find_and_load"
                frame = frame.f_back
            phase = "import" if importing else self.staging[-1] if self.staging else self.execution
            line, function = (user_frames.line_of(frame), qualified_name(frame.f_code)) if frame else self.place[:2]
            now = time.perf_counter()
            self.place = (line, function, phase)
            self.seconds[self.place] += now - self.charged_until
            if phase in STAGING_PHASES:
                self.staging_seconds += now - self.charged_until
            self.charged_until = now

    def enter(self, phase: str) -> None:
        if threading.get_ident() == self.thread:
            if self.staging[-1:] != [phase]:
                self.charge()
            self.staging.append(phase)
            self.traces += phase == "trace"
            self.compiles += phase == "compile"

    def leave(self, phase: str) -> None:
        if threading.get_ident() == self.thread and self.staging[-1:] == [phase]:
            if self.staging[-2:-1] != [phase]:
                self.charge()
            self.staging.pop()

    def listen_to(self, jax: Any) -> None:
        def on(action: Callable[[str], None]) -> Callable[..., None]:
            return lambda event, *_, **__: action(_JAX_EVENTS[event]) if event in _JAX_EVENTS else None

        jax.monitoring.register_scalar_listener(on(self.enter))
        jax.monitoring.register_event_duration_secs_listener(on(self.leave))

    def time_path_search(self, cons: Any, exactly: bool) -> None:
        """Unless timed `exactly`, a search is left to the samples, since a charge would slow tiny contractions."""
        search = cons._get_path_cache_friendly
        enter, leave = (self.enter, self.leave) if exactly else (self.staging.append, self.staging.remove)

        def timed_search(*args: Any, **kwargs: Any) -> Any:
            enter("path search")
            try:
                return search(*args, **kwargs)
            finally:
                leave("path search")

        cons._get_path_cache_friendly = timed_search

    def lines(self) -> list[LineTime]:
        return [LineTime(*place, seconds) for place, seconds in list(self.seconds.items())]
