"""Finds the tuning specs of a script, and links them into one list of decisions. See docs/specs.md."""

import dataclasses
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ...probes.errors import UsageError
from ...rewriters.rules.contraction import _tree_file, saved_tree
from .file_format import Circumstances, Entry, entries_of, read_text
from .names import FLAGS_RULE, REMOVED_RULES, SpecStep, is_flag, is_trees

PROJECT_SPEC = "tc-optimize.toml"
TREES_RULE = saved_tree.RULE.name

Action = Literal["forbid", "pin", "order", "allow", "saved"]


@dataclass(frozen=True)
class Spec:
    path: Path
    entries: list[Entry]
    is_given: bool  # on the command line

    def beside(self, name: str) -> str:
        return os.path.normpath(self.path.parent / name)

    @property
    def lends_winners(self) -> bool:
        """Whether its winners serve any script, such as a renamed copy: it was given, and has only one entry."""
        return self.is_given and len(self.entries) == 1


@dataclass(frozen=True)
class SpecDecision:
    action: Action
    name: str
    source: str  # a file, or an option of the command line
    entry: int | None = None  # counted from 1
    overruled_by: str | None = None  # the earlier source that decided otherwise
    effect: str = ""  # what came of it in the search

    def covers(self, step: SpecStep) -> bool:
        return step.rule == TREES_RULE if is_trees(self.name) else self.name in _wider(step.name)


@dataclass(frozen=True)
class Preference:
    """What the specs ask for one step."""

    rank: int  # the lowest is tried first
    decision: SpecDecision | None = None
    is_required: bool = False  # it is tried however little it seems to save


@dataclass(frozen=True)
class SpecReport:
    """Which file decided what. `--json` prints it."""

    files: list[str] = field(default_factory=list)  # that were read, in their order of precedence
    decisions: list[SpecDecision] = field(default_factory=list)
    repeated: bool = False  # nothing had changed since the winners were saved, so no other rule was tried
    recalled: bool = False  # the original's profile and reference results are from the run that saved them
    saved_to: str | None = None
    unsaved: bool = False  # --save-spec was given, and the search had nothing to save
    run: Circumstances | None = None  # what the entries' conditions were compared with
    removed: list[str] = field(default_factory=list)  # rules that the specs name, and that no longer exist

    @property
    def remarks(self) -> list[str]:
        """Sentences about the specs, for the report and the terminal."""
        sentences = {
            "Nothing has changed since the saved search, so only its winners were tried. "
            "To search again, delete the fingerprint in the spec.": self.repeated,
            "The original's profile, and its results to compare with, are from the run that saved the winners. "
            "The optimized script's results, and the timings of both for the speed-up, are new.": self.recalled,
            "No spec was saved, since the search had no result to save.": self.unsaved,
        }
        removed = [f"The rule {name} was left out. It is gone, since {REMOVED_RULES[name]}." for name in self.removed]
        return [sentence for sentence, holds in sentences.items() if holds] + removed


def _project_spec(script: Path) -> Path | None:
    for folder in script.parents:
        if os.path.exists(folder / PROJECT_SPEC):
            return folder / PROJECT_SPEC
        if os.path.exists(folder / ".git"):
            break
    return None


def located(path: Path) -> Path:
    """Make a path absolute. A link to a file counts where it lies, as it does for a script."""
    return path.parent.resolve() / path.name


def load(script: Path, given: Sequence[str | os.PathLike[str]] = ()) -> list[Spec]:
    """Read the specs in their order of precedence: those given, the project's, the user's."""
    users = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "tc-optimize", "spec.toml")
    named = [located(Path(path)) for path in given]
    found = [path for path in (_project_spec(located(script)), users) if path and os.path.exists(path)]
    return [Spec(path, entries_of(read_text(path), path), path in named) for path in dict.fromkeys(named + found)]


def check_trees(specs: Sequence[Spec], script: Path) -> None:
    """Fail before the script runs, and so before its hardware and size have shown which entries apply."""
    for spec in specs:
        for number, entry in enumerate(spec.entries, 1):
            if spec.lends_winners or entry.is_for(script, spec.path.parent):
                for name in filter(is_trees, [*entry.pin, *entry.order, entry.trees or ""]):
                    try:
                        _tree_file.read(Path(spec.beside(name)))
                    except UsageError as error:
                        remedy = "To do without these trees, take their name out of the spec."
                        raise UsageError(f"{spec.path}, entry {number}: {error} {remedy}") from error


def _rule_of(name: str) -> str:
    return FLAGS_RULE if is_flag(name) else TREES_RULE if is_trees(name) else name.partition(":")[0]


def _wider(name: str) -> list[str]:
    """Return the names that include this one, the narrowest first."""
    return [name, name.partition("=")[0] if is_flag(name) else name, _rule_of(name)]


