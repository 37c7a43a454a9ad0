"""What a tuning spec can name: rules, their variants, XLA flags, files of trees, and saved winners."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...contraction.network import Network, Tree
from ...rewriters.checks.registry import CHECKS
from ...rewriters.registry import RULES
from ...rewriters.rule import Proposal
from ...rewriters.rules.contraction import _tree_file
from ...rewriters.rules.jit import xla_flags

# Those of `review` that belong to no rule.
WARNINGS = tuple(check.name for check in CHECKS if check.name not in (rule.name for rule in RULES))

# Specs that name one of these still open. By rule, why it is gone.
REMOVED_RULES = {"late_imports": "it changed how the whole process imports, to save about a second"}

PLAIN_VARIANT = "default"
FLAGS_RULE = xla_flags.RULE.name
# A flag is written into the script, so it holds only a switch, a number or the names of passes.
_FLAG = re.compile(r"--xla_[a-z0-9_]+(=(true|false|-?[0-9]+))?|--xla_disable_hlo_passes=[a-z0-9_,-]+")
_ABOUT_FILES = re.compile(r"dump|_(file|dir|directory|path|to|from|target)(_|=|$)")


@dataclass(frozen=True)
class SpecStep:
    """One rule's change at one place."""

    rule: str
    variant: str  # in lower case, or a flag
    place: str

    @property
    def name(self) -> str:
        return self.variant if is_flag(self.variant) else f"{self.rule}:{self.variant or PLAIN_VARIANT}"

    @property
    def label(self) -> str:
        return self.name if self.variant else self.rule

    def __str__(self) -> str:
        return f"{self.label} @ {self.place}" if self.place else self.label

    @classmethod
    def of(cls, rule: str, proposal: Proposal) -> "SpecStep":
        if rule == FLAGS_RULE:
            return cls(rule, xla_flags.flag_of(proposal), "")
        return cls(rule, proposal.variant.lower(), proposal.place)

    @classmethod
    def parse(cls, text: str) -> "SpecStep":
        name, _, place = text.partition(" @ ")
        if is_flag(name):
            return cls(FLAGS_RULE, name, "")
        rule, _, variant = name.lower().partition(":")
        return cls(rule, "" if variant == PLAIN_VARIANT else variant, place)


def is_flag(name: str) -> bool:
    return name.startswith("--")


def is_trees(name: str) -> bool:
    return name.endswith(".json")


def trees_in(files: Sequence[Path]) -> dict[Network, Tree]:
    """Read files of trees. For each network, the earlier file wins."""
    return {network: tree for path in reversed(files) for network, tree in _tree_file.read(path).items()}


def _check_rule(name: str) -> None:
    known = [*(rule.name for rule in RULES), *WARNINGS]
    if name not in known and name not in REMOVED_RULES:
        raise ValueError(f"there is no rule {name!r}. Choose from {', '.join(known)}")


def checked_trees(name: str) -> str:
    if not (is_trees(name) and name.isprintable()):
        raise ValueError(f"{name!r} is no file of trees. Give the path of a .json file, relative to the spec")
    return name


def checked_name(name: str) -> str:
    if is_flag(name):
        if not _FLAG.fullmatch(name) or _ABOUT_FILES.search(name):
            raise ValueError(
                f"{name!r} is no flag that a spec may hold. Give one XLA flag that names no file, "
                "with true, false or a whole number as its value, or --xla_disable_hlo_passes=NAME,..."
            )
    elif is_trees(name):
        checked_trees(name)
    else:
        rule, colon, variant = name.partition(":")
        _check_rule(rule)
        if colon and rule == FLAGS_RULE:
            raise ValueError(f"{name!r} is no variant. Give the flag itself, like --xla_backend_optimization_level=0")
        known = [PLAIN_VARIANT, *(own.lower() for x in RULES if x.name == rule for own in x.variants)]
        if colon and variant.lower() not in known:
            raise ValueError(f"{rule} has no variant {variant!r}. Choose from {', '.join(known)}")
        return name.lower()
    return name


def checked_winner(text: str) -> str:
    """Check a saved winner. A flag goes into the script; any other variant is only compared with a rule's own."""
    step = SpecStep.parse(text)
    checked_name(step.label if is_flag(step.variant) else step.rule)
    return text
