"""Entry point of a trial: `python launch.py PLAN`."""

import importlib
import importlib.util
import sys
from pathlib import Path

# A name that no module of the user's has, so that the script's own imports are untouched.
PACKAGE = "_tc_optimize_harness"

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):  # as -P does, which Python 3.10 lacks
        del sys.path[0]
    spec = importlib.util.spec_from_file_location(PACKAGE, Path(__file__).with_name("__init__.py"))
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    # The user's modules must leave no bytecode, but compiling the harness anew would be timed in every trial.
    sys.dont_write_bytecode = False
    run = importlib.import_module(f"{PACKAGE}.supervisor")
    sys.dont_write_bytecode = True
    run.main(sys.argv[1])
