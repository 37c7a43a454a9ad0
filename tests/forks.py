"""Child processes that start with JAX and TensorCircuit imported, which would take most of each test's time."""

import dataclasses
import json
import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

from pydantic import TypeAdapter

from tc_optimize.probes.harness import run
from tc_optimize.probes.harness.records import MODULES_FOLDER, RECORD_FILE, Plan, Record

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["jax", "optax", "tensorcircuit", "pydantic"])


def _child(folder, function, *args):
    os.setsid()
    for stream, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), stream)
    os.environ |= {"MPLBACKEND": "Agg", "MPLCONFIGDIR": str(folder), "TMPDIR": str(folder)}
    function(*args)


def _forked(folder, function, *args):
    child = _CONTEXT.Process(target=_child, args=(folder, function, *args))
    child.start()
    child.join()
    return child.exitcode


def _bare(script):
    sys.modules |= {name: None for name in sys.modules if name.startswith("tc_optimize")}
    os.chdir(script.parent)
    sys.path.insert(0, str(script.parent))
    sys.argv[1:] = []
    runpy.run_path(str(script), run_name="__main__")


def run_script(script):
    """Its exit status. It cannot import tc_optimize, and prints to the files stdout and stderr beside it."""
    return _forked(script.parent, _bare, script)


def observe(candidate):
    """The record of a run under the harness, and what it printed."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, script = Path(scratch).resolve(), str(candidate.script)
        for name, content in candidate.files.items():
            (folder / MODULES_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / MODULES_FOLDER / name).write_bytes(content)
        (folder / "source").write_bytes(candidate.source)
        plan = Plan(script, {script: str(folder / "source")}, [], str(folder), deadline=1000, observe=True)
        (folder / "plan.json").write_text(json.dumps(dataclasses.asdict(plan)))
        _forked(folder, run.main, str(folder / "plan.json"))
        assert (folder / RECORD_FILE).exists(), (folder / "stderr").read_text()[-2000:]
        record = TypeAdapter(Record).validate_python(json.loads((folder / RECORD_FILE).read_bytes()))
        return record, (folder / "stdout").read_text()
