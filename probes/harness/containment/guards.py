"""Refuses what a trial cannot take back: connections, waiting for a person, and programs that nothing confines."""

import builtins
import ipaddress
import os
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from .. import user_frames
from ..import_hooks import ImportWatcher
from ..protocol import Isolation

# Commands that only ask, and hold nothing that a shell would act on.
_ONLY_ASKS = re.compile(
    r"(\S*/)?(git( -C \S+)? (rev-parse|describe|status|diff|log|show)|hostname$|uname|whoami|nproc|lscpu)[^;&|<>$`\n]*"
    r"|(\S*/)?nvidia-smi( (-L|--query\S+|--format\S+))*"
)


def _is_local(host: object, socket: Any) -> bool:
    try:
        return host in (None, "", "0.0.0.0", "localhost", socket.gethostname()) or (
            ipaddress.ip_address(str(host)).is_loopback
        )
    except ValueError:
        return False


def _placed(message: str) -> str:
    if frame := user_frames.innermost(sys._getframe()):
        line = user_frames.line_of(frame)
        return f"{line.file}, line {line.line}: {message}"
    return message


def _connects(address: object) -> str:
    return (
        f"the script connects to {address}. It would do so in each of dozens of trials; "
        "if that is safe, pass --allow-network."
    )


class Guards:
    def __init__(self, scratch: str, isolation: Isolation) -> None:
        self.scratch, self.isolation = scratch, isolation
        # Kept even if the script catches the error: it then goes on with results that it would not have.
        self._refusal: tuple[str, str] | None = None
        self._unanswered: dict[int, tuple[str, str]] = {}  # by port: a server there may belong to the real machine

    @property
    def refusal(self) -> tuple[str, str] | None:
        """The trial's ending and message, if anything was refused."""
        return self._refusal or next(iter(self._unanswered.values()), None)

    def _refuse(self, ending: str, message: str) -> NoReturn:
        self._refusal = self._refusal or (ending, _placed(message))
        raise PermissionError(_placed(message))

    def install(self, imports: ImportWatcher, allow_network: bool) -> None:
        vars(builtins)["input"] = self._input
        imports.after("getpass", lambda module: setattr(module, "getpass", self._input))
        if self.isolation == "copy":
            for name in ("system", "execv", "execve", "posix_spawn", "posix_spawnp"):
                setattr(os, name, self._program(getattr(os, name), 0 if name == "system" else 1))
            imports.after("subprocess", lambda x: setattr(x.Popen, "__init__", self._program(x.Popen.__init__, 1)))
        if not allow_network:
            imports.after("socket", self._close_network)

    def _input(self, *_: object, **__: object) -> NoReturn:
        self._refuse(
            "input",
            "the script waits for input, and a trial has nobody to give it. "
            "Take the value from a command-line argument, and pass it after --.",
        )

    def _program(self, start: Callable[..., Any], position: int) -> Callable[..., Any]:
        def guarded(*args: Any, **kwargs: Any) -> Any:
            frame = sys._getframe(1)
            while frame.f_back and user_frames.module_of(frame) in ("subprocess", "os", user_frames.HARNESS):
                frame = frame.f_back
            words = args[position] if args[position:] else kwargs.get("args", "")
            command = shlex.join(map(os.fsdecode, words)) if isinstance(words, list | tuple) else os.fsdecode(words)
            if user_frames.is_user(frame) and not _ONLY_ASKS.fullmatch(command):
                self._refuse(
                    "refused",
                    "the script starts another program, and this system has neither user namespaces nor Landlock "
                    "to contain what that writes. Move the step out of the script while it is being optimized.",
                )
            return start(*args, **kwargs)

        return guarded

    def _close_network(self, socket: Any) -> None:
        bind, resolve = socket.socket.bind, socket.getaddrinfo

        def mark_of(port: int) -> Path:
            return Path(self.scratch, f"port {port}")  # a file, so that forked processes share it

        def noting_bind(server: Any, address: Any) -> None:
            bind(server, address)
            if server.family in (socket.AF_INET, socket.AF_INET6):
                mark_of(server.getsockname()[1]).touch()

        def guard(send: Callable[..., Any], name: str) -> Callable[..., Any]:
            def guarded(connection: Any, *args: Any) -> Any:
                if connection.family == socket.AF_UNIX:
                    return send(connection, *args)
                host, port = args[-1][:2]
                is_own = _is_local(host, socket) and mark_of(port).exists()
                if not is_own and not (_is_local(host, socket) and self.isolation == "namespaces"):
                    self._refuse("refused", _connects(args[-1]))
                self._unanswered[port] = ("refused", _placed(_connects(args[-1])))
                try:
                    result = send(connection, *args)
                    is_own = is_own or (name != "sendto" and not result)
                finally:
                    if is_own:
                        self._unanswered.pop(port, None)
                return result

            return guarded

        def resolve_local(host: Any, *args: Any, **kwargs: Any) -> Any:
            if not _is_local(host, socket):
                self._refuse("refused", _connects(host))
            return resolve(host, *args, **kwargs)

        for name in ("connect", "connect_ex", "sendto"):
            setattr(socket.socket, name, guard(getattr(socket.socket, name), name))
        socket.socket.bind, socket.getaddrinfo = noting_bind, resolve_local
