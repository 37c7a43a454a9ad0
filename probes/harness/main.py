"""Runs one script under the harness, in the process that the supervisor has isolated."""

import ast
import builtins
import dataclasses
import errno
import functools
import hashlib
import importlib.util
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from . import shutdown, user_frames
from .capture.file_notes import OpenedFiles, save_notes, split_stdout
from .capture.notebook_cells import is_notebook
from .capture.number_table import Numbers
from .capture.outputs import Outputs
from .containment import folder_copy
from .containment.file_calls import FileCalls
from .containment.files_read import Inputs
from .containment.guards import Guards
from .containment.places import Places
from .containment.real_copy import RealCopy
from .determinism import random_names, seeds
from .hooks import Hooks
from .import_hooks import ImportWatcher
from .instrument import HOOKS, Instrumenter, shortened_arguments
from .observers import devices, pools
from .observers.phases import SAMPLE_SECONDS, Phases
from .protocol import (
    HARNESS_FAILED,
    INPUTS_FILE,
    MODULES_FOLDER,
    NUMBERS_FILE,
    OTHER_STDOUT_FILE,
    PHASES,
    SCRIPT_RECORD_FILE,
    Record,
    TrialPlan,
)
from .record_files import write_fields
from .under_pytest import TestRun
from .xla import device_memory, flags, fusions, program_size, time_by_part

# Beyond this, comparing the printed text would take minutes.
MOST_PRINTED_BYTES = 5_000_000
# A script that waits for one call for this fraction of the time limit may hold its whole training in a compiled loop.
LONG_CALL_FRACTION = 0.2
# With these, an overlay refuses what the real disk allows, such as renaming a folder that was there before.
_OF_AN_OVERLAY = (errno.EXDEV, errno.EOVERFLOW, errno.EROFS)
# Instrumenting takes several frames for each level of an expression.
_RECURSION_LIMIT = 50_000


