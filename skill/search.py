"""The loop: propose, judge, keep or revert, and confirm."""

import dataclasses
from collections.abc import Callable, Sequence

from ..probes.candidate import Candidate
from ..probes.errors import BudgetSpent
from ..probes.timing import Goal, Measurement, Unfinished
from ..probes.trials import Runner
from ..rewriters.rule import Rule
from ..rewriters.source import original_line
from .agenda import Agenda, Lead
from .delivery import finished_script
from .judge import Judge, Ruling
from .results import Attempt, Hypothesis


def hypothesis_of(lead: Lead, parent: Candidate, original: Candidate) -> Hypothesis:
    proposal = lead.proposal
    line = original_line(original.source, parent.source, proposal.line)
    return Hypothesis(lead.rule.name, proposal.variant, line, proposal.change)


class Search:
    def __init__(
        self, runner: Runner, judge: Judge, rules: Sequence[Rule], goal: Goal, say: Callable[[str], None]
    ) -> None:
        self.runner = runner
        self.judge = judge
        self.goal = goal
        self.say = say
        self.agenda = Agenda(rules, goal)
        self.original = self.best = judge.original
        self.attempts: list[Attempt] = []
        self.kept: list[tuple[Lead, Measurement]] = []
        self.confirmation: Measurement | None = None
        self.note = ""

    def run(self, isolate: bool) -> None:
        try:
            try:
                while lead := self.agenda.next(self.best):
                    self._attempt(lead)
                if isolate:
                    self._isolate()
            except BudgetSpent:
                self.note = "The budget ended before every hypothesis was tried. Raise --budget for more."
            if self.kept:
                self._confirm()
        except BudgetSpent:
            self.note = "The budget ended before the last confirmation. Raise --budget for more."
        except KeyboardInterrupt:
            self.note = "The search was interrupted."

    def _attempt(self, lead: Lead) -> None:
        hypothesis = hypothesis_of(lead, self.best.candidate, self.original.candidate)
        self.say(f"Trying {hypothesis.rule} at line {hypothesis.line}: {hypothesis.change}")
        self.attempts.append(Attempt(hypothesis, "interrupted", "the search ended first"))
        ruling = self.judge.rule_on(lead.proposal.candidate, self.best)
        self.attempts[-1] = Attempt(hypothesis, ruling.outcome, ruling.reason, ruling.measurement)
        self.agenda.settle(lead, ruling.outcome)
        self.say(f"  {ruling.outcome}: {ruling.reason}")
        self._keep(lead, ruling)

    def _keep(self, lead: Lead, ruling: Ruling) -> None:
        if ruling.version and ruling.measurement:
            self.best, self.kept = ruling.version, [*self.kept, (lead, ruling.measurement)]
            walls = self.judge.stopwatch.walls
            self.runner.reserve = 1.2 * walls[self.original.candidate.digest] + 2 * walls[self.best.candidate.digest]

    def _isolate(self) -> None:
        """Each kept change alone against the original, where it applies to the original."""
        alone = {lead.key: lead.proposal.candidate for lead in self.agenda.leads(self.original)}
        positions = [index for index, attempt in enumerate(self.attempts) if attempt.outcome == "kept"]
        for index, (lead, _) in zip(positions, self.kept, strict=True):
            if lead.key in alone:
                self.say(f"Measuring {lead.rule.name} alone")
                isolated = self.judge.stopwatch.try_compare(self.original.candidate, alone[lead.key], self.goal)
                self.attempts[index] = dataclasses.replace(self.attempts[index], isolated=isolated)

    @property
    def delivered(self) -> Candidate:
        return finished_script(self.best.candidate, [(lead.proposal, figures) for lead, figures in self.kept])

    def _confirm(self) -> None:
        """New runs, since the search's own were selected for being good."""
        self.say("Confirming with cold runs of the final script")
        self.runner.reserve = 0
        stopwatch, original, delivered = self.judge.stopwatch, self.original.candidate, self.delivered
        try:
            stopwatch.pool(delivered).append(stopwatch.time(delivered))
            stopwatch.pool(original).append(stopwatch.time(original))
            self.confirmation = stopwatch.compare(original, delivered, self.goal)
        except Unfinished as stop:
            self.note, self.kept = f"The last confirmation did not finish: {stop}", []
            return
        fits_only_now = self.judge.max_memory and self.confirmation.memory.is_gain
        if not (self.confirmation.gain.is_gain or fits_only_now):
            self.note, self.kept = f"The gain did not hold in new runs: {self.confirmation.gain}.", []

    @property
    def measurement(self) -> Measurement | None:
        """The delivered script against the original."""
        if not self.kept:
            return None
        pools = (self.judge.stopwatch.pool(version.candidate) for version in (self.original, self.best))
        return self.confirmation or Measurement.of(next(pools), next(pools), self.goal)
