"""What a run with Claude is given, and what it reports. Importing this does not import the SDK."""

from dataclasses import dataclass, field
from typing import Literal

from ..probes.errors import UsageError

PROPOSER = "claude"  # in the place of a rule's name

Ending = Literal[
    "finished",
    "rounds",
    "tokens",
    "time",
    "not asked",
    "interrupted",
    "credentials",
    "rate limit",
    "overloaded",
    "connection",
    "truncated",
    "refusal",
    "error",
]


@dataclass(frozen=True)
class Settings:
    model: str = "claude-opus-5-6"
    rounds: int = 12  # requests
    tokens: int = 500_000  # of every kind, summed over the requests

    @classmethod
    def of(cls, wanted: bool, model: str | None, rounds: int | None, tokens: int | None) -> "Settings | None":
        """Make the settings from the options. Only --claude itself lets source code leave the machine."""
        for name, value in (("model", model), ("rounds", rounds), ("tokens", tokens)):
            if value is not None and not wanted:
                raise UsageError(f"--claude-{name} needs --claude, which sends your source code to Anthropic.")
            if isinstance(value, int) and value < 1:
                raise UsageError(f"--claude-{name} must be a number above zero, and is {value}.")
        return cls(model or cls.model, rounds or cls.rounds, tokens or cls.tokens) if wanted else None


@dataclass(frozen=True)
class Tokens:
    """As the service counted them."""

    input: int = 0  # neither written to the cache nor read from it
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def total(self) -> int:
        return self.input + self.cache_write + self.cache_read + self.output


@dataclass(frozen=True)
class Consultation:
    model: str
    ending: Ending
    message: str  # why it ended, with the remedy
    rounds: int = 0
    tokens: Tokens = Tokens()
    files_sent: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        rounds = f"{self.rounds} round{'' if self.rounds == 1 else 's'}"
        used = f" It used {self.tokens.total:,} tokens of {self.model} in {rounds}."
        return self.message + used if self.tokens.total else self.message


class Ended(Exception):
    """The conversation cannot go on. The search can."""

    def __init__(self, ending: Ending, message: str) -> None:
        super().__init__(message)
        self.ending = ending
