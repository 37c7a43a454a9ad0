"""What a tuning spec can name: rules, their variants, XLA flags, files of trees, and saved winners."""

import re
from dataclasses import dataclass

from ..rewriters.catalogue import RULES

# Those of `review` that belong to no rule.
WARNINGS: tuple[str, ...] = ()

PLAIN_VARIANT = "default"
# A flag is written into the script, so it holds only a switch, a number or the names of passes.
_FLAG = re.compile(r"--xla_[a-z0-9_]+(=(true|false|-?[0-9]+))?|--xla_disable_hlo_passes=[a-z0-9_,-]+")
_ABOUT_FILES = re.compile(r"dump|_(file|dir|directory|path|to|from|target)(_|=|$)")


@dataclass(frozen=True)
class Step:
    """One rule's change at one place."""

    rule: str
    variant: str
    place: str

    @property
    def name(self) -> str:
        return self.variant if is_flag(self.variant) else f"{self.rule}:{self.variant or PLAIN_VARIANT}"

    @property
    def label(self) -> str:
        return f"{self.rule}:{self.variant}" if self.variant else self.rule

    def __str__(self) -> str:
        return f"{self.label} @ {self.place}"

    @classmethod
    def parse(cls, text: str) -> "Step":
        name, _, place = text.partition(" @ ")
        rule, _, variant = name.partition(":")
        return cls(rule, "" if variant == PLAIN_VARIANT else variant, place)


def is_flag(name: str) -> bool:
    return name.startswith("--")


def is_trees(name: str) -> bool:
    return name.endswith(".json")


def _check_rule(name: str) -> None:
    known = [*(rule.name for rule in RULES), *WARNINGS]
    if name not in known:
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
        _check_rule(name.partition(":")[0])
    return name


def checked_winner(text: str) -> str:
    """Its variant and its place are only ever compared with what the rule offers."""
    _check_rule(Step.parse(text).rule)
    return text
