"""Starting, polling, stopping and resuming, with real workers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import psutil
import pytest

from tc_optimize.probes.errors import UsageError
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job
from tc_optimize.probes.running.trial_cache import TrialCache
from tc_optimize.skill.assistant.background_run import Run
from tc_optimize.skill.schemas import schema_of

from support.forked_trials import forked_trials
from support.rule_harness import script

PATIENCE = 120
WORDS = ["profile", "my run.py", "--", "--wait", "é"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script(tmp_path, "import time\ntime.sleep(600)", "my run.py")
    yield Run.here()
    Run.here().stop()


def worker():
    (process,) = (x for x in psutil.Process().children() if x.status() != "zombie" and "my run.py" in x.cmdline())
    return process


def test_a_run_is_joined_killed_resumed_and_stopped(run):
    run.start(WORDS)
    first = worker()
    run.start(WORDS)
    with pytest.raises(UsageError, match="Another run"):
        run.start(["other.py"])
    assert (run.status(0).state, run.status(0).next, worker()) == ("running", "tc-optimize poll", first)

    (run / "trials").mkdir()
    first.kill()
    status = run.status(PATIENCE)
    assert (status.state, status.next) == ("died", "tc-optimize start profile 'my run.py' -- --wait 'é'")

    run.start(WORDS)
    run.stop()
    status = run.status(PATIENCE)
    assert (status.state, status.exit_code, (run / "trials").exists()) == ("stopped", 130, True)
    assert "Interrupted" in status.error


def test_a_run_outlives_its_start_and_reports_a_failure(run, tmp_path):
    def command(*words):
        return subprocess.run([sys.executable, "-m", "tc_optimize", *words], capture_output=True, text=True)

    assert "No run was started" in command("poll").stderr
    script(tmp_path, "import sys\nraise KeyError(sys.argv[1:])", "my run.py")
    (run / "trials").mkdir(parents=True)
    assert command("start", "--wait", "0", *WORDS).returncode == 0
    assert not (run / "trials").exists()  # of another environment
    status = run.status(PATIENCE)
    assert (status.state, status.exit_code) == ("finished", 3)
    assert "KeyError: ['--wait', 'é']" in status.error
    jsonschema.validate(json.loads(Path(status.full_result).read_text()), schema_of("result"))


def test_a_run_of_version_1_is_read(run):
    run.folder.mkdir()
    (run / "request.json").write_text('{"version": 1, "words": ["run.py"], "environment": "", "started": 0}')
    (run / "log").write_text("   3 s  Profiling run.py\n")
    assert (run.status(0).state, run.status(0).progress) == ("died", ["   3 s  Profiling run.py"])


def test_resuming_repeats_only_timings_and_what_has_changed(tmp_path, monkeypatch):
    def trials_run(source="import field\nprint(field.h)", args=(), **settings):
        monkeypatch.setattr(Runner, "cache", TrialCache(tmp_path / "trials"))
        with forked_trials(), Runner.open(args, 600, allow_network=False) as runner:
            (trial,) = runner.run(Job(Candidate.read(script(tmp_path, source)), PATIENCE, settings))
        assert trial.finished
        assert trial.folder.exists() == bool(settings)
        return runner.executor.count

    module = script(tmp_path, "h = 1.5", "field.py")
    os.utime(module, (0, 0))
    assert [trials_run(observe=True), trials_run(observe=True)] == [1, 0]
    assert [trials_run(), trials_run()] == [1, 1]
    assert [trials_run("print(2)", observe=True), trials_run(args=["2"], observe=True)] == [1, 1]
    (data := tmp_path / "field.txt").write_text("1")
    reader = f"print(open({str(data)!r}).read())"
    assert [trials_run(reader, observe=True), trials_run(reader, observe=True)] == [1, 0]
    data.write_text("2")
    assert trials_run(reader, observe=True) == 1
    module.write_text("h = 2.5")
    os.utime(module, (0, 0))  # as a copy that keeps its date
    assert trials_run(observe=True) == 1
