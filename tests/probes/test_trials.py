"""What a trial may and may not do. These scripts need no JAX, and so start at once."""

import time

import pytest

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running import child, executor
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job
from tc_optimize.probes.timing.ab_test import Goal, Measurement, Timing
from tc_optimize.skill.output import formatting

from support.rule_harness import script


def run(path, seconds=30, max_memory=None, allow_network=False, untrusted=False, **settings):
    with Runner.open([], 60, allow_network) as runner:
        runner.executor.untrusted = untrusted
        (trial,) = runner.run(Job(Candidate.read(path), seconds, settings, max_memory))
        return trial, (trial.folder / "stdout").read_text()


def test_keys_are_withheld_and_the_rest_of_the_environment_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "secret")
    monkeypatch.setenv("MY_SETTING", "7")
    path = script(tmp_path, "import os\nprint(os.getenv('ANTHROPIC_API_KEY'), os.getenv('MY_SETTING'))")
    assert run(path)[1] == "None 7\n"


def test_an_untrusted_trial_gets_only_listed_variables_and_an_empty_home(tmp_path, monkeypatch):
    for name, value in {"HOME": str(tmp_path), "MY_TOKEN": "secret", "OMP_NUM_THREADS": "1"}.items():
        monkeypatch.setenv(name, value)
    shown = "os.getenv('MY_TOKEN'), os.getenv('OMP_NUM_THREADS'), os.listdir(os.path.expanduser('~'))"
    assert run(script(tmp_path, f"import os\nprint({shown})"), untrusted=True)[1] == "None 1 []\n"


@pytest.mark.parametrize(("jobs", "own", "threads"), [(1, None, "None"), (2, None, "4"), (2, "3", "3")])
def test_trials_side_by_side_share_the_blas_threads(tmp_path, monkeypatch, jobs, own, threads):
    monkeypatch.setattr(executor, "core_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    if own:
        monkeypatch.setenv("OMP_NUM_THREADS", own)
    job = Job(Candidate.read(script(tmp_path, "import os\nprint(os.getenv('OMP_NUM_THREADS'))")), 30)
    with Runner.open([], 60, False) as runner:
        assert {(trial.folder / "stdout").read_text().strip() for trial in runner.run(*[job] * jobs)} == {threads}


def test_unseeded_generators_repeat(tmp_path):
    path = script(tmp_path, "import random, numpy\nprint(random.random(), numpy.random.default_rng().random())")
    assert run(path)[1] == run(path)[1] != ""


@pytest.mark.parametrize(("cores_used", "is_told"), [(0, False), (1, True)])
def test_the_work_of_other_programs_is_told(tmp_path, monkeypatch, cores_used, is_told):
    monkeypatch.setattr(child, "busy_seconds", lambda: time.perf_counter() * cores_used)
    monkeypatch.setattr(child, "core_count", lambda: 1)
    trial, _ = run(script(tmp_path, "import time\ntime.sleep(1.5)"))
    measured = Measurement.of([Timing.of(trial)], [Timing.of(trial)], Goal())
    assert ("idle machine" in formatting.disturbance(measured)) == is_told


def test_the_limit_on_memory_holds(tmp_path):
    path = script(tmp_path, "import time\ndata = b'x' * 400_000_000\ntime.sleep(20)")
    assert run(path, max_memory=200_000_000)[0].record.ending == "memory"


@pytest.mark.parametrize(
    ("setting", "passes"),
    [
        ("", "dce,fusion"),
        ("os.environ['XLA_FLAGS'] = '--xla_disable_hlo_passes=cse'", "cse,fusion"),
        ("del os.environ['XLA_FLAGS']", "fusion"),
    ],
)
def test_added_xla_flags_join_the_scripts_own(tmp_path, monkeypatch, setting, passes):
    monkeypatch.setenv("XLA_FLAGS", "--xla_disable_hlo_passes=dce")
    path = script(
        tmp_path,
        f"""
        import os
        {setting}
        from jaxlib import xla_client
        options = xla_client.CompileOptions()
        print(options.executable_build_options.debug_options.xla_disable_hlo_passes)
        print("fusion" in os.environ.get("XLA_FLAGS", ""))
        """,
    )
    assert run(path, xla_flags=["--xla_disable_hlo_passes=fusion"])[1] == f"{passes}\nFalse\n"
