"""Runs one script under the harness, and writes its record."""

import ast
import builtins
import dataclasses
import functools
import hashlib
import json
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from . import devices, flags, fusions, landlock, mirror, seeds, sizes, usercode
from .cells import is_notebook
from .guards import Guards
from .hooks import Hooks
from .imports import ImportWatcher
from .inputs import Inputs
from .instrument import HOOKS, Instrumenter
from .numbers import Numbers
from .outputs import Outputs
from .overlay import Overlay
from .phases import SAMPLE_SECONDS, Phases
from .records import (
    INPUTS_FILE,
    MODULES_FOLDER,
    NUMBERS_FILE,
    PHASES,
    RECORD_FILE,
    Cap,
    Plan,
    ProbeRequest,
    Record,
    Site,
)
from .redirect import Redirection


def _load_plan(path: str) -> Plan:
    fields = json.loads(Path(path).read_bytes())
    fields["caps"] = [Cap(**cap | {"site": Site(**cap["site"])}) for cap in fields["caps"]]
    fields["probes"] = [ProbeRequest(**request) for request in fields["probes"]]
    fields["device_probe"] = fields["device_probe"] and Site(**fields["device_probe"])
    return Plan(**fields)


class Trial:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.started = time.perf_counter()
        self.folder = os.path.dirname(plan.script)
        self.record = Record()
        self.numbers = Numbers()
        shared = [plan.scratch, "/dev", "/proc", os.environ["MPLCONFIGDIR"], *filter(None, [plan.cache])]
        self.redirection = Redirection(Overlay(os.path.join(plan.scratch, "files"), shared))
        self.outputs = Outputs(self.folder, self.numbers, self.redirection.overlay)
        self.phases = Phases("set-up" if plan.observe else "steady execution")
        self.hooks = Hooks(plan, self.phases, self.outputs)
        self.guards = Guards()
        self.inputs = Inputs(self.redirection.overlay.shared)
        self.script_ended = False

    def install(self) -> None:
        imports = ImportWatcher()
        landlock.confine(list(self.redirection.overlay.shared), self.plan.allow_network)
        self.redirection.install(imports)
        if self.plan.observe:
            self.redirection.on_text_file = self.outputs.tapped
            self.redirection.on_call = None if self.plan.probe_inputs else self.inputs.note
        self.guards.install(imports, self.plan.allow_network)
        seeds.install()
        self.hooks.attach(imports)
        if self.plan.xla_flags:
            flags.add(self.plan.xla_flags, self.plan.scratch)
        if self.plan.device_probe:
            # After the script's own setting: a pool that is taken at the start hides what each stage needs.
            imports.after("jax", lambda _: os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false"))
            vars(self.hooks)["callee"] = functools.partial(self._probed, self.hooks.callee)
        setattr(builtins, HOOKS, self.hooks)
        get_code = SourceFileLoader.get_code

        def get_users_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            library = name == "tensorcircuit" or usercode.is_library(loader.path)
            return get_code(loader, name) if library else self.compile(loader.path)

        SourceFileLoader.get_code = get_users_code  # type: ignore[method-assign,assignment]
        threading.Thread(target=self._sample, args=(os.getppid(),), daemon=True).start()

    def _probed(self, watched: Callable[[int, Any], Any], index: int, callee: Any) -> Any:
        def probe(*args: Any, **kwargs: Any) -> None:
            self.record.devices_probed = devices.measure(callee, args, kwargs)
            self._write()
            os._exit(0)

        is_probed = self.hooks.calls.watches[index].facts.site == self.plan.device_probe and hasattr(callee, "lower")
        return probe if is_probed else watched(index, callee)

    def compile(self, path: str) -> CodeType:
        name = os.path.relpath(mirror.plain(os.path.abspath(path)), mirror.plain(self.folder))
        name = usercode.loaded[path] = self.plan.copies.get(name, name)
        source = Path(self.plan.sources.get(name, path)).read_bytes()
        if path == self.plan.script:
            self.record.digest = hashlib.sha256(source).hexdigest()
        if not (self.plan.observe or self.plan.caps):
            return compile(source, path, "exec", dont_inherit=True)
        instrumenter = Instrumenter(name, self.plan, self.hooks.loops.register, self.hooks.calls.register)
        tree = instrumenter.instrument(ast.parse(source, path))
        self.hooks.circuits.facts.single_precision |= instrumenter.mentions_single_precision
        return compile(tree, path, "exec", dont_inherit=True)

    def execute(self) -> None:
        module = sys.modules["__main__"] = ModuleType("__main__")
        module.__file__ = self.plan.script
        if is_notebook(self.plan.script):
            self.hooks.cells.enter(self.plan.script)
        sys.argv = [self.plan.script, *self.plan.args]
        sys.path.insert(0, self.folder)
        if os.path.isdir(brought := os.path.join(self.plan.scratch, MODULES_FOLDER)):
            sys.path.insert(0, brought)
        try:
            exec(self.compile(self.plan.script), vars(module))
        except SystemExit as leaving:
            self._conclude(leaving)
        finally:
            if not self.script_ended:
                self._conclude(sys.exception())

    def _conclude(self, error: BaseException | None) -> None:
        record = self.record
        self.phases.charge()
        self.script_ended = True
        if isinstance(error, SystemExit):
            record.status = error.code if isinstance(error.code, int) else int(error.code is not None)
            if record.status:
                record.ending, record.message = "failed", f"the script exited with {error.code!r}"
        elif error is not None:
            record.ending, record.status, record.message = "failed", 1, _describe(error)
        if self.guards.refusal:
            record.ending, record.message = self.guards.refusal
        self._gather()
        if self.plan.observe and record.ending == "finished":
            self._gather_results()
        self._write()

    def _gather(self) -> None:
        record, hooks = self.record, self.hooks
        record.seconds = time.perf_counter() - self.started
        record.lines = self.phases.lines()
        record.phases = {name: sum(x.seconds for x in record.lines if x.phase == name) for name in PHASES}
        record.skipped_seconds, record.skipped_staging = hooks.loops.skipped_seconds, hooks.loops.skipped_staging
        record.cut = hooks.loops.cut
        # Copies, since replaying the probes goes through the same hooks.
        record.loops = [dataclasses.replace(facts) for facts in hooks.loops.report()]
        calls, record.jits = hooks.calls.report()
        record.calls = [dataclasses.replace(facts) for facts in calls]
        record.circuits = dataclasses.replace(hooks.circuits.facts)
        if not record.circuits.dtype and "tensorcircuit" in sys.modules:  # work without gates
            record.circuits.dtype = getattr(sys.modules["tensorcircuit"], "dtypestr", "")
        record.circuits.single_precision |= record.circuits.dtype != "complex128"
        record.contractions, record.networks = dataclasses.replace(hooks.networks.facts), hooks.networks.report()
        record.modules = list(dict.fromkeys(usercode.loaded.values()))

    def _gather_results(self) -> None:
        record, plan, boundaries = self.record, self.plan, self.hooks.boundaries
        record.inputs = sorted(self.inputs.paths)
        self.outputs.flush()
        with self.redirection.suspended():
            record.items = self.outputs.close()
        inputs = plan.probe_inputs or os.path.join(plan.scratch, INPUTS_FILE)
        record.requests = plan.probes if plan.probe_inputs else boundaries.choose(inputs)
        record.probes = boundaries.answer(record.requests, inputs, self.numbers, self.hooks.calls.work_done)
        self.numbers.save(os.path.join(plan.scratch, NUMBERS_FILE))
        if "tensorcircuit" in sys.modules:
            record.circuits.backend = record.circuits.backend or sys.modules["tensorcircuit"].backend.name
        if record.circuits.backend == "jax":
            present = sys.modules["jax"].devices()
            record.devices = f"{len(present)} x {present[0].device_kind}"
            if not plan.lenient:
                record.size = sizes.of_hottest(boundaries.calls.values())
                record.fusions = fusions.largest(fusions.compiled_programs(), usercode.loaded)

    def _write(self) -> None:
        # The script's sizes and indices may be NumPy's numbers.
        text = json.dumps(dataclasses.asdict(self.record), default=lambda number: number.item())
        draft = Path(self.plan.scratch, "draft")
        draft.write_text(text)
        draft.replace(draft.with_name(RECORD_FILE))

    def _sample(self, parent: int) -> None:
        while time.perf_counter() - self.started < self.plan.deadline:
            time.sleep(SAMPLE_SECONDS)
            if os.getppid() != parent:
                os.killpg(os.getpid(), signal.SIGKILL)
            if not self.script_ended:
                self.phases.charge()
        sys.setswitchinterval(60)  # the script must not change what is being written down
        line, _, phase = self.phases.place
        if not self.script_ended:
            self._gather()
        self.record.ending, self.record.message = "deadline", f"in {phase}, at {line.file}, line {line.line}"
        self._write()
        os._exit(1)


def _describe(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in usercode.loaded]
    place = f"{usercode.loaded[frames[-1].filename]}, line {frames[-1].lineno}: " if frames else ""
    return mirror.plain(f"{place}{type(error).__name__}: {error}")


def main(plan_file: str) -> None:
    plan = _load_plan(plan_file)
    if plan.mirror:
        mirror.enter(*plan.mirror)
    trial = Trial(plan)
    trial.install()
    trial.execute()
