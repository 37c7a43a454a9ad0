"""Defines rules and what they propose. See docs/rules.md for how to add one."""

import ast
import dataclasses
import inspect
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..probes.approximations import Approximation
from ..probes.project.candidate import Candidate
from .analysis.program import Program
from .concatenated_modules import Layout
from .declined import Declined
from .editing.patch import Patch
from .profile_view import EstimatedSaving, Evidence
from .runtime.library_versions import release
from .source_text import Edit, overlap


@dataclass(frozen=True)
class Proposal:
    """One change that a rule suggests, as edits to a version of the script."""

    parent: Candidate
    edits: tuple[Edit, ...]
    files: dict[str, bytes]
    variant: str
    line: int
    place: str  # names the place across versions, whose lines differ
    change: str
    comment: str  # in the new script; the measured trade-off is added below it
    saving: EstimatedSaving
    file: str = ""  # that `line` is in
    modules: tuple[str, ...] = ()  # that stood above the script in the text that the edits refer to

    @property
    def candidate(self) -> Candidate:
        edited = Layout(self.parent, self.modules).edited(self.edits)
        return dataclasses.replace(edited, files=edited.files | self.files)

    def joined(self, other: "Proposal", variant: str) -> "Proposal | None":
        """Return both changes as one proposal, or None if they touch the same text."""
        if overlap(self.edits, other.edits):
            return None
        edits, change = tuple(dict.fromkeys(self.edits + other.edits)), f"{self.change}, and {other.change}"
        return dataclasses.replace(
            self,
            edits=edits,
            files=self.files | other.files,
            variant=f"with {variant}",
            place=self.place + other.place,
            change=change,
        )

    @classmethod
    def of(
        cls,
        patch: Patch,
        at: ast.expr | ast.stmt,
        change: str,
        comment: str,
        saving: EstimatedSaving,
        variant: str = "",
    ) -> "Proposal":
        layout, place = patch.program.layout, ast.unparse(at).partition("\n")[0]
        (file, line), modules = layout.place(at.lineno), tuple(part.file for part in layout.parts[:-1])
        described = variant, line, place, layout.with_file_names(change), comment, saving
        return cls(layout.candidate, patch.finished(), patch.files, *described, file, modules)


@dataclass(frozen=True)
class Obstacle:
    """A place that a rule found and had to leave alone, with the reason."""

    file: str
    line: int
    reason: str


def _check_tests_stay(proposal: Proposal, test_files: Sequence[str]) -> None:
    """The tests judge the change, so it must leave them alone."""
    changed = proposal.candidate if test_files else proposal.parent
    for file in test_files:
        if changed.content_of(file) != proposal.parent.content_of(file):
            raise Declined(f"it would have to edit {file}, and only the code under test may change")


@dataclass(frozen=True)
class Rule:
    """One kind of change: where it applies, and how it is written."""

    name: str
    summary: str
    tradeoff: str
    find: Callable[[Program], Sequence[ast.expr | ast.stmt]]  # places, from the source alone
    rewrite: Callable[[Any, Evidence], Iterable[Proposal]]  # one of them, where the profile agrees
    variants: tuple[str, ...] = ()  # those of its proposals that have a name, which a tuning spec may use
    enablers: tuple[str, ...] = ()  # rules that may win only together with this one
    followers: tuple[str, ...] = ()  # rules that apply only after this one, and are tried with it if it loses alone
    needs_jax: bool = True
    guards_backend: bool = False  # its code is right on any back end; otherwise the source must fix JAX
    saves_set_up: bool = False  # it removes repeated preparation, which is reported apart from the steady state
    may_slow_calls: bool = False  # it saves staging at the price of the steady state
    oldest_tensorcircuit: str = "0"  # that has what the new code calls
    is_tuning: bool = False  # tried only after the changes of representation
    approximation: Approximation | None = None  # what --allow must name, since the results cannot stay identical
    least_advantage: float | None = None  # that it must have over the best version without it
    ablations: Callable[[Candidate], dict[str, Candidate]] | None = None  # by part, a version without that part

    @property
    def manual(self) -> str:
        return inspect.getdoc(sys.modules[self.rewrite.__module__]) or ""

    def _check_version(self, version: str) -> None:
        if version and release(version) < release(self.oldest_tensorcircuit):
            raise Declined(f"it needs TensorCircuit-NG {self.oldest_tensorcircuit} or later, and this is {version}")

    def propose(self, evidence: Evidence, seconds: float = math.inf) -> Iterator[Proposal | Obstacle]:
        """Look at the places on which the profile spent most first, and at further ones as long as there is time."""
        end = time.perf_counter() + seconds
        places = self.find(evidence.program) if evidence.on_jax or not self.needs_jax else []
        for at, place in enumerate(sorted(places, key=lambda place: -evidence.seconds_near(place))):
            if at and time.perf_counter() > end:
                return
            try:
                for proposal in self.rewrite(place, evidence):
                    self._check_version(evidence.record.tensorcircuit)
                    _check_tests_stay(proposal, evidence.record.test_files)
                    if self.needs_jax and not self.guards_backend:
                        evidence.check_backend()
                    yield proposal
            except Declined as declined:
                layout = evidence.program.layout
                yield Obstacle(*layout.place(place.lineno), layout.with_file_names(str(declined)))
