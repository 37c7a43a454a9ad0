"""Memory under a cgroup, as in Slurm and in containers. The cgroups are folders of plain files."""

import pytest

from tc_optimize.probes.harness import host_memory
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running import machine
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job

from support.rule_harness import script

MIB = 2**20


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(host_memory, "MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(host_memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_cgroups", machine._cgroups.__wrapped__)

    def make(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return make


def of_slurm(used):
    return {
        "memberships": "0::/slurm/job_7/task_0",
        "slurm/job_7/task_0/memory.max": "max",
        "slurm/job_7/memory.max": 512 * MIB,
        "slurm/job_7/memory.current": (used + 100) * MIB,
        "slurm/job_7/memory.stat": f"anon 1\nactive_file {40 * MIB}\ninactive_file {60 * MIB}",
    }


OF_A_CONTAINER = {
    "memberships": "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n0::/",
    "memory/memory.limit_in_bytes": 512 * MIB,
    "memory/memory.usage_in_bytes": 300 * MIB,
    "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {100 * MIB}",
}


@pytest.mark.parametrize("files", [of_slurm(200), OF_A_CONTAINER])
def test_the_limit_counts_and_cached_files_do_not(cgroups, files):
    cgroups(files)
    assert (host_memory.total_bytes(), machine.available_bytes()) == (512 * MIB, 312 * MIB)
    assert machine.hardware().endswith(f", {machine.core_count()} cores, 0.5 GiB")


def test_a_cgroup_without_a_limit_leaves_the_machines_memory(cgroups):
    cgroups({"memberships": "4:memory:/", "memory/memory.limit_in_bytes": 2**63 - 4096})
    assert host_memory.total_bytes() == machine.psutil.virtual_memory().total


@pytest.mark.parametrize(("used", "ending"), [(470, "memory"), (400, "finished")])
def test_a_trial_must_leave_a_margin(cgroups, tmp_path, used, ending):
    cgroups(of_slurm(used))
    path = script(tmp_path, f"import time\nheld = b'x' * (150 << 20)\ntime.sleep({30 if ending == 'memory' else 0.7})")
    with Runner.open([], 90, False) as runner:
        assert runner.run(Job(Candidate.read(path), 60))[0].record.ending == ending


def test_a_trial_is_the_kernels_first_choice(tmp_path):
    path = script(tmp_path, "print(open('/proc/self/oom_score_adj').read())")
    with Runner.open([], 60, False) as runner:
        (trial,) = runner.run(Job(Candidate.read(path), 30))
        assert (trial.folder / "stdout").read_text().strip() == "1000"
