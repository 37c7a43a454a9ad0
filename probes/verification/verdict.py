"""What a verification returns. These types are part of the JSON output."""

from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["equal", "different", "unverified"]
Extent = Literal["whole run", "spot checks", "first iterations"]


@dataclass(frozen=True)
class ComparedResult:
    """One output or function that was compared in double precision."""

    name: str
    numbers: int
    largest_difference: float
    sensitive: int


@dataclass(frozen=True)
class Coverage:
    """How much of a run the verdict rests on."""

    # "whole run": both scripts ran to their end. "spot checks": the candidate ran to its end, and the original
    # computed some of its calls again. "first iterations": the candidate did not get to its end.
    extent: Extent
    arguments: list[str]  # of the script
    iterations: int | None = None  # that both made of the capped loop
    function: str = ""  # whose calls were checked beyond those iterations
    checked_calls: int = 0
    last_checked_call: int = 0
    further_iterations: int = 0  # that a capped loop which can end early was then seen to make, beyond its cap


@dataclass(frozen=True)
class Verification:
    verdict: Verdict
    reason: str = ""
    functions: list[ComparedResult] = field(default_factory=list)
    outputs: list[ComparedResult] = field(default_factory=list)
    unpaired: list[str] = field(default_factory=list)
    capped: bool = False
    approximations: list[str] = field(default_factory=list)  # what --allow let through, and how it was checked
    caveat: str = ""  # what could be compared only loosely
    coverage: Coverage | None = None  # of a verdict `equal`

    @property
    def extension(self) -> tuple[int, bool]:
        """The iterations by which timings can be extended, and whether that takes them to the end of the run."""
        return (
            (self.coverage.further_iterations, self.coverage.extent == "spot checks") if self.coverage else (0, False)
        )


class Refusal(Exception):
    """Ends a verification with the verdict `different` or `unverified`."""

    def __init__(self, verdict: Verdict, reason: str) -> None:
        self.verification = Verification(verdict, reason)


def refuse_if(verdict: Verdict, *reasons: str) -> None:
    """Refuse with the first reason that is not empty."""
    for reason in filter(None, reasons):
        raise Refusal(verdict, reason)
