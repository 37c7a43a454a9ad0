"""What instrumented code calls, and the attachments to the libraries that it imports."""

import functools
import os
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

from . import seeds
from .calls import Calls
from .cells import Cells
from .circuits import Circuits
from .clock import Clock
from .frameworks import Frameworks
from .imports import ImportWatcher
from .loops import Loops
from .networks import Networks
from .outputs import Outputs
from .phases import Phases
from .records import MODULES_FOLDER, Plan
from .replay import Boundaries
from .solvers import Solvers

_NUMPY_ASSERTIONS = ("assert_allclose", "assert_almost_equal", "assert_array_almost_equal", "assert_array_less")


class Hooks:
    def __init__(self, plan: Plan, phases: Phases, outputs: Outputs) -> None:
        self.plan = plan
        self.phases = phases
        self.outputs = outputs
        self.circuits = Circuits(plan)
        self.boundaries = Boundaries(plan)
        self.calls = Calls(self.circuits, phases, self.boundaries, plan.double)
        self.solvers = Solvers(self.calls, plan.noise)
        self.loops = Loops(plan, self.circuits, phases, self.calls.work_done)
        self.networks = Networks(self.calls, self.loops)
        self.cells = Cells(outputs, plan.observe)
        self.end_cell = self.cells.end
        self.clock = Clock(plan.clock_tick)
        self.clocks = self.clock.replacements()
        self.iterate, self.repeat, self.padded = self.loops.iterate, self.loops.repeat, self.loops.padded
        self.formatted, self.modulo = outputs.unrounder.formatted, outputs.unrounder.modulo

    def attach(self, imports: ImportWatcher) -> None:
        imports.after("jax", self.phases.listen_to)
        imports.after("tensorcircuit.cons", self.phases.time_path_search)
        Frameworks(self.plan, self.phases, self.circuits.facts).attach(imports)
        seeds.attach(imports)
        if self.plan.observe or self.plan.caps:
            imports.after("numpy.testing", self._watch_numpy_assertions)
        if not self.plan.observe:
            return
        imports.after("jax", self.calls.watch_jit)
        if self.plan.double:
            imports.after("jax", lambda jax: jax.config.update("jax_enable_x64", True))
        imports.after("tensorcircuit", self.circuits.attach)
        imports.after("tensorcircuit.cons", self.networks.watch)
        if kernel := self.plan.capture:
            # A network that is drawn anew in each real run must not be found again in the trials.
            seeds.install(series=1)
            brought = os.path.join(self.plan.scratch, MODULES_FOLDER)
            imports.after("tensorcircuit", lambda _: self.networks.capture(kernel, brought))
        imports.after("tensorcircuit.utils", lambda module: setattr(module, "time", self.clock.as_module()))
        imports.after("logging", self.outputs.watch_logging)
        imports.after("numpy", self.outputs.watch_numpy)
        imports.after("matplotlib.figure", self.outputs.watch_figures)
        imports.after("matplotlib.pyplot", self.outputs.watch_pyplot)
        self.outputs.tap_streams()

    def callee(self, index: int, callee: Any) -> Any:
        if type(callee) is BuiltinFunctionType and callee in self.clocks:
            return self.clocks[callee]
        name = self.calls.watches[index].facts.label.rpartition(".")[2]
        watched = self.outputs.unrounder.replacement(callee, name) or self.calls.watched(index, callee)
        return self.solvers.watched(callee, watched)

    def asserted(self, condition: Any) -> bool:
        """A capped run cannot be expected to converge, so there an assertion is only recorded."""
        holds = bool(condition)
        if not holds and self._lenient():
            self.outputs.items.append(self.outputs.numbers.add("assertions", "failed"))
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
