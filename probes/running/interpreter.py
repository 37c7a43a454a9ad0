"""The Python that runs the trials, if it is not the one that runs tc-optimize."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from importlib import metadata

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from ..errors import UsageError

# Importing TensorCircuit also imports the other frameworks that it finds.
ANSWER_SECONDS = 120

_PACKAGES = {"tensorcircuit-ng": "tensorcircuit", "jax": "jax", "numpy": "numpy", "optax": "optax"}
_NEEDED = ("tensorcircuit-ng", "jax")
# By importing, since a checkout has no metadata. Python 2 can answer it too.
_QUESTION = """\
import json, platform, sys
del sys.path[0]
versions = {"python": platform.python_version()}
for package, module in json.loads(sys.argv[1]).items():
    try:
        versions[package] = __import__(module).__version__
    except ImportError as error:
        versions[package] = "not importable (%s)" % error
print("\\n" + json.dumps(versions))
"""


@dataclass(frozen=True)
class Interpreter:
    path: str
    versions: dict[str, str]

    @classmethod
    def find(cls, name: str) -> "Interpreter":
        if not (found := shutil.which(name)):
            raise UsageError(f"--python: {name} is no program. Give the path of a Python, such as .venv/bin/python.")
        # Not resolved: an environment's Python is a link, and works only under its own name.
        interpreter = cls(os.path.abspath(found), _versions_in(found))
        supported = {x.name: x.specifier for x in map(Requirement, metadata.requires("tc-optimize") or [])}
        supported["python"] = SpecifierSet(metadata.metadata("tc-optimize")["Requires-Python"])
        for package in ("python", *_NEEDED):
            version = interpreter.versions[package]
            if not (version[0].isdigit() and supported[package].contains(version, prereleases=True)):
                raise UsageError(
                    f"In {name}, {package} is {version}, and tc-optimize supports {package}{supported[package]}. "
                    "Install such a version there, or name another Python."
                )
        return interpreter


def _versions_in(python: str) -> dict[str, str]:
    command = [python, "-B", "-c", _QUESTION, json.dumps(_PACKAGES)]
    remedy = "Name a Python that can run your script."
    try:
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=ANSWER_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = getattr(error, "strerror", f"no answer in {ANSWER_SECONDS} s")
        raise UsageError(f"--python: {python} does not run: {cause}. {remedy}") from error
    lines = [line for line in answer.stdout.splitlines() if line.startswith(b'{"python": ')]
    if not lines:
        cause = answer.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it gives no answer"
        raise UsageError(f"--python: {python} cannot tell its versions: {cause}. {remedy}")
    return dict(json.loads(lines[-1]))
