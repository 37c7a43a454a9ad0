"""Refuses what a trial cannot take back: connections, other programs, and waiting for a person."""

import builtins
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from . import usercode
from .imports import ImportWatcher


class Guards:
    def __init__(self) -> None:
        # Kept even if the script catches the error: it then goes on with results that it would not have.
        self.refusal: tuple[str, str] | None = None

    def _refuse(self, ending: str, message: str) -> NoReturn:
        frame = usercode.innermost(sys._getframe())
        if frame is not None:
            line = usercode.line_of(frame)
            message = f"{line.file}, line {line.line}: {message}"
        self.refusal = self.refusal or (ending, message)
        raise PermissionError(message)

    def install(self, imports: ImportWatcher, allow_network: bool) -> None:
        vars(builtins)["input"] = self._input
        imports.after("getpass", lambda module: setattr(module, "getpass", self._input))
        for name in ("system", "execv", "execve", "posix_spawn", "posix_spawnp"):
            setattr(os, name, self._program(getattr(os, name)))
        imports.after(
            "subprocess", lambda module: setattr(module.Popen, "__init__", self._program(module.Popen.__init__))
        )
        if not allow_network:
            imports.after("socket", self._close_network)

    def _input(self, *_: object, **__: object) -> NoReturn:
        self._refuse(
            "input",
            "the script waits for input, and a trial has nobody to give it. "
            "Take the value from a command-line argument, and pass it after --.",
        )

    def _program(self, start: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(*args: Any, **kwargs: Any) -> Any:
            frame = sys._getframe(1)
            while frame.f_back and usercode.module_of(frame) in ("subprocess", "os", __package__):
                frame = frame.f_back
            if usercode.is_user(frame):
                self._refuse(
                    "refused",
                    "the script starts another program, whose writes cannot be redirected. "
                    "Move that step out of the script while it is being optimized.",
                )
            return start(*args, **kwargs)

        return guarded

    def _close_network(self, socket: Any) -> None:
        def refuse(address: object) -> NoReturn:
            self._refuse(
                "refused",
                f"the script connects to {address}. It would do so in each of dozens of trials; "
                "if that is safe, pass --allow-network.",
            )

        def guard(send: Callable[..., Any]) -> Callable[..., Any]:
            def guarded(connection: Any, *args: Any) -> Any:
                if connection.family != socket.AF_UNIX:
                    refuse(args[-1])
                return send(connection, *args)

            return guarded

        for name in ("connect", "connect_ex", "sendto"):
            setattr(socket.socket, name, guard(getattr(socket.socket, name)))
        resolve = socket.getaddrinfo

        def resolve_local(host: Any, *args: Any, **kwargs: Any) -> Any:
            if host not in (None, "", "localhost", "127.0.0.1", "::1", socket.gethostname()):
                refuse(host)
            return resolve(host, *args, **kwargs)

        socket.getaddrinfo = resolve_local