@dataclass(frozen=True)
class Tuning:
    """What holds for one run. Whatever it does not decide is left to the built-in defaults."""

    decisions: list[SpecDecision] = field(default_factory=list)
    winners: list[SpecStep] = field(default_factory=list)
    saved: SpecDecision | None = None  # where the winners come from
    fingerprint: str | None = None  # of the search that found them, if it ran to its end
    saved_trees: str | None = None
    is_unchanged: bool = False  # since that search, so that another would find the same
    is_recalled: bool = False  # the original's profile is that of an earlier run
    removed: list[str] = field(default_factory=list)  # rules that the specs name, and that no longer exist

    def in_force(self, *actions: Action) -> list[SpecDecision]:
        return [x for x in self.decisions if x.action in actions and not x.overruled_by]

    def forbidden_by(self, name: str) -> SpecDecision | None:
        """Find what forbids a name. The narrowest decision counts, since linking has overruled excluded ones."""
        standing = self.in_force("forbid", "pin", "order", "allow")
        nearest = next((x for wider in _wider(name) for x in standing if x.name == wider), None)
        return nearest if nearest and nearest.action == "forbid" else None

    @property
    def preferences(self) -> list[SpecDecision]:
        return self.in_force("pin") + self.in_force("order")

    @property
    def flags(self) -> list[str]:
        names = [x.name for x in self.preferences] + [step.name for step in self.winners]
        return [name for name in names if is_flag(name) and not self.forbidden_by(name)]

    @property
    def tree_files(self) -> list[Path]:
        """The files of trees that the specs bring, in their order of precedence."""
        preferred = [x.name for x in self.preferences if is_trees(x.name)]
        return [Path(name) for name in [*preferred, self.saved_trees] if name and not self.forbidden_by(name)]

    def selects(self, rule: str) -> bool:
        """Tell whether any variant of a rule, or a warning of `review`, is left."""
        return not self.forbidden_by(rule) or any(_rule_of(x.name) == rule for x in self.preferences)

    def pins(self, steps: Sequence[SpecStep]) -> bool:
        return any(pin.covers(step) for pin in self.in_force("pin") for step in steps)

    def preference_for(self, step: SpecStep, met: Collection[SpecDecision] = ()) -> Preference:
        """Rank a step. Pins that are not yet met come first, then orders, then saved winners."""
        preferences = self.preferences
        # A winner's place may have been edited, so the same change at another place comes next.
        places = [at for at, x in enumerate(self.winners) if x.name == step.name and x.place in ("", step.place)]
        for rank, preference in enumerate(preferences):
            if preference.covers(step) and preference not in met:
                return Preference(
                    rank, preference, preference.action == "pin" or preference.name != step.rule or bool(places)
                )
        for at in places + [at for at, x in enumerate(self.winners) if x.name == step.name]:
            return Preference(len(preferences) + 2 * at + (not places), self.saved, bool(places))
        return Preference(len(preferences) + 2 * len(self.winners))


def _stated(spec: Spec, number: int, entry: Entry) -> Iterator[SpecDecision]:
    # Preferences first, so that one entry can forbid a rule and pin one of its variants.
    lists: dict[Action, list[str]] = {"pin": entry.pin, "order": entry.order, "forbid": entry.forbid}
    for action, names in lists.items():
        for name in names:
            yield SpecDecision(action, spec.beside(name) if is_trees(name) else name, str(spec.path), number)


def _overrules(earlier: SpecDecision, later: SpecDecision) -> bool:
    if later.action == "forbid":
        return earlier.action != "forbid" and earlier.name == later.name
    if earlier.action == "forbid":
        return earlier.name in _wider(later.name)
    if (earlier.source, earlier.entry) == (later.source, later.entry):
        return False
    if earlier.name == later.name:
        return (earlier.action, later.action) == ("order", "pin")
    # A pin settles a rule's variant, or a flag's value.
    ours, theirs = (re.split("[:=]", x.name) for x in (earlier, later))
    return earlier.action == "pin" and ours[0] == theirs[0] and min(len(ours), len(theirs)) > 1


def link(
    specs: Sequence[Spec],
    script: Path,
    run: Circumstances | None = None,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
) -> Tuning:
    """Decide by precedence: --skip, --only, and then the entries of the specs that apply, from the top."""
    entries = [(spec, number, x) for spec in specs for number, x in enumerate(spec.entries, 1) if x.holds_in(run)]
    applying = [(spec, number, x) for spec, number, x in entries if x.is_for(located(script), spec.path.parent)]
    linked = [SpecDecision("forbid", name, "--skip") for name in skip]
    linked += [SpecDecision("allow", name, "--only") for name in only]
    stated = [decision for found in applying for decision in _stated(*found)]
    named = {_rule_of(decision.name) for decision in stated}
    for new in (decision for decision in stated if _rule_of(decision.name) not in REMOVED_RULES):
        against = [x.source for x in linked if not x.overruled_by and _overrules(x, new)]
        if only and new.action != "forbid" and _rule_of(new.name) not in only:
            against.append("--only")
        linked.append(dataclasses.replace(new, overruled_by=next(iter(against), None)))
    sole = [(spec, number, x) for spec, number, x in entries if spec.lends_winners]
    for spec, number, entry in applying + sole:
        if entry.winners is not None:
            winners = [SpecStep.parse(text) for text in entry.winners]
            removed = sorted(named.union(step.rule for step in winners) & REMOVED_RULES.keys())
            winners = [step for step in winners if step.rule not in REMOVED_RULES]
            saved = SpecDecision(
                "saved", ", ".join(step.label for step in winners) or "no change", str(spec.path), number
            )
            trees = entry.trees and spec.beside(entry.trees)
            return Tuning([*linked, saved], winners, saved, entry.fingerprint, trees, removed=removed)
    return Tuning(linked, removed=sorted(named & REMOVED_RULES.keys()))
