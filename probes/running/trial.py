"""A job asks for one run of a candidate in a child process, and a trial is what came of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..harness.protocol import Record
from ..project.candidate import Candidate


@dataclass(frozen=True)
class Job:
    candidate: Candidate
    seconds: float
    settings: dict[str, Any] = field(default_factory=dict)  # fields of the TrialPlan
    max_memory: int | None = None
    args: tuple[str, ...] = ()  # of the script; the runner fills them in


@dataclass(frozen=True)
class Trial:
    record: Record
    seconds: float
    peak_bytes: int  # on the device, if the circuits ran on one
    folder: Path
    node: str = ""  # of a cluster
    foreign_load: float = 0.0  # the fraction of the cores that other processes used meanwhile
    held_gpu: bool = False  # also if it died

    @property
    def used_accelerator(self) -> bool:
        return self.held_gpu or not (self.record.devices or "cpu").endswith("cpu")

    @property
    def finished(self) -> bool:
        return self.record.ending == "finished"
