"""Finds the tuning specs of a script, and links them into one list of decisions. See docs/specs.md."""

import dataclasses
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..rewriters import saved_tree
from .spec_file import Circumstances, Entry, entries_of, read_text
from .spec_names import FLAGS_RULE, Step, is_flag, is_trees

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
        """A renamed copy of a script has no entry, and whoever gives a spec with only one means that one."""
        return self.is_given and len(self.entries) == 1


@dataclass(frozen=True)
class Decision:
    action: Action
    name: str
    source: str  # a file, or an option of the command line
    entry: int | None = None  # counted from 1
    overruled_by: str | None = None  # the earlier source that decided otherwise
    effect: str = ""  # what came of it in the search

    def covers(self, step: Step) -> bool:
        return step.rule == TREES_RULE if is_trees(self.name) else self.name in _wider(step.name)


@dataclass(frozen=True)
class Wish:
    """What the specs ask for one step."""

    rank: int  # the lowest is tried first
    decision: Decision | None = None
    is_firm: bool = False  # it is tried however little seems to be at stake


@dataclass(frozen=True)
class Account:
    """Which file decided what. `--json` prints it."""

    files: list[str] = field(default_factory=list)  # that were read, in their order of precedence
    decisions: list[Decision] = field(default_factory=list)
    repeated: bool = False  # nothing had changed since the winners were saved, so no other rule was tried
    recalled: bool = False  # the original's profile and reference results are from the run that saved them
    saved_to: str | None = None
    unsaved: bool = False  # --save-spec was given, and the search had nothing to save
    run: Circumstances | None = None  # what the entries' conditions were compared with

    @property
    def remarks(self) -> list[str]:
        """For the report and the terminal."""
        sentences = {
            "Nothing has changed since the saved search, so only its winners were tried. "
            "To search again, delete the fingerprint in the spec.": self.repeated,
            "The original's profile, and its results to compare with, are from the run that saved the winners. "
            "The optimized script's results, and the timings of both for the speed-up, are new.": self.recalled,
            "No spec was saved, since the search had no result to save.": self.unsaved,
        }
        return [sentence for sentence, holds in sentences.items() if holds]


def _project_spec(script: Path) -> Path | None:
    for folder in script.parents:
        if os.path.exists(folder / PROJECT_SPEC):
            return folder / PROJECT_SPEC
        if os.path.exists(folder / ".git"):
            break
    return None


def located(path: Path) -> Path:
    """A link to a file counts where it lies, as it does for a script."""
    return path.parent.resolve() / path.name


def load(script: Path, given: Sequence[str | os.PathLike[str]] = ()) -> list[Spec]:
    """In their order of precedence: those given, the project's, the user's."""
    users = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "tc-optimize", "spec.toml")
    named = [located(Path(path)) for path in given]
    found = [path for path in (_project_spec(located(script)), users) if path and os.path.exists(path)]
    return [Spec(path, entries_of(read_text(path), path), path in named) for path in dict.fromkeys(named + found)]


def _rule_of(name: str) -> str:
    return FLAGS_RULE if is_flag(name) else TREES_RULE if is_trees(name) else name.partition(":")[0]


def _wider(name: str) -> list[str]:
    """The names that include this one, the narrowest first."""
    return [name, name.partition("=")[0] if is_flag(name) else name, _rule_of(name)]