class TrialProcess:
    """Sets up the harness in this process, runs the script, and writes the record."""

    def __init__(self, plan: TrialPlan, places: Places) -> None:
        self.plan, self.places = plan, places
        self.started, self.pid = time.perf_counter(), os.getpid()
        self.folder = os.path.dirname(plan.script)
        self.record = Record()
        self.numbers = Numbers()
        self.files = OpenedFiles(FileCalls(places.is_private))
        self.outputs = Outputs(places, self.numbers, self.files)
        self.phases = Phases("set-up" if plan.observe else "steady execution")
        self.hooks = Hooks(plan, self.phases, self.outputs)
        self.guards = Guards(plan.scratch, plan.isolation)
        self.inputs = Inputs(places)
        self.script_ended = False
        self.progress: tuple[object, float] = None, 0.0  # where the script is, and since when
        self.is_written = threading.Event()

    def install(self, copy: RealCopy | None) -> None:
        imports, plan, calls = ImportWatcher(), self.plan, self.files.calls
        user_frames.find_libraries(self.folder)
        if plan.observe:
            calls.routes.append(self.inputs.note)
            self.files.watch(self.outputs.tapped)
            pools.attach(imports, self._note_pool)
            shutdown.postpone_jax_exit()
        if copy:
            calls.routes.append(copy.route)
        if calls.routes:
            calls.install(imports)
        self.guards.install(imports, plan.allow_network)
        seeds.install()
        self.hooks.attach(imports)
        if plan.observe:
            split_stdout(plan.scratch)
            if not plan.allow_network:  # a server must not see one id twice
                random_names.install()
        if plan.xla_flags:
            flags.add(plan.xla_flags, plan.scratch)
        if plan.measured_call:
            # After the script's own setting: a pool that is taken at the start hides what each stage needs.
            imports.after("jax", lambda _: os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false"))
            vars(self.hooks)["callee"] = functools.partial(self._measured, self.hooks.callee)
        setattr(builtins, HOOKS, self.hooks)
        get_code = SourceFileLoader.get_code

        def get_users_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            library = name == "tensorcircuit" or user_frames.is_library(loader.path)
            return get_code(loader, name) if library else self.compile(loader.path)

        SourceFileLoader.get_code = get_users_code  # type: ignore[method-assign,assignment]
        threading.Thread(target=self._sample, daemon=True).start()

    def _note_pool(self) -> None:
        """Cap no further loop, since a timed trial could neither cut nor project one that runs in a worker."""
        self.record.pooled = True
        self.hooks.loops.plan = dataclasses.replace(self.plan, time_limit=None)

    def _measured(self, watched: Callable[[int, Any], Any], index: int, callee: Any) -> Any:
        def measure(*args: Any, **kwargs: Any) -> None:
            self.record.device_stages = device_memory.measure(callee, args, kwargs)
            self._write()
            os._exit(0)

        is_measured = self.hooks.calls.watches[index].facts.site == self.plan.measured_call and hasattr(callee, "lower")
        return measure if is_measured else watched(index, callee)

    def compile(self, path: str) -> CodeType:
        name = os.path.relpath(folder_copy.plain(os.path.abspath(path)), folder_copy.plain(self.folder))
        name = user_frames.loaded[path] = self.plan.copies.get(name, name)
        source = Path(self.plan.sources.get(name, path)).read_bytes()
        if path == self.plan.script:
            self.record.digest = hashlib.sha256(source).hexdigest()
        if not (self.plan.observe or self.plan.caps):
            return compile(source, path, "exec", dont_inherit=True)
        instrumenter = Instrumenter(name, self.plan, self.hooks.loops.register, self.hooks.calls.register)
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(_RECURSION_LIMIT)
        try:
            tree = instrumenter.instrument(ast.parse(source, path))
            self.hooks.circuits.facts.single_precision |= instrumenter.mentions_single_precision
            return compile(tree, path, "exec", dont_inherit=True)
        finally:
            sys.setrecursionlimit(limit)

    def _run_script(self) -> None:
        script = self.plan.script
        module = sys.modules["__main__"] = ModuleType("__main__")
        module.__file__ = script
        if is_notebook(script):
            self.hooks.cells.enter(script)
        sys.argv = [script, *shortened_arguments(self.plan)]
        sys.path.insert(0, os.getcwd() if self.plan.as_module else self.folder)
        if os.path.isdir(brought := os.path.join(self.plan.scratch, MODULES_FOLDER)):
            sys.path.insert(0, brought)
        if self.plan.as_tests:
            return self._run_tests()
        if self.plan.as_module:
            _enter_package(module, script)
        exec(self.compile(script), vars(module))

    def _run_tests(self) -> None:
        tests = TestRun(lambda outcome: self.outputs.add("tests", outcome) if self.plan.observe else None)
        name = os.path.basename(self.plan.script)
        self.record.digest = hashlib.sha256(Path(self.plan.sources[name]).read_bytes()).hexdigest()  # if it is left out
        tests.run(sys.argv[1:])
        self.record.test_files = [name, *tests.files()]

    def execute(self) -> None:
        try:
            self._run_script()
        finally:
            if os.getpid() == self.pid:  # and not a fork that has run to the script's end
                self._conclude(sys.exc_info()[1])

    def _conclude(self, error: BaseException | None) -> None:
        record = self.record
        if isinstance(error, SystemExit):
            record.status = error.code if isinstance(error.code, int) else int(error.code is not None)
            if record.status:
                record.ending, record.message = "failed", f"the script exited with {error.code!r}"
        elif error is not None:
            record.ending, record.status, record.message = "failed", 1, _describe(error)
            if self.plan.isolation == "namespaces" and getattr(error, "errno", None) in _OF_AN_OVERLAY:
                record.ending = "unisolated"
            elif self.plan.isolation == "landlock" and "Permission denied" in record.message:
                record.message += " (A trial lets workers and native code write only to its copy of the project.)"
        if record.ending == "finished":
            shutdown.run_exit_handlers()
        self.phases.charge()
        self.script_ended = True
        if self.guards.refusal:
            record.ending, record.message = self.guards.refusal
        self._check_printed_text()
        try:
            self._gather()
            if self.plan.observe and record.ending == "finished":
                self._gather_results()
        finally:
            if (own := sys.exc_info()[1]) is not error:
                record.ending, record.message = "harness", HARNESS_FAILED.format(repr(own))
            self._write()
        if record.ending != "finished":
            sys.stdout.flush()
            os._exit(1)  # its threads may never end
        shutdown.let_go(self.hooks)

    def _check_printed_text(self) -> None:
        paths = (os.path.join(self.plan.scratch, name) for name in ("stdout", OTHER_STDOUT_FILE))
        if self.plan.observe and sum(map(os.path.getsize, paths)) > MOST_PRINTED_BYTES:
            limit = f"{MOST_PRINTED_BYTES // 10**6} MB"
            message = f"the script prints more than the limit of {limit}. Print less, or save the numbers in a file."
            self.record = Record(ending="refused", message=message)
            self._write()
            os._exit(1)

    def _gather(self) -> None:
        record = self.record
        record.seconds = time.perf_counter() - self.started
        record.lines = self.phases.lines()
        record.phases = {name: sum(x.seconds for x in record.lines if x.phase == name) for name in PHASES}
        self.hooks.report(record)
        used = devices.in_use()
        record.devices, record.device_peak_bytes, record.device_limit_bytes = dataclasses.astuple(used)
        record.python = sys.executable
        record.tensorcircuit = getattr(sys.modules.get("tensorcircuit"), "__version__", "")
        record.modules = list(dict.fromkeys(user_frames.loaded.values()))

    def _gather_results(self) -> None:
        record, plan, replay = self.record, self.plan, self.hooks.replay
        record.inputs = sorted(self.inputs.paths)
        record.items = self.outputs.close()
        save_notes(plan.scratch, self.outputs.file_notes())
        inputs = plan.replay_inputs or os.path.join(plan.scratch, INPUTS_FILE)
        with self.files.muted():
            record.requests = plan.replays if plan.replay_inputs else replay.choose(inputs)
            record.replays = replay.answer(record.requests, inputs, self.numbers, self.hooks.calls.work_done)
        self.numbers.save(os.path.join(plan.scratch, NUMBERS_FILE))
        if "tensorcircuit" in sys.modules:
            record.circuits.backend = record.circuits.backend or sys.modules["tensorcircuit"].backend.name
        if record.circuits.backend == "jax":
            if not plan.lenient:
                record.size = program_size.of_hottest(replay.calls.values())
                record.fusions = fusions.largest(fusions.compiled_programs(), user_frames.loaded)
            # JAX's profiler notes every operation of every iteration, which would be millions in a long loop.
            if not (plan.lenient or self.hooks.compiled_loops.has_long_one):
                with self.files.muted():
                    record.time_by_part = time_by_part.of_hottest(replay.calls.values(), record.cut)

    def _write(self) -> None:
        write_fields(Path(self.plan.scratch, SCRIPT_RECORD_FILE), dataclasses.asdict(self.record))
        self.is_written.set()

    def _waits_for_compiled_loop(self) -> bool:
        plan, hooks, now = self.plan, self.hooks, time.perf_counter()
        progress = self.phases.place, hooks.calls.work_done()
        if progress != self.progress[0] or self.phases.staging or self.script_ended:
            self.progress = progress, now
        may_cap = hooks.compiled_loops.has_long_one and not plan.caps_compiled_loops and plan.time_limit is not None
        return may_cap and now - self.progress[1] > LONG_CALL_FRACTION * (plan.time_limit or 0)

    def _sample(self) -> None:
        while time.perf_counter() - self.started < self.plan.deadline:
            if self._waits_for_compiled_loop():
                self.record.waits_for_compiled_loop = True
                break
            if self.is_written.wait(SAMPLE_SECONDS):
                return
            if not self.script_ended:
                self.phases.charge()
                self._check_printed_text()
        sys.setswitchinterval(60)  # the script must not change what is being written down
        line, _, phase = self.phases.place
        if not self.script_ended:
            self._gather()
        self.record.ending, self.record.message = "deadline", f"in {phase}, at {line.file}, line {line.line}"
        self._write()
        os._exit(1)


def _describe(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in user_frames.loaded]
    place = f"{user_frames.loaded[frames[-1].filename]}, line {frames[-1].lineno}: " if frames else ""
    return folder_copy.plain(f"{place}{type(error).__name__}: {error}")


def _enter_package(module: ModuleType, script: str) -> None:
    """Make the script a module of its package, as `python -m` does."""
    path = Path(folder_copy.plain(script))
    roots = (Path(folder_copy.plain(os.path.realpath(entry))) for entry in sys.path)
    name = ".".join(path.relative_to(next(filter(path.is_relative_to, roots))).with_suffix("").parts)
    module.__spec__, module.__package__ = importlib.util.spec_from_file_location(name, script), name.rpartition(".")[0]
    if module.__package__:
        importlib.import_module(module.__package__)


def run(plan: TrialPlan, places: Places, copy: RealCopy | None) -> None:
    trial = TrialProcess(plan, places)
    trial.install(copy)
    trial.execute()
