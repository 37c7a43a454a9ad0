"""Measures the hottest compiled function on each device, with XLA's autotuning and without."""

from dataclasses import dataclass

from ..errors import Skipped
from ..harness.protocol import DeviceStage
from ..project.candidate import Candidate
from ..running.runner import Runner
from ..running.trial import Trial
from .flags import NO_AUTOTUNING, is_supported, on_gpu


@dataclass(frozen=True)
class Autotuning:
    function: str
    default: list[DeviceStage]
    off: list[DeviceStage]


def measure(runner: Runner, candidate: Candidate, trial: Trial) -> Autotuning:
    """Make two runs, each of which ends at the first call of that function."""
    record = trial.record
    if not on_gpu(record):
        raise Skipped(f"it needs a GPU, and the script {f'ran on {record.devices}' if record.devices else 'used none'}")
    calls = [call for call in record.calls if call.jitted and call.direct_calls]
    if (hottest := max(calls, key=lambda call: call.seconds, default=None)) is None:
        raise Skipped("the script calls no jitted function")
    if not is_supported(NO_AUTOTUNING.text, record):
        raise Skipped(f"this XLA does not know {NO_AUTOTUNING.text}")

    def stages(*flags: str) -> list[DeviceStage]:
        measured = runner.observe_again(candidate, trial, measured_call=hottest.site, xla_flags=list(flags)).record
        if not measured.device_stages:
            raise Skipped(f"{hottest.label} could not be measured: {measured.message or 'it is not called directly'}")
        return measured.device_stages

    return Autotuning(hottest.label, stages(), stages(NO_AUTOTUNING.text))
