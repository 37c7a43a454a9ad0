"""Waits for all processes of a trial, and ends them if the command dies."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

from .linux import prctl

# A process that the script has left running gets this long to end by itself.
LINGER_SECONDS = 20.0
LOOK_SECONDS = 0.1
# The command kills a trial well before this much time has passed after its deadline.
OVERDUE_SECONDS = 10.0
SIGNALLED = 128  # plus its number, the exit status that stands for a signal

_SIGNAL_ON_PARENTS_DEATH, _ADOPT_ORPHANS = 1, 36


def die_with_parent() -> None:
    prctl(_SIGNAL_ON_PARENTS_DEATH, signal.SIGKILL)


def adopt_orphans() -> None:
    if sys.platform == "linux":
        prctl(_ADOPT_ORPHANS, 1)


def kill_descendants(pid: int) -> None:
    """Reach also those that have left the process group. Only Linux lists them."""
    with contextlib.suppress(OSError):
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
        for child in map(int, " ".join(lists).split()):
            kill_descendants(child)
            with contextlib.suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)


def watch_command(command: int, deadline: float) -> None:
    """End the trial once the process `command` is gone. This process runs no script, so nothing holds its GIL."""
    latest = time.monotonic() + deadline + OVERDUE_SECONDS

    def look(*_: object) -> None:
        if os.getppid() != command or time.monotonic() > latest:
            kill_descendants(os.getpid())
            os.killpg(os.getpid(), signal.SIGKILL)

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, LOOK_SECONDS, LOOK_SECONDS)


def wait_for(child: int) -> int:
    """Return a child's exit status as a shell gives it. Orphans that end meanwhile are cleared away."""
    while (ended := os.wait())[0] != child:
        pass
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else SIGNALLED - status


def wait_for_the_rest(seconds: float) -> bool:
    """Tell whether all other processes have ended by themselves within that time. If not, they are killed."""
    deadline = time.monotonic() + seconds
    try:
        while os.waitpid(-1, os.WNOHANG)[0] or time.monotonic() < deadline:
            time.sleep(0.005)
    except ChildProcessError:
        return True
    kill_descendants(os.getpid())
    return False
