"""What the commands return. `--json` prints these, so a field is never renamed or removed."""

from dataclasses import dataclass, field
from typing import Literal

from ..probes.harness.protocol import ProgramSize
from ..probes.profiling.profile import Profile
from ..probes.timing.ab_test import Measurement, Timing
from ..probes.verification.verdict import Verdict, Verification
from ..probes.xla.autotuning import Autotuning
from ..probes.xla.compilation_cache import Rerun
from ..probes.xla.fusion import FusionFinding, Unfused
from .claude_settings import Consultation
from .specs.resolve import SpecReport

Outcome = Literal["kept", "reverted", "failed", "different", "unverified", "interrupted", "withheld", "refused"]


def saved_seconds(measured: Measurement) -> float:
    return (measured.before.total - measured.before.imports) - (measured.after.total - measured.after.imports)


@dataclass(frozen=True)
class Hypothesis:
    rule: str
    variant: str
    line: int  # in the user's file; of a notebook, in its code cells laid end to end
    change: str
    file: str = ""  # from the script's folder
    where: str = ""  # the line in words, with its module or cell


@dataclass(frozen=True)
class Attempt:
    hypothesis: Hypothesis
    outcome: Outcome
    reason: str
    measurement: Measurement | None = None  # against the best version before it
    isolated: Measurement | None = None  # alone against the original
    parts: dict[str, Measurement] = field(default_factory=dict)  # the last version, against itself without each part
    set_up_seconds: float | None = None  # saved by not repeating a preparation; no gain in the steady state


@dataclass(frozen=True)
class Alternative:
    """The best version found without a rule that needs the runtime. It was timed, and not verified."""

    without: str
    changes: list[Hypothesis]
    measurement: Measurement  # `before` is this version, and `after` the one with the rule


@dataclass(frozen=True)
class Advice:
    """A place that a rule found and could not rewrite safely."""

    rule: str
    line: int
    reason: str
    file: str = ""
    where: str = ""


@dataclass(frozen=True)
class SizeCheck:
    """One size at which the optimized version of a script that is too large as written has run."""

    setting: str
    verified: bool  # against the original; otherwise it only ran to its end
    before: Timing | None
    after: Timing
    second_tree: bool = False  # another contraction tree, sliced differently, gave the same results


@dataclass(frozen=True)
class XlaFindings:
    fusion: FusionFinding | None = None  # of the original
    cured: bool = False  # the optimized script has no oversized fusion
    unfused: Unfused | None = None
    autotuning: Autotuning | None = None
    rerun: Rerun | None = None
    unsupported_flags: list[str] = field(default_factory=list)  # of those that were worth a trial
    skipped: dict[str, str] = field(default_factory=dict)  # by experiment, the reason


@dataclass(frozen=True)
class ProfileResult:
    script: str
    profile: Profile
    hypotheses: list[Hypothesis]
    advice: list[Advice]
    xla: XlaFindings = field(default_factory=XlaFindings)


@dataclass(frozen=True)
class Comparison:
    verdict: Verdict
    faster: bool
    speedup: float | None
    projected: bool
    reason: str
    verification: Verification | None
    measurement: Measurement | None

    @classmethod
    def of(cls, verification: Verification, measurement: Measurement | None, reason: str = "") -> "Comparison":
        equal = verification.verdict == "equal"
        return cls(
            verdict=verification.verdict,
            faster=equal and measurement is not None and measurement.total.is_gain,
            speedup=measurement.speedup if measurement else None,
            projected=measurement is None or measurement.before.projected or measurement.after.projected,
            reason=reason or verification.reason,
            verification=verification,
            measurement=measurement,
        )


@dataclass(frozen=True)
class Optimization(Comparison):
    script: str
    optimized: str | None
    report: str
    objective: str
    confirmed: bool  # the figures come from new runs of the very file delivered
    search_seconds: float
    profile: Profile
    attempts: list[Attempt] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    rival: Alternative | None = None
    xla: XlaFindings = field(default_factory=XlaFindings)
    size: ProgramSize | None = None  # of the optimized script; the profile has the original's
    sizes: list[SizeCheck] = field(default_factory=list)  # rising; if there are any, `measurement` is from the second
    specs: SpecReport = field(default_factory=SpecReport)
    copies: list[str] = field(default_factory=list)  # optimized modules, which the optimized script loads
    html: str | None = None  # the report as one page, with --html
    claude: Consultation | None = None  # with --claude
    remaining: Profile | None = None  # where the time of the optimized script goes
    command: str = ""  # that runs the optimized script, or applies the patch; a notebook has none
    instructions: str = ""  # the files that it needs, and how to apply it to the user's own
