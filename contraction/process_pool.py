"""Runs tasks in local child processes, which can be ended in the middle of a library's call."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Iterator
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any, Protocol, TypeVar

from ..probes.running.interpreter import command_for
from ..probes.running.machine import core_count

T = TypeVar("T")
R = TypeVar("R")

# The user's Python may lack tc-optimize, and must not see the other packages beside it.
_WORKER = """\
import importlib.util, runpy
sys.modules["tc_optimize"] = importlib.util.module_from_spec(
    importlib.util.spec_from_file_location("tc_optimize", sys.argv.pop(1))
)
runpy.run_module("tc_optimize.contraction.worker", run_name="__main__")
"""
# `wait` refuses a time-out of many days.
_LONGEST_WAIT_SECONDS = 86400


class Spread(Protocol):
    def __call__(self, function: Callable[[T], R], tasks: Iterator[T], seconds: float) -> Generator[R, None, None]:
        """Yield results as they come. A task is drawn only when a worker is free, so it may depend on earlier ones.

        A task whose worker dies yields nothing. What still runs after `seconds`, or on `close`, is ended.
        """


def _start(python: str) -> tuple[Connection, subprocess.Popen[bytes]]:
    # Unlike multiprocessing, this does not import the caller's script again, which may have no main guard.
    ours, theirs = Pipe()
    with theirs:
        return ours, subprocess.Popen(
            command_for(python, _WORKER, str(Path(__file__).parents[1] / "__init__.py"), str(theirs.fileno())),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env=os.environ | ({"PYTHONPATH": os.pathsep.join(sys.path)} if python == sys.executable else {}),
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )


def locally(
    function: Callable[[T], R],
    tasks: Iterator[T],
    seconds: float,
    width: int | None = None,
    python: str = sys.executable,
) -> Generator[R, None, None]:
    """Spread tasks over `width` processes, by default one for each core."""
    deadline, width = time.monotonic() + seconds, width or core_count()
    processes, idle = dict[Any, subprocess.Popen[bytes]](), list[Any]()

    def end(connection: Any) -> None:
        process = processes.pop(connection)
        process.kill()
        process.wait()
        connection.close()

    try:
        while time.monotonic() < deadline:
            while (idle or len(processes) < width) and (task := next(tasks, None)) is not None:
                if not idle:
                    connection, processes[connection] = _start(python)
                    idle.append(connection)
                with contextlib.suppress(ConnectionError):  # a dead worker is noticed below
                    idle.pop().send((function, task))
            if len(idle) == len(processes):
                return
            busy = [connection for connection in processes if connection not in idle]
            ready: list[Any] = wait(busy, min(deadline - time.monotonic(), _LONGEST_WAIT_SECONDS))
            for connection in ready:
                try:
                    result = connection.recv()
                except (EOFError, ConnectionError):
                    end(connection)
                else:
                    idle.append(connection)
                    yield result
    finally:
        for connection in list(processes):
            end(connection)
