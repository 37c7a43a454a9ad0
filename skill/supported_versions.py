"""Refuses an environment that is too old for the trials, and warns of one that is newer than any tested."""

from ..probes.errors import UsageError
from ..probes.running.interpreter import Interpreter
from ..rewriters.runtime.library_versions import ON_ANY_VERSION, TESTED, release

# The oldest version, and the first that is untested.
_RANGES = {"python": ("3.10", "3.14"), "tensorcircuit-ng": TESTED["tensorcircuit"], "jax": TESTED["jax"]}


def require_supported(interpreter: Interpreter) -> None:
    for package, (oldest, _) in _RANGES.items():
        version = interpreter.versions[package]
        if not version[0].isdigit() or release(version) < release(oldest):
            raise UsageError(
                f"In {interpreter.path}, {package} is {version}, and tc-optimize supports {package} {oldest} and "
                "later. Install such a version there, or name another Python with --python."
            )


def warnings_for(versions: dict[str, str]) -> list[str]:
    stepping_aside = f" On it, tc_runtime leaves the circuits to TensorCircuit, unless you set {ON_ANY_VERSION}=1."
    return [
        f"{package} {versions[package]} is newer than any that tc-optimize has been tested with. "
        f"The results are verified as usual.{'' if package == 'python' else stepping_aside}"
        for package, (_, untested) in _RANGES.items()
        if release(versions.get(package, "0")) >= release(untested)
    ]
