"""The loop: propose, judge, keep or revert, and confirm."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from ..probes.allowances import Allowance
from ..probes.candidate import Candidate
from ..probes.errors import BudgetSpent
from ..probes.timing import Goal, Measurement, Unfinished
from ..probes.trials import Runner
from ..probes.xla_flags import seconds_after_imports
from ..rewriters.rule import Rule
from . import isolation
from .agenda import Agenda, Lead, hypothesis_of
from .challenge import challenge
from .delivery import finished_script
from .judge import Judge, Ruling, Version
from .kept_runs import Outdated
from .results import Attempt, Hypothesis, Rival, saved_seconds
from .scout import Chain, scouted
from .spec_names import Step
from .specs import Tuning
from .wishes import adapted, chain_of_winners, rule_on_pinned, winners_to_replay
from .wording import time_left

# A change that was this much ahead in its runs, and could not be proven, may be proven together with others.
NEAR_MISS = 1.06
# Small changes are sought only while a run takes less than this share of the budget.
POLISH_RUN_SHARE = 1 / 20
# Shorter imports are worth a second script of their own only if they could save this share of the run,
# and the script works for this long after them.
IMPORTS_ALONE_SHARE = 0.2
IMPORTS_ALONE_SECONDS = 1.5
# The time left is guessed as three attempts of four runs, since most open hypotheses lapse with the next win.
RUNS_LEFT = 12
# No choice among a few noisy runs yields such a gain, so the original need not be timed anew.
CLEAR_GAIN = 2.5
SLOW_RUN = 1.15

# Runs after the built-in rules, and hands each of its own proposals to `Search.attempt`.
Proposer = Callable[["Search"], None]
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

    def run(self, isolate: bool, allowed: Sequence[Allowance] = (), proposer: Proposer | None = None) -> None:
        try:
            try:
                self._replay()
                if not self.is_repeat:
                    self.climb()
                    challenge(self)
                    self._polish()
                    self._shorten_imports()
                if proposer:
                    proposer(self)
                self._approximate(allowed)
                if isolate:
                    isolation.isolate(self)
            except BudgetSpent:
                self.note = "The budget ended before every hypothesis was tried. Raise --budget for more."
            if self.kept:
                self._confirm()
        except BudgetSpent:
            self.note = "The budget ended before the last confirmation. Raise --budget for more."
        except KeyboardInterrupt:
            self.note, self.runner.budget = "The search was interrupted.", 0.0

    def agenda_of(self, rules: Sequence[Rule]) -> Agenda:
        return Agenda(rules, self.judge.goal_for, self.tuning)

    def hypothesis_of(self, lead: Lead, parent: Candidate) -> Hypothesis:
        hypothesis = hypothesis_of(lead, parent, self.original.candidate)
        self.steps[hypothesis] = lead.steps
        return hypothesis

    def _announce(self, message: str) -> None:
        seconds = RUNS_LEFT * self.best.trial.seconds + self.original.trial.seconds
        self.say(f"{message} ({time_left(min(seconds, self.runner.budget - self.runner.elapsed))})")

    def _replay(self) -> None:
        """All saved winners in one attempt. If that fails, the climb tries them one by one."""
        steps = winners_to_replay(self.agenda, self.original)
        if chain := chain_of_winners(self.judge, self.agenda, steps):
            with self._counting_imports(all(lead.rule.saves_imports for _, lead in chain)):
                self.attempt_together(chain, "all saved winners")
            self.replayed = len(self.kept)
        if self.tuning.is_recalled and not self.kept:
            raise Outdated
        self.is_repeat = self.tuning.is_unchanged and sum(len(lead.steps) for lead, _ in self.kept) == len(steps)

    def attempt_together(self, chain: Chain, what: str) -> None:
        """Judge several changes as one, and keep all or none."""
        leads, start, count = [lead for _, lead in chain], len(self.attempts), len(self.kept)
        hypotheses = [self.hypothesis_of(lead, lead.proposal.parent) for lead in leads]
        self._announce(f"Trying {what}: {', '.join(step.label for lead in leads for step in lead.steps)}")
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

    def climb(self) -> None:
        while lead := self.agenda.next(self.best):
            is_alone = lead.proposal.parent == self.best.candidate
            attempt = self.attempt(lead)
            self.agenda.settle(lead, attempt.outcome)
            if attempt.outcome == "reverted" and attempt.measurement and attempt.measurement.gain.estimate > NEAR_MISS:
                self.agenda.near_misses.add(lead.key)
            if attempt.outcome == "reverted" and lead.rule.followers and is_alone:
                self.agenda.follow(lead, self.best, self.judge.sketch(lead.proposal.candidate, self.best))

    def _polish(self) -> None:
        """Changes that are too small to prove one by one are judged together."""
        if self.judge.goal_for(self.best).objective != "total":
            return
        agenda = self.agenda.for_small_changes()
        if self.best.trial.seconds < POLISH_RUN_SHARE * self.runner.budget and agenda.next(self.best):
            self._announce("Looking for small changes")
            # The best version's own run shared the machine with others.
            start = self.judge.sketch(self.best.candidate, self.best)
            chain = scouted(self.judge, start, agenda, NEAR_MISS) if start.trial.finished else []
            if chain[1:] or any(lead.key not in self.agenda.near_misses for _, lead in chain):
                self.attempt_together(chain, "the small changes")

    def _shorten_imports(self) -> None:
        """After the challenge, whose rival would lack it."""
        rules = [rule for rule in self.agenda.rules if rule.saves_imports]
        is_wished = any(wish.name.partition(":")[0] == rule.name for wish in self.tuning.wishes for rule in rules)
        is_due = self.kept or rules == self.agenda.rules or is_wished
        works = seconds_after_imports(self.best.trial.record) >= IMPORTS_ALONE_SECONDS
        with self._counting_imports():
            lead = self.agenda_of(rules).next(self.best)
            if lead and (is_due or (works and lead.share >= IMPORTS_ALONE_SHARE)):
                self.attempt(lead)

    @contextlib.contextmanager
    def _counting_imports(self, counting: bool = True) -> Iterator[None]:
        usual = self.judge.goal
        self.judge.goal = self.goal if counting else usual
        try:
            yield
        finally:
            self.judge.goal = usual

    def _approximate(self, allowed: Sequence[Allowance]) -> None:
        """Last, since no exact change could be verified after one of these."""
        won = [step.rule for step in self.tuning.winners]
        rules = [rule for rule in self.rules if rule.name in won or not self.is_repeat]
        for kind in get_args(Allowance):
            agenda = self.agenda_of([rule for rule in rules if rule.allowance == kind])
            if lead := agenda.next(self.best):
                self.attempt(lead, withhold=kind not in allowed)

    def attempt(self, lead: Lead, withhold: bool = False, rule_on: Arbiter | None = None) -> Attempt:
        """Judge a change to the best version, record it under its rule's name, and keep it if it wins."""
        hypothesis = self.hypothesis_of(lead, self.best.candidate)
        self._announce(f"Trying {hypothesis.rule} at {hypothesis.where}: {hypothesis.change}")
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
            again = 0.0 if self._is_beyond_doubt(self.best.candidate) else walls[self.original.candidate]
            self.runner.reserve = 1.2 * again + 2 * walls[self.best.candidate]

    @property
    def delivered(self) -> Candidate:
        return finished_script(self.at_real_size or self.best.candidate, self.kept)

    def _confirm(self) -> None:
        """New runs, since the search's own were selected for being good."""
        self.say("Confirming with cold runs of the final script")
        self.runner.reserve = 0
        stopwatch, original, delivered = self.judge.stopwatch, self.original.candidate, self.delivered
        try:
            stopwatch.pool(delivered).append(stopwatch.time(delivered))
            # Where the saved winners were all that was tried, nothing was selected by the original's time.
            if len(self.attempts) > self.replayed and not self._is_beyond_doubt(delivered):
                stopwatch.pool(original).append(stopwatch.time(original))
            self.confirmation = stopwatch.compare(original, delivered, self.goal)
        except Unfinished as stop:
            self.note, self.kept = f"The last confirmation did not finish: {stop}", []
            return
        fits_only_now = self.judge.max_memory and self.confirmation.memory.is_gain
        if not (self.confirmation.gain.is_gain or fits_only_now):
            self.note, self.kept = f"The gain did not hold in new runs: {self.confirmation.gain}.", []

    def _is_beyond_doubt(self, candidate: Candidate) -> bool:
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
