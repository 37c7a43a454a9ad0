"""The state of a search: the best version, and each attempt to improve on it."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

from ..probes.allowances import Allowance
from ..probes.candidate import Candidate
from ..probes.timing import Goal, Measurement
from ..probes.trials import Runner
from ..rewriters.rule import Rule
from .agenda import Agenda, Lead, hypothesis_of
from .delivery import finished_script
from .judge import Judge, Ruling, Version
from .results import Attempt, Hypothesis, Rival, saved_seconds
from .scout import Chain
from .spec_names import Step
from .specs import Tuning
from .wishes import adapted, rule_on_pinned
from .wording import time_left

# A change that was this much ahead in its runs, and could not be proven, may be proven together with others.
NEAR_MISS = 1.06
# The time left is guessed as three attempts of four runs, since most open hypotheses lapse with the next win.
RUNS_LEFT = 12
# No choice among a few noisy runs yields such a gain, so the original need not be timed anew.
CLEAR_GAIN = 2.5
SLOW_RUN = 1.15

Arbiter = Callable[[Candidate, Version, Allowance | None], Ruling]


class Search:
    def __init__(
        self,
        runner: Runner,
        judge: Judge,
        rules: Sequence[Rule],
        goal: Goal,
        say: Callable[[str], None],
        tuning: Tuning | None = None,
    ) -> None:
        self.runner = runner
        self.judge = judge
        self.goal = goal
        self.say = say
        self.tuning = tuning or Tuning()
        self.rules = adapted(rules, self.tuning)
        self.agenda = self.agenda_of([rule for rule in self.rules if not rule.allowance])
        self.original = self.best = judge.original
        self.attempts: list[Attempt] = []
        self.steps: dict[Hypothesis, tuple[Step, ...]] = {}  # of each attempt, as a spec names them
        self.kept: list[tuple[Lead, Measurement]] = []
        self.replayed = 0  # so many of them are saved winners that were judged in one go
        self.is_repeat = False  # of a saved search, so that there is nothing else to try
        self.parents: list[Version] = []  # of each kept change
        self.rival: Rival | None = None
        self.confirmation: Measurement | None = None
        self.note = ""
        self.at_real_size: Candidate | None = None  # the best version, if the search ran at a smaller size

    def agenda_of(self, rules: Sequence[Rule]) -> Agenda:
        return Agenda(rules, self.judge.goal_for, self.tuning)

    def hypothesis_of(self, lead: Lead, parent: Candidate) -> Hypothesis:
        hypothesis = hypothesis_of(lead, parent, self.original.candidate)
        self.steps[hypothesis] = lead.steps
        return hypothesis

    def announce(self, message: str) -> None:
        seconds = RUNS_LEFT * self.best.trial.seconds + self.original.trial.seconds
        self.say(f"{message} ({time_left(min(seconds, self.runner.budget - self.runner.elapsed))})")

    def climb(self) -> None:
        """Try the most promising hypothesis about the best version, until none is left."""
        while lead := self.agenda.next(self.best):
            is_alone = lead.proposal.parent == self.best.candidate
            attempt = self.attempt(lead)
            self.agenda.settle(lead, attempt.outcome)
            if attempt.outcome == "reverted" and attempt.measurement and attempt.measurement.gain.estimate > NEAR_MISS:
                self.agenda.near_misses.add(lead.key)
            if attempt.outcome == "reverted" and lead.rule.followers and is_alone:
                self.agenda.follow(lead, self.best, self.judge.sketch(lead.proposal.candidate, self.best))

    def attempt_together(self, chain: Chain, what: str) -> None:
        """Judge several changes as one, and keep all or none."""
        leads, start, count = [lead for _, lead in chain], len(self.attempts), len(self.kept)
        hypotheses = [self.hypothesis_of(lead, lead.proposal.parent) for lead in leads]
        self.announce(f"Trying {what}: {', '.join(step.label for lead in leads for step in lead.steps)}")
        self.attempts += [Attempt(hypothesis, "interrupted", "the search ended first") for hypothesis in hypotheses]
        ruling, several = self.judge.rule_on(leads[-1].proposal.candidate, self.best), len(leads) > 1
        reason = f"{what} together, " * several + ruling.reason
        self.attempts[start:] = [Attempt(hypothesis, ruling.outcome, reason) for hypothesis in hypotheses]
        self.attempts[-1] = dataclasses.replace(self.attempts[-1], measurement=ruling.measurement)
        self.say(f"  {ruling.outcome}: {ruling.reason}")
        if ruling.version:
            for lead in leads:
                self.agenda.settle(lead, ruling.outcome)
                self._keep(dataclasses.replace(lead, together=several), ruling)
            self.parents[count + 1 :] = [parent for parent, _ in chain[1:]]

    @contextlib.contextmanager
    def counting_imports(self, counting: bool = True) -> Iterator[None]:
        usual = self.judge.goal
        self.judge.goal = dataclasses.replace(self.goal, only_imports=True) if counting else usual
        try:
            yield
        finally:
            self.judge.goal = usual

    def attempt(self, lead: Lead, withhold: bool = False, rule_on: Arbiter | None = None) -> Attempt:
        """Judge a change to the best version, record it under its rule's name, and keep it if it wins."""
        hypothesis = self.hypothesis_of(lead, self.best.candidate)
        self.announce(f"Trying {hypothesis.rule} at {hypothesis.where}: {hypothesis.change}")
        self.attempts.append(Attempt(hypothesis, "interrupted", "the search ended first"))
        usual = functools.partial(rule_on_pinned, self.judge) if self.agenda.pin_on(lead) else self.judge.rule_on
        ruling = (rule_on or usual)(lead.proposal.candidate, self.best, lead.rule.allowance)
        if withhold and ruling.version:
            remedy = (
                f"{ruling.version.verification.approximations[-1]}. To apply it, pass --allow {lead.rule.allowance}"
            )
            ruling = Ruling("withheld", f"{ruling.reason}. {remedy}", ruling.measurement)
        measured = ruling.measurement
        saved = saved_seconds(measured) if measured and lead.rule.saves_set_up else None
        self.attempts[-1] = Attempt(hypothesis, ruling.outcome, ruling.reason, measured, set_up_seconds=saved)
        self.say(f"  {ruling.outcome}: {ruling.reason}")
        self._keep(lead, ruling)
        return self.attempts[-1]

    def _keep(self, lead: Lead, ruling: Ruling) -> None:
        if ruling.version and ruling.measurement:
            self.parents = [*self.parents, self.best]
            self.best, self.kept = ruling.version, [*self.kept, (lead, ruling.measurement)]
            walls = self.judge.stopwatch.walls
            again = 0.0 if self.is_beyond_doubt(self.best.candidate) else walls[self.original.candidate]
            self.runner.reserve = 1.2 * again + 2 * walls[self.best.candidate]

    @property
    def delivered(self) -> Candidate:
        return finished_script(self.at_real_size or self.best.candidate, self.kept)

    def is_beyond_doubt(self, candidate: Candidate) -> bool:
        """The gain is large, and the original's timed run was no slow one: its profile took as long."""
        before, after = (self.judge.stopwatch.pool(x) for x in (self.original.candidate, candidate))
        profiled = self.original.trial.record
        is_typical = all(x.total <= SLOW_RUN * (profiled.seconds + profiled.skipped_seconds) for x in before)
        return is_typical and self.goal.ratio(before, after).estimate > CLEAR_GAIN

    @property
    def measurement(self) -> Measurement | None:
        """The delivered script against the original."""
        if not self.kept:
            return None
        pools = (self.judge.stopwatch.pool(version.candidate) for version in (self.original, self.best))
        return self.confirmation or Measurement.of(next(pools), next(pools), self.goal)
