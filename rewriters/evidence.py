"""What the profile says about the nodes of a script."""

import ast
from dataclasses import dataclass

from ..probes.harness.records import STAGING_PHASES, CallFacts, JitFacts, LoopFacts, Record, Site
from ..probes.timing import Goal
from .program import Program, walk
from .variables import Variables

# Seconds of every process that no rewrite removes, beside its imports.
START_AND_EXIT_SECONDS = 0.5


@dataclass(frozen=True)
class Stake:
    """What a change might save: observed seconds, and a share of the peak memory."""

    staging: float = 0.0
    steady: float = 0.0
    memory: float = 0.0
    imports: float = 0.0

    def __add__(self, other: "Stake") -> "Stake":
        return Stake(self.staging + other.staging, self.steady + other.steady, max(self.memory, other.memory))

    def times(self, staging: float, steady: float, memory: float = 0.0) -> "Stake":
        return Stake(self.staging * staging, self.steady * steady, memory)


def cost(call: CallFacts) -> Stake:
    return Stake(call.staging_seconds, call.seconds - call.staging_seconds)


class Evidence:
    def __init__(self, program: Program, record: Record) -> None:
        self.program = program
        self.variables = Variables(program)
        self.record = record = program.layout.seen(record)
        self.on_jax = record.circuits.backend == "jax"
        self._calls = {facts.site: facts for facts in record.calls}
        self._loops = {facts.site: facts for facts in record.loops}

    def call(self, node: ast.AST) -> CallFacts | None:
        """Only calls that did circuit work are known."""
        return self._calls.get(self.program.site(node)) if isinstance(node, ast.Call) else None

    def calls_in(self, tree: ast.AST) -> list[CallFacts]:
        return [facts for node in walk(tree, ast.Call) if (facts := self.call(node))]

    def loop(self, head: ast.expr) -> LoopFacts | None:
        return self._loops.get(self.program.site(head))

    def jit(self, line: int) -> JitFacts | None:
        """Only lines that built more than one jit are known."""
        name = self.program.candidate.script.name
        return next((x for x in self.record.jits if (x.site.file, x.site.line) == (name, line)), None)

    def drivers(self, calls: list[CallFacts]) -> list[CallFacts]:
        """The innermost calls from plain Python that lead to these calls; they are charged their time."""
        found: dict[Site, CallFacts] = {}
        for call in calls:
            callers = [self._calls[site] for site in call.callers if site in self._calls]
            direct = [x for x in (call, *callers) if x.direct_calls]
            outer = {site for x in direct for site in x.callers if site != x.site}
            found |= {x.site: x for x in direct if x.site not in outer or x.direct_calls < x.calls or x.jitted}
        return list(found.values())

    def cost_behind(self, calls: list[CallFacts]) -> Stake:
        return sum(map(cost, self.drivers(calls)), Stake())

    def cost_of_lines(self, statements: list[ast.stmt]) -> Stake:
        lines = {line for x in statements for line in range(x.lineno, (x.end_lineno or 0) + 1)}
        name = self.program.candidate.script.name
        times = [x for x in self.record.lines if x.site.file == name and x.site.line in lines]
        staging = sum(x.seconds for x in times if x.phase in STAGING_PHASES)
        return Stake(staging, sum(x.seconds for x in times) - staging)

    def share(self, stake: Stake, goal: Goal) -> float:
        """Of the objective, for a full run."""
        record = self.record
        if goal.objective == "memory":
            return stake.memory
        staging = sum(record.phases.get(phase, 0.0) for phase in STAGING_PHASES) + 1e-9
        steady = record.phases.get("steady execution", 0.0) + 1e-9
        full_staging = staging + record.skipped_staging
        full_steady = steady + record.skipped_seconds - record.skipped_staging
        full_steady *= goal.calls / goal.script_calls if goal.calls else 1
        shares = {"staging": min(1.0, stake.staging / staging), "steady": min(1.0, stake.steady / steady)}
        fixed = record.seconds - staging - steady + START_AND_EXIT_SECONDS
        fixed -= 0.0 if goal.with_imports else record.phases.get("import", 0.0)
        saved = shares["staging"] * full_staging + shares["steady"] * full_steady
        # NumPy's work between the circuits is booked as set-up.
        saved += min(max(0.0, stake.steady - steady), record.phases.get("set-up", 0.0))
        saved += stake.imports * goal.with_imports
        return shares.get(goal.objective, saved / (fixed + full_staging + full_steady))
