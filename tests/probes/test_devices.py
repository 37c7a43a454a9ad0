"""What differs on a GPU and on several devices. Here the devices are CPUs, or a script imitates one."""

import dataclasses
import re

import pytest

from tc_optimize.probes.profiling.profile import diagnose, observe
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running import machine
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job
from tc_optimize.probes.verification.verifier import Verifier

from support import forked_trials
from support.rule_harness import script

TORCH_ON_A_GPU = """
    import sys
    from types import SimpleNamespace as Fake

    card = Fake(name="H100", total_memory=80 * 10**9)
    peaks = [10**9, 3 * 10**9]
    cuda = Fake(is_initialized=lambda: True, device_count=lambda: 2, max_memory_allocated=peaks.__getitem__)
    cuda.get_device_properties = lambda _: card
    sys.modules["torch"] = Fake(cuda=cuda)
"""


def test_memory_is_the_devices(tmp_path):
    candidate = Candidate.read(script(tmp_path, TORCH_ON_A_GPU))
    with Runner.open([], 60, False) as runner:
        fitting, too_large = runner.run(Job(candidate, 30, {}, 4 * 10**9), Job(candidate, 30, {}, 2 * 10**9))
    profile = diagnose(fitting)
    assert (profile.devices, profile.peak_bytes, profile.memory_of) == ("2 x H100", 3 * 10**9, "device")
    assert (fitting.record.ending, too_large.record.ending) == ("finished", "memory")
    assert not runner.executor.side_by_side


@pytest.mark.parametrize(("device", "is_shared"), [("/dev/zero", False), ("/dev/null", True)])
def test_a_gpu_is_noticed_in_a_run_that_died(tmp_path, monkeypatch, device, is_shared):
    monkeypatch.setattr(machine, "GPU_FILE", re.compile("/dev/zero"))
    path = script(tmp_path, f"import os, time\nheld = open({device!r})\ntime.sleep(1.5)\nos.abort()")
    with Runner.open([], 60, False) as runner:
        assert runner.run(Job(Candidate.read(path), 30))[0].record.ending == "failed"
    assert runner.executor.side_by_side == is_shared


def test_the_settings_of_gpus_reach_an_untrusted_trial_and_their_keys_do_not(tmp_path, monkeypatch):
    names = ["NCCL_P2P_DISABLE", "NVIDIA_TF32_OVERRIDE", "NVIDIA_API_KEY"]
    for name in names:
        monkeypatch.setenv(name, "1")
    with Runner.open([], 60, False) as runner:
        runner.executor.untrusted = True
        (trial,) = runner.run(Job(Candidate.read(script(tmp_path, f"import os\nprint(*map(os.getenv, {names}))")), 30))
        assert (trial.folder / "stdout").read_text() == "1 1 None\n"


ON_FOUR_DEVICES = """
    import jax
    import numpy as np
    import tensorcircuit as tc

    jax.config.update("jax_num_cpu_devices", 4)
    tc.set_backend("jax")

    def energy(theta):
        c = tc.Circuit(2)
        c.ry(0, theta=theta)
        return c.expectation_ps(z=[0]).real

    mesh, split = jax.sharding.Mesh(np.array(jax.devices()), ("x",)), jax.sharding.PartitionSpec("x")
    pmapped = jax.pmap(energy)
    mapped = jax.jit(jax.shard_map(jax.vmap(energy), mesh=mesh, in_specs=split, out_specs=split))
    eager = jax.shard_map(jax.vmap(energy), mesh=mesh, in_specs=split, out_specs=split)
    sharded = jax.jit(jax.vmap(energy), in_shardings=jax.sharding.NamedSharding(mesh, split))
    for step in range(3):
        angles = np.arange(4.0) + step
        print(pmapped(angles), mapped(angles), sharded(angles))
    print(eager(angles))
"""


def test_calls_on_several_devices_are_profiled_and_replayed(tmp_path):
    record, _ = forked_trials.observe(Candidate.read(script(tmp_path, ON_FOUR_DEVICES)))
    assert record.devices == "4 x cpu", record.message
    seen = {x.label: (x.calls, x.jitted, x.stagings) for x in record.calls if x.direct_calls}
    assert seen == dict.fromkeys(["pmapped", "mapped", "sharded"], (3, True, 1)) | {"eager": (1, False, 0)}
    assert {replay.label for replay in record.replays if replay.perturbed} == seen.keys()


# In single precision the result is off, as by TF32, and its last bits differ from call to call, as by a scatter-add.
AS_ON_A_GPU = """
import itertools
import numpy as np
import tensorcircuit as tc

calls = itertools.count()

def polarization(angle):
    c = tc.Circuit(1)
    c.ry(0, theta=angle)
    value = c.expectation_ps(z=[0]).real
    return value * np.float32(1 + 3e-3 + next(calls) % 2 * 2e-7) if value.itemsize == 4 else value

print(polarization(0.3))
"""


def test_a_candidate_may_be_more_accurate_than_the_original(tmp_path):
    original = Candidate.read(script(tmp_path, AS_ON_A_GPU))
    with forked_trials.forked_trials(), Runner.open([], 3000, False) as runner:
        first = observe(runner, original)
        assert [request.label for request in first.record.requests] == ["polarization"]
        verifier = Verifier(runner, original, first)

        def verdict(error):
            return verifier.verify(Candidate(original.script, original.source.replace(b"3e-3", error)))[0].verdict

        assert [verdict(b"0"), verdict(b"-6e-3")] == ["equal", "different"]
        verifier.first = dataclasses.replace(first, held_gpu=True)
        assert [verdict(b"-6e-3"), verdict(b"0.1")] == ["equal", "different"]
