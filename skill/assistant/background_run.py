"""One command at a time runs in the background of a folder, so that no caller has to wait for its end."""

import contextlib
import fcntl
import hashlib
import json
import os
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import IO

from pydantic import BaseModel

from ...probes.errors import UsageError
from .status_schema import State, Status

FOLDER = ".tc-optimize-run"
WORKER = "tc_optimize.skill.cli.background_worker"
# Looking more often takes time from the trials.
LOOK_SECONDS = 0.25
PROGRESS_LINES = 8
# They differ between two commands of one shell, and mean nothing to a script.
_VOLATILE = ("_", "SHLVL", "OLDPWD")


class Request(BaseModel):
    version: int = 1
    words: list[str]
    environment: str  # a digest
    started: float


def _environment() -> str:
    variables = sorted(item for item in os.environ.items() if item[0] not in _VOLATILE)
    installed = [sorted(map(str, Path(entry).glob("*.dist-info"))) for entry in sys.path]
    return hashlib.sha256(ascii((variables, installed)).encode()).hexdigest()


def _try_lock(lock: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@dataclass(frozen=True)
class Run:
    """The worker holds a lock while it lives and watches for a file, since a process id can come to mean another."""

    folder: Path

    @classmethod
    def here(cls) -> "Run":
        return cls(Path.cwd() / FOLDER)

    def __truediv__(self, name: str) -> Path:
        return self.folder / name

    @property
    def request(self) -> Request | None:
        try:
            return Request.model_validate(json.loads((self / "request.json").read_bytes()))
        except (OSError, ValueError):
            return None

    @property
    def state(self) -> State:
        with open(self / "lock", "ab") as lock:
            if not _try_lock(lock, fcntl.LOCK_SH):
                return "running"
        if not (self / "exit").exists():
            return "died"
        return "stopped" if (self / "stop").exists() else "finished"

    def start(self, words: list[str]) -> None:
        """Start the command. The same words again join the run while it goes, and resume it if it was cut short."""
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            (self / ".gitignore").write_text("*\n")
            with open(self / "lock", "ab") as lock:
                if _try_lock(lock, fcntl.LOCK_EX):
                    self._launch(words, lock)
                elif (running := self.request) is None or running.words != words:
                    raise UsageError(
                        "Another run is going in this folder, and two would spoil each other's timings. "
                        "Wait for it with `tc-optimize poll`, or end it with `tc-optimize stop`."
                    )
        except OSError as error:
            remedy = f"Start it from a folder that you can write to, and delete {FOLDER} there."
            raise UsageError(f"A run cannot be kept here: {error}. {remedy}") from error

    def _launch(self, words: list[str], lock: IO[bytes]) -> None:
        request, earlier = Request(words=words, environment=_environment(), started=time.time()), self.request
        if earlier is None or (earlier.words, earlier.environment) != (words, request.environment):
            shutil.rmtree(self / "trials", ignore_errors=True)
        for name in ("exit", "stop"):
            (self / name).unlink(missing_ok=True)
        with open(self / "result.json", "wb") as out, open(self / "log", "wb") as log:
            (self / "request.json").write_text(json.dumps(request.model_dump()))
            Popen(
                [sys.executable, "-P", "-m", WORKER, *words],
                stdin=DEVNULL,
                stdout=out,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )

    @contextlib.contextmanager
    def _undamaged(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise UsageError(f"{self.folder} is damaged: {error}. Delete it, and start the run again.") from error

    def stop(self) -> None:
        with self._undamaged():
            if self.request and self.state == "running":
                (self / "stop").touch()

    def status(self, wait: float) -> Status:
        """Return the status as soon as the run has ended, or after `wait` seconds."""
        with self._undamaged():
            return self._status(wait)

    def _status(self, wait: float) -> Status:
        if (request := self.request) is None:
            raise UsageError(f"No run was started in {self.folder.parent}. Use the folder of `tc-optimize start`.")
        deadline = time.monotonic() + wait
        while (state := self.state) == "running" and time.monotonic() < deadline:
            time.sleep(LOOK_SECONDS)
        request = self.request or request
        last = time.time() if state == "running" else (self / ("log" if state == "died" else "exit")).stat().st_mtime
        status = Status(
            state=state,
            command=shlex.join(request.words),
            seconds=max(0.0, last - request.started),
            next={"running": "tc-optimize poll", "finished": None}.get(
                state, shlex.join(["tc-optimize", "start", *request.words])
            ),
        )
        if state != "finished":
            status.progress = (self / "log").read_text(errors="replace").splitlines()[-PROGRESS_LINES:]
        if state in ("finished", "stopped"):
            from .status_summary import add_result

            status.exit_code, status.full_result = int((self / "exit").read_text()), f"{FOLDER}/result.json"
            try:
                add_result(status, json.loads((self / "result.json").read_bytes()))
            except json.JSONDecodeError:
                status.error = f"The command printed something other than JSON. Read it in {status.full_result}."
        return status
