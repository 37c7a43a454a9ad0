"""What instrumented code calls, and the attachments to the libraries that it imports."""

import dataclasses
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from . import idle_hooks
from .capture.call_tape import CallTape
from .capture.function_replay import FunctionReplay
from .capture.notebook_cells import Cells
from .capture.outputs import Outputs
from .determinism import seeds
from .determinism.sources import Sources
from .import_hooks import ImportWatcher
from .observers.calls import Calls
from .observers.compiled_loops import CompiledLoops
from .observers.gates import Circuits, move_regularizer
from .observers.long_joins import LongJoins
from .observers.loops import Loops
from .observers.networks import Networks
from .observers.path_search import PathSearches
from .observers.phases import Phases
from .observers.solvers import Solvers
from .observers.tensorflow_torch import Frameworks
from .protocol import MODULES_FOLDER, Record, TrialPlan
from .xla import time_by_part

_NUMPY_ASSERTIONS = ("assert_allclose", "assert_almost_equal", "assert_array_almost_equal", "assert_array_less")


class Hooks:
    def __init__(self, plan: TrialPlan, phases: Phases, outputs: Outputs) -> None:
        self.plan = plan
        self.phases = phases
        self.outputs = outputs
        self.circuits = Circuits(plan)
        self.replay = FunctionReplay(plan)
        self.tape = CallTape(plan, outputs.numbers)
        self.calls = Calls(plan, self.circuits, phases, self.replay, self.tape)
        self.solvers = Solvers(self.calls, plan.noise)
        self.loops = Loops(plan, self.circuits, phases, self.calls.work_done, outputs.mark_cut)
        self.compiled_loops, self.path_searches = CompiledLoops(self.loops), PathSearches(self.loops)
        self.networks = Networks(self.calls, self.loops)
        self.cells = Cells(outputs, plan.observe)
        self.end_cell = self.cells.end
        self.sources = Sources(plan.other_clock)
        self.for_seed, self.note_seed = self.sources.for_seed, self.sources.note_seed
        self.iterate, self.repeat, self.padded = self.loops.iterate, self.loops.repeat, self.loops.padded
        self.formatted, self.modulo = outputs.unrounder.formatted, outputs.unrounder.modulo

    def attach(self, imports: ImportWatcher) -> None:
        imports.after("jax", self.phases.listen_to)
        imports.after("tensorcircuit.cons", lambda cons: self.phases.time_path_search(cons, self.plan.observe))
        Frameworks(self.plan, self.phases, self.circuits.facts).attach(imports)
        seeds.attach(imports)
        imports.after("tc_runtime.elementwise.functions", idle_hooks.add_to)
        imports.after("jax", LongJoins(self.loops).attach)
        imports.after("cotengra.hyperoptimizers.hyper", self.path_searches.attach)
        if self.plan.observe or self.plan.caps:
            imports.after("numpy.testing", self._watch_numpy_assertions)
        if not self.plan.observe:
            return
        imports.after("jax", self.calls.watch_jit)
        if self.plan.double:
            imports.after("jax", lambda jax: jax.config.update("jax_enable_x64", True))
        if self.plan.shortcut == "without jit":
            imports.after("jax", lambda jax: jax.config.update("jax_disable_jit", True))
        imports.after("tensorcircuit", self.circuits.attach)
        if self.plan.noise:
            imports.after("tensorcircuit.backends.jax_ops", move_regularizer)
        imports.after("tensorcircuit", time_by_part.label_states)
        imports.after("tc_runtime.circuit.observer", self.circuits.attach_runtime)
        imports.after("tensorcircuit.cons", self.networks.watch)
        if module_name := self.plan.capture:
            # A network that is drawn anew in each real run must not be found again in the trials.
            seeds.install(series=1)
            brought = os.path.join(self.plan.scratch, MODULES_FOLDER)
            imports.after("tensorcircuit", lambda _: self.networks.capture(module_name, brought))
        imports.after("tensorcircuit.utils", lambda module: setattr(module, "time", self.sources.clock.as_module()))
        imports.after("logging", self.outputs.watch_logging)
        imports.after("numpy", self.outputs.watch_numpy)
        imports.after("matplotlib.figure", self.outputs.watch_figures)
        imports.after("matplotlib.pyplot", self.outputs.watch_pyplot)
        self.outputs.tap_streams()

    def report(self, record: Record) -> None:
        """Write what the hooks have seen into the record, as copies, since replays go through the same hooks."""
        loops, clock = self.loops, self.sources.clock
        record.skipped_seconds, record.skipped_staging = loops.skipped_seconds, loops.skipped_staging
        record.cut, record.open_ended, record.padded = loops.cut, loops.open_ended, loops.has_padded
        record.open_pace, record.path_search_cut = loops.open_pace, self.path_searches.cut
        record.open_iterations, record.shortcut = loops.open_iterations, self.plan.shortcut
        record.loops = [dataclasses.replace(facts) for facts in loops.report()]
        record.idle_loops = [dataclasses.replace(facts) for facts in loops.idle()]
        calls, record.jits = self.calls.report()
        record.calls = [dataclasses.replace(facts) for facts in calls]
        record.solver_calls, record.tape = self.calls.solver_calls, self.tape.facts
        record.clock_pattern, record.seeds = f"{clock.readings} {clock.pattern}", list(self.sources.seeds)
        record.circuits = dataclasses.replace(self.circuits.facts)
        if not record.circuits.dtype and "tensorcircuit" in sys.modules:  # work without gates
            record.circuits.dtype = getattr(sys.modules["tensorcircuit"], "dtypestr", "")
        record.circuits.single_precision |= record.circuits.dtype != "complex128"
        record.contractions, record.networks = dataclasses.replace(self.networks.facts), self.networks.report()

    def callee(self, index: int, callee: Any) -> Any:
        name = self.calls.watches[index].facts.label.rpartition(".")[2]
        if source := self.sources.replacement(index, callee, name):
            return source
        watched = self.outputs.unrounder.replacement(callee, name) or self.calls.watched(index, callee)
        return self.solvers.watched(callee, watched)

    def looping(self, loop: int, callee: Any, index: int | None = None) -> Any:
        """Return what to call in place of a function that has the name of a loop of SciPy's or JAX's."""
        watched = callee if index is None else self.callee(index, callee)
        if str(getattr(callee, "__module__", "")).startswith("scipy.optimize"):
            return functools.partial(self.loops.minimize, loop, watched)
        return self.compiled_loops.watched(loop, callee, watched)

    def asserted(self, condition: Any) -> bool:
        """Check an assertion. A capped run cannot be expected to converge, so there a failure is only recorded."""
        holds = bool(condition)
        if not holds and self._lenient():
            self.outputs.add("assertions", "failed")
        return holds or self._lenient()

    def _lenient(self) -> bool:
        return self.plan.lenient or self.loops.cut

    def _watch_numpy_assertions(self, testing: Any) -> None:
        def noting(check: Callable[..., None]) -> Callable[..., None]:
            @functools.wraps(check)
            def noting_check(*args: Any, **kwargs: Any) -> None:
                if self.plan.observe:
                    self.outputs.add("asserted values", args[:2])
                try:
                    check(*args, **kwargs)
                except AssertionError:
                    if not self.asserted(False):
                        raise

            return noting_check

        for name in _NUMPY_ASSERTIONS:
            setattr(testing, name, noting(getattr(testing, name)))
