"""Runs tests in place of a script, for `tc-optimize -m pytest`."""

import contextlib
import importlib
import io
import os
import sys
from collections.abc import Callable
from typing import Any

from . import user_frames

# Rewritten assertions would need pytest's own loader, which hides the tests from the harness.
_OPTIONS = ("--assert=plain", "--capture=no", "-p", "no:cacheprovider")


class TestRun:
    """A plugin of pytest's. Each test's outcome is an output, and pytest's own text, with its times, is none."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self.note, self.streams = note, (sys.stdout, sys.stderr)
        self.paths: set[str] = set()
        self.failures: list[str] = []

    def pytest_sessionstart(self) -> None:
        sys.stdout, sys.stderr = self.streams  # by now the reporter has taken the stream that it writes to

    def pytest_collection_finish(self, session: Any) -> None:
        self.paths = {str(item.path) for item in session.items}

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            self.note(f"{report.nodeid} {report.outcome}")
        self.pytest_collectreport(report)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            cause = crash.message if crash else report.longreprtext.strip().rpartition("\n")[2]
            self.failures.append(f"{report.nodeid} fails: {cause}")

    def run(self, args: list[str]) -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(errors := io.StringIO()):
            status = importlib.import_module("pytest").main([*args, *_OPTIONS], plugins=[self])
        if status:
            cause = " ".join(errors.getvalue().split())[-300:]
            sys.exit(self.failures[0] if self.failures else f"pytest: {getattr(status, 'name', status)}. {cause}")

    def files(self) -> list[str]:
        """Name the loaded files that hold tests or their fixtures."""
        loaded = user_frames.loaded.items()
        return [name for path, name in loaded if path in self.paths or os.path.basename(path) == "conftest.py"]
