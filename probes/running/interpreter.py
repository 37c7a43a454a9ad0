"""The Python that runs the trials."""

import json
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata

from ..errors import UsageError

# Importing TensorCircuit also imports the other frameworks that it finds.
ANSWER_SECONDS = 120

_PACKAGES = {"tensorcircuit-ng": "tensorcircuit", "jax": "jax", "numpy": "numpy", "optax": "optax"}
# By importing, since a checkout has no metadata. Python 2 can answer it too.
_QUESTION = """\
import json, platform
versions = {"python": platform.python_version()}
for package, module in json.loads(sys.argv[1]).items():
    try:
        versions[package] = __import__(module).__version__
    except ImportError as error:
        versions[package] = "not importable (%s)" % error
print("\\n" + json.dumps(versions))
"""
_HAS_TENSORCIRCUIT = "import importlib.util; sys.exit(importlib.util.find_spec('tensorcircuit') is None)"


def command_for(python: str, code: str, *args: str) -> list[str]:
    """Return a command that runs code without the working folder on its path. Python 3.10 lacks -P for that."""
    return [python, "-B", "-c", f"import sys; sys.path[:] = filter(None, sys.path)\n{code}", *args]


def of_active_environment() -> str | None:
    """Return the Python of an activated environment that has TensorCircuit, unless that is the tool's own."""
    for prefix in filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX"))):
        if os.path.realpath(prefix) == os.path.realpath(sys.prefix):
            return None
        if python := shutil.which(os.path.join(prefix, "bin", "python")):
            command = command_for(python, _HAS_TENSORCIRCUIT)
            if not subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode:
                return python
    return None


@dataclass(frozen=True)
class Interpreter:
    path: str
    versions: dict[str, str]

    @classmethod
    def own(cls) -> "Interpreter":
        versions = {name: metadata.version(name) for name in _PACKAGES}
        return cls(sys.executable, {"python": platform.python_version()} | versions)

    @classmethod
    def find(cls, name: str) -> "Interpreter":
        if not (found := shutil.which(name)):
            raise UsageError(f"--python: {name} is no program. Give the path of a Python, such as .venv/bin/python.")
        # Not resolved: an environment's Python is a link, and works only under its own name.
        return cls(os.path.abspath(found), _versions_in(found))


def _versions_in(python: str) -> dict[str, str]:
    command = command_for(python, _QUESTION, json.dumps(_PACKAGES))
    remedy = "Name a Python that can run your script, with --python."
    try:
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=ANSWER_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = getattr(error, "strerror", f"no answer in {ANSWER_SECONDS} s")
        raise UsageError(f"{python} does not run: {cause}. {remedy}") from error
    lines = [line for line in answer.stdout.splitlines() if line.startswith(b"{") and b'"python": ' in line]
    if not lines:
        cause = answer.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it gives no answer"
        raise UsageError(f"{python} cannot tell its versions: {cause}. {remedy}")
    return dict(json.loads(lines[-1]))
