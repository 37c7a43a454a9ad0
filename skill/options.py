"""The options of a command, checked once and then passed on whole. docs/usage.md explains each."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from ..probes.approximations import Approximation
from ..probes.errors import UsageError
from ..probes.running.interpreter import Interpreter, of_active_environment
from ..probes.running.runner import Runner
from ..probes.timing.ab_test import Objective
from . import DEFAULT_BUDGET, PYTEST
from .output.runtime_folder import build_engine
from .supported_versions import require_supported, warnings_for

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    args: Sequence[str] = ()
    module: bool = False
    tests: bool = False  # the module is pytest, and `args` name the tests
    budget: float = DEFAULT_BUDGET
    objective: Objective = "total"
    calls: int | None = None
    max_memory: int | None = None
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    allow: Sequence[Approximation] = ()
    spec: StrPath | Sequence[StrPath] = ()
    save_spec: StrPath | None = None
    isolate: bool = False
    timing: bool = True
    allow_network: bool = False
    ray: str | None = None
    python: StrPath | None = None

    def __post_init__(self) -> None:
        for name, value in (("--budget", self.budget), ("--calls", self.calls), ("--max-memory", self.max_memory)):
            if value is not None and not 0 < value < math.inf:
                raise UsageError(f"{name} must be a number above zero, and is {value}.")
        if self.objective not in get_args(Objective):
            raise UsageError(f"{self.objective!r} is no objective. Choose from {', '.join(get_args(Objective))}.")
        if self.python is not None and self.ray is not None:
            raise UsageError("With --ray, each node's own Python runs the trials. Leave out --python.")
        for kind in self.allow:
            if kind not in get_args(Approximation):
                raise UsageError(f"--allow does not know {kind!r}. Choose from {', '.join(get_args(Approximation))}.")

    @functools.cached_property
    def _other_python(self) -> str | None:
        if self.python is not None:
            return os.fspath(self.python)
        return of_active_environment() if self.ray is None else None

    @property
    def interpreter(self) -> str:
        return self._other_python or sys.executable

    def path_of(self, script: StrPath) -> Path:
        """Find a script's file. With `module`, it is named as for `python -m`, and nothing is imported to find it."""
        if not self.module:
            return Path(script)
        if self.tests:
            return self._first_test_file()
        if script == PYTEST:
            raise UsageError("-m pytest works only for the search and for profile. The search delivers a patch.")
        parts = os.fspath(script).split(".")
        is_name = all(parts) and os.sep not in os.fspath(script)
        for root in ["", *os.environ.get("PYTHONPATH", "").split(os.pathsep)] if is_name else []:
            for path in (Path(root, *parts, "__main__.py"), Path(root, *parts[:-1], f"{parts[-1]}.py")):
                if path.is_file():
                    return path
        raise UsageError(
            f"-m finds no module {script} in this folder or on PYTHONPATH. "
            "Run the command in the folder that holds its top-level package."
        )

    def _first_test_file(self) -> Path:
        """It takes the place of the script: the outputs go beside it, and the rules start reading there."""
        for path in (Path(word.partition("::")[0]) for word in self.args if word and not word.startswith("-")):
            for file in sorted(path.rglob("test_*.py")) if path.is_dir() else [path]:
                if file.suffix == ".py" and file.is_file():
                    return file
        raise UsageError("-m pytest finds no tests. Name a file, as in tc-optimize -m pytest tests/test_model.py.")

    def packages_around(self, script: StrPath) -> int:
        """Count the packages between a module's file and the folder that it is imported from."""
        if not self.module or self.tests:
            return 0
        parts = os.fspath(script).split(".")
        return len(parts) - 1 if self.path_of(script).stem == parts[-1] else len(parts)

    @contextlib.contextmanager
    def runner(self, say: Callable[[str], None] = lambda _: None) -> Iterator[Runner]:
        """Start the budget's clock, and open the runner for the command's trials."""
        interpreter = Interpreter.find(self._other_python) if self._other_python else Interpreter.own()
        require_supported(interpreter)
        if self._other_python and self.python is None:
            say(f"Using the active environment's Python, {interpreter.path}")
        for warning in warnings_for(interpreter.versions):
            say(f"Warning: {warning}")
        with Runner.open(self.args, self.budget, self.allow_network, self.ray, interpreter) as runner:
            runner.executor.as_module, runner.executor.as_tests = self.module, self.tests
            build_engine(self.interpreter)
            yield runner
