"""Looks up what the profile measured for the nodes of a script, and estimates what a change would save."""

import ast
from collections import defaultdict
from dataclasses import dataclass

from ..probes.harness.protocol import STAGING_PHASES, CallFacts, JitFacts, LoopFacts, Record, Site
from ..probes.timing.ab_test import Goal
from .analysis.dataflow import dataflow_of
from .analysis.program import Program, walk
from .declined import Declined

# Seconds of every process that no rewrite removes, beside its imports.
START_AND_EXIT_SECONDS = 0.5


@dataclass(frozen=True)
class EstimatedSaving:
    """What a change might save: seconds of staging and of steady state, and a fraction of the peak memory."""

    staging: float = 0.0
    steady: float = 0.0
    memory: float = 0.0

    def __add__(self, other: "EstimatedSaving") -> "EstimatedSaving":
        return EstimatedSaving(self.staging + other.staging, self.steady + other.steady, max(self.memory, other.memory))

    def times(self, staging: float, steady: float, memory: float = 0.0) -> "EstimatedSaving":
        """Scale the seconds of staging and of steady state, and set the fraction of the memory."""
        return EstimatedSaving(self.staging * staging, self.steady * steady, memory)


def cost(call: CallFacts) -> EstimatedSaving:
    """Return all the time that a call site took, which is the most that a change to it can save."""
    return EstimatedSaving(call.staging_seconds, call.seconds - call.staging_seconds)


class Evidence:
    """All that a rule knows: a program, its dataflow, and the profile of one run."""

    def __init__(self, program: Program, record: Record) -> None:
        self.program = program
        self.dataflow = dataflow_of(program)
        self.record = record = program.layout.seen(record)
        self.on_jax = record.circuits.backend == "jax"
        self._calls = {facts.site: facts for facts in record.calls}
        self._seconds_by_function = defaultdict[str, float](float)
        for time in record.lines:
            self._seconds_by_function[time.function.rpartition(".")[2]] += time.seconds
        self._loops = {facts.site: facts for facts in record.loops}

    @property
    def has_fixed_backend(self) -> bool:
        """Whether the source shows that every run has the back end that the profile saw."""
        return self.dataflow.fixed_backend == (self.record.circuits.backend or "numpy")

    def check_backend(self) -> None:
        if not self.has_fixed_backend:
            raise Declined("the change is right only on this back end, and another run may choose another")

    def call(self, node: ast.AST) -> CallFacts | None:
        """Return the profile of a call; there is one only if the call did circuit work."""
        return self._calls.get(self.program.site(node)) if isinstance(node, ast.Call) else None

    def calls_in(self, tree: ast.AST) -> list[CallFacts]:
        return [facts for node in walk(tree, ast.Call) if (facts := self.call(node))]

    def loop(self, head: ast.expr) -> LoopFacts | None:
        """Return the profile of a loop, given its iterable or its condition."""
        return self._loops.get(self.program.site(head))

    def idle_loop(self, head: ast.expr) -> LoopFacts | None:
        """Return the profile of a loop that did no circuit work, if it was long or ran under jit."""
        return next((facts for facts in self.record.idle_loops if facts.site == self.program.site(head)), None)

    def jit(self, line: int) -> JitFacts | None:
        """Return the profile of a line that built more than one jit."""
        name = self.program.candidate.script.name
        return next((x for x in self.record.jits if (x.site.file, x.site.line) == (name, line)), None)

    def drivers(self, calls: list[CallFacts]) -> list[CallFacts]:
        """Return the innermost calls from plain Python that lead to these calls, and so are charged their time."""
        found: dict[Site, CallFacts] = {}
        for call in calls:
            callers = [self._calls[site] for site in call.callers if site in self._calls]
            direct = [x for x in (call, *callers) if x.direct_calls]
            outer = {site for x in direct for site in x.callers if site != x.site}
            found |= {x.site: x for x in direct if x.site not in outer or x.direct_calls < x.calls or x.jitted}
        return list(found.values())

    def cost_behind(self, calls: list[CallFacts]) -> EstimatedSaving:
        """Return the time of the plain Python calls that lead to these calls."""
        return sum(map(cost, self.drivers(calls)), EstimatedSaving())

    def cost_of_lines(self, statements: list[ast.stmt]) -> EstimatedSaving:
        lines = {line for x in statements for line in range(x.lineno, (x.end_lineno or 0) + 1)}
        name = self.program.candidate.script.name
        times = [x for x in self.record.lines if x.site.file == name and x.site.line in lines]
        staging = sum(x.seconds for x in times if x.phase in STAGING_PHASES)
        return EstimatedSaving(staging, sum(x.seconds for x in times) - staging)

    def seconds_near(self, node: ast.AST) -> float:
        """Return the time spent on the lines of the function around a node."""
        return self._seconds_by_function.get(getattr(self.program.function_of(node), "name", "<module>"), 0.0)

    def fraction_saved(self, saving: EstimatedSaving, goal: Goal) -> float:
        """Return the fraction of the goal's objective that a saving amounts to in a full run."""
        record = self.record
        if goal.objective == "memory":
            return saving.memory
        staging = sum(record.phases.get(phase, 0.0) for phase in STAGING_PHASES) + 1e-9
        steady = record.phases.get("steady execution", 0.0) + 1e-9
        full_staging = staging + record.skipped_staging
        full_steady = steady + record.skipped_seconds - record.skipped_staging
        full_steady += record.open_pace * record.open_iterations
        full_steady *= goal.calls / goal.script_calls if goal.calls else 1
        fractions = {"staging": min(1.0, saving.staging / staging), "steady": min(1.0, saving.steady / steady)}
        fixed = record.seconds - staging - steady + START_AND_EXIT_SECONDS
        fixed -= 0.0 if goal.with_imports else record.phases.get("import", 0.0)
        saved = fractions["staging"] * full_staging + fractions["steady"] * full_steady
        # NumPy's work between the circuits is booked as set-up.
        saved += min(max(0.0, saving.steady - steady), record.phases.get("set-up", 0.0))
        return fractions.get(goal.objective, saved / (fixed + full_staging + full_steady))