@dataclass(frozen=True)
class Tuning:
    """What holds for one run. Whatever it does not decide is left to the built-in defaults."""

    decisions: list[Decision] = field(default_factory=list)
    winners: list[Step] = field(default_factory=list)
    saved: Decision | None = None  # where the winners come from
    fingerprint: str | None = None  # of the search that found them, if it ran to its end
    saved_trees: str | None = None
    is_unchanged: bool = False  # since that search, so that another would find the same
    is_recalled: bool = False  # the original's profile is that of an earlier run

    def in_force(self, *actions: Action) -> list[Decision]:
        return [x for x in self.decisions if x.action in actions and not x.overruled_by]

    def ban_on(self, name: str) -> Decision | None:
        """The narrowest decision counts, since linking has overruled those that an earlier one excludes."""
        standing = self.in_force("forbid", "pin", "order", "allow")
        nearest = next((x for wider in _wider(name) for x in standing if x.name == wider), None)
        return nearest if nearest and nearest.action == "forbid" else None

    @property
    def wishes(self) -> list[Decision]:
        return self.in_force("pin") + self.in_force("order")

    @property
    def flags(self) -> list[str]:
        names = [x.name for x in self.wishes] + [step.name for step in self.winners]
        return [name for name in names if is_flag(name) and not self.ban_on(name)]

    @property
    def tree_files(self) -> list[Path]:
        """In their order of precedence."""
        wished = [x.name for x in self.wishes if is_trees(x.name)]
        return [Path(name) for name in [*wished, self.saved_trees] if name and not self.ban_on(name)]

    def selects(self, rule: str) -> bool:
        """Whether any variant of a rule, or a warning of `review`, is left."""
        return not self.ban_on(rule) or any(_rule_of(x.name) == rule for x in self.wishes)

    def pins(self, steps: Sequence[Step]) -> bool:
        return any(pin.covers(step) for pin in self.in_force("pin") for step in steps)

    def wish_for(self, step: Step, met: Collection[Decision] = ()) -> Wish:
        """Pins that are not yet met come first, then orders, then saved winners."""
        wishes = self.wishes
        # A winner's place may have been edited, so the same change at another place comes next.
        places = [at for at, x in enumerate(self.winners) if x.name == step.name and x.place in ("", step.place)]
        for rank, wish in enumerate(wishes):
            if wish.covers(step) and wish not in met:
                return Wish(rank, wish, wish.action == "pin" or wish.name != step.rule or bool(places))
        for at in places + [at for at, x in enumerate(self.winners) if x.name == step.name]:
            return Wish(len(wishes) + 2 * at + (not places), self.saved, bool(places))
        return Wish(len(wishes) + 2 * len(self.winners))


def _stated(spec: Spec, number: int, entry: Entry) -> Iterator[Decision]:
    # Wishes first, so that one entry can forbid a rule and pin one of its variants.
    lists: dict[Action, list[str]] = {"pin": entry.pin, "order": entry.order, "forbid": entry.forbid}
    for action, names in lists.items():
        for name in names:
            yield Decision(action, spec.beside(name) if is_trees(name) else name, str(spec.path), number)


def _overrules(earlier: Decision, later: Decision) -> bool:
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
    """The earlier wins: --skip, --only, and then the entries of the specs that apply, from the top."""
    entries = [(spec, number, x) for spec in specs for number, x in enumerate(spec.entries, 1) if x.holds_in(run)]
    applying = [(spec, number, x) for spec, number, x in entries if x.is_for(located(script), spec.path.parent)]
    linked = [Decision("forbid", name, "--skip") for name in skip]
    linked += [Decision("allow", name, "--only") for name in only]
    for new in (decision for found in applying for decision in _stated(*found)):
        against = [x.source for x in linked if not x.overruled_by and _overrules(x, new)]
        against += ["--only"] * bool(only and new.action != "forbid" and _rule_of(new.name) not in only)
        linked.append(dataclasses.replace(new, overruled_by=next(iter(against), None)))
    sole = [(spec, number, x) for spec, number, x in entries if spec.lends_winners]
    for spec, number, entry in applying + sole:
        if entry.winners is not None:
            winners = [Step.parse(text) for text in entry.winners]
            saved = Decision("saved", ", ".join(step.label for step in winners) or "no change", str(spec.path), number)
            trees = entry.trees and spec.beside(entry.trees)
            return Tuning([*linked, saved], winners, saved, entry.fingerprint, trees)
    return Tuning(linked)
