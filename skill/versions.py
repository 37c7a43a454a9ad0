"""The versions of a script. Each one knows the change that made it, so the best version is a search's whole result."""

import dataclasses
import functools
from dataclasses import dataclass

from ..probes.project.candidate import Candidate
from ..probes.running.trial import Trial
from ..probes.timing.ab_test import Measurement
from ..probes.verification.verdict import Verification
from ..rewriters.analysis.imports import modules_to_read
from ..rewriters.analysis.program import Program
from ..rewriters.profile_view import Evidence
from ..rewriters.rule import Obstacle, Proposal, Rule
from .specs.names import SpecStep


@dataclass(frozen=True)
class RankedProposal:
    """A rule's proposal, with the estimate by which the scheduler orders it."""

    rule: Rule
    proposal: Proposal
    fraction: float  # of the objective, that it might save
    bundled: tuple[SpecStep, ...] = ()  # if it joins the changes of several rules
    together: bool = False  # it was measured only with other changes

    @property
    def steps(self) -> tuple[SpecStep, ...]:
        return self.bundled or (SpecStep.of(self.rule.name, self.proposal),)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.rule.name, self.proposal.place, self.proposal.variant


@dataclass(frozen=True)
class Change:
    """A proposal that was kept, with the version that it was applied to and its gain over that one."""

    parent: "Version"
    ranked: RankedProposal
    measurement: Measurement


@dataclass(frozen=True)
class Version:
    """A candidate with its observed run, and the verdict on its results."""

    candidate: Candidate
    trial: Trial
    verification: Verification
    changes: tuple[Change, ...] = ()  # that lead to it from the original, in order
    stuck: Trial | None = None  # if the script never got going, that run; `trial` has then taken a shortcut

    @functools.cached_property
    def findings(self) -> dict[Rule, list[Proposal | Obstacle]]:
        """What each rule has found so far, so that no stage of a search analyses this version again."""
        return {}

    @functools.cached_property
    def evidence(self) -> Evidence:
        record = (self.stuck or self.trial).record
        return Evidence(Program(self.candidate, modules_to_read(self.candidate, record)), record)

    def after(self, parent: "Version", ranked: RankedProposal, measurement: Measurement) -> "Version":
        """Return this version as the result of a change to `parent`."""
        return dataclasses.replace(self, changes=(*parent.changes, Change(parent, ranked, measurement)))
