"""A full disk, a read-only folder, killed processes, and two runs at once."""

import concurrent.futures
import contextlib
import shlex
import subprocess
import sys
import time

import psutil
import pytest

from tc_optimize.probes.harness import launch
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job
from tc_optimize.skill.output.checksums import is_unedited, with_checksum
from tc_optimize.skill.output.write_files import Outputs, finished_script

from support.rule_harness import script

OWN_MOUNTS = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
PYTHON = shlex.quote(sys.executable)
WRITE = """\
import pathlib, sys
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.errors import UsageError
from tc_optimize.skill.output.write_files import Outputs, finished_script
path = pathlib.Path("disk/run.py")
for size in (1, 200_000):
    try:
        Outputs(path, False).write("report", finished_script(Candidate(path, b"x = 1\\n" * size), []))
    except UsageError as error:
        print(error)
"""


def with_small_disk(folder, commands):
    (folder / "disk").mkdir()
    mount = "mount -t tmpfs -o size=1m small disk"
    if subprocess.run([*OWN_MOUNTS, mount], cwd=folder, capture_output=True).returncode:
        pytest.skip("this system lets no user mount a small disk of their own")
    return subprocess.run([*OWN_MOUNTS, f"{mount}; {commands}"], cwd=folder, capture_output=True, text=True)


def test_a_full_scratch_space_is_not_blamed_on_the_script(tmp_path):
    script(tmp_path, "open('table', 'w').write('1' * 5_000_000)")
    done = with_small_disk(tmp_path, f"TMPDIR=disk exec {PYTHON} -m tc_optimize run.py")
    assert (done.returncode, "no room for the trials" in done.stderr) == (2, True)
    assert sorted(x.name for x in tmp_path.iterdir()) == ["disk", "run.py"]


def test_a_full_disk_leaves_the_earlier_outputs_whole(tmp_path):
    script(tmp_path, WRITE, "write.py")
    done = with_small_disk(tmp_path, f"touch disk/run.py; {PYTHON} write.py; ls -A disk; grep -c = disk/run_opt*")
    message, *rest = done.stdout.splitlines()
    assert "No space left" in message
    assert rest == ["run.py", "run_optimized.py", "run_report.md", "1"]


def test_a_read_only_folder_is_refused_before_the_search(tmp_path):
    done = with_small_disk(
        tmp_path, f"touch disk/run.py; mount -o remount,ro disk; {PYTHON} -m tc_optimize disk/run.py"
    )
    assert (done.returncode, "is read-only" in done.stderr, "Profiling" in done.stderr) == (2, True, False)


def test_a_trial_that_is_killed_is_run_again(tmp_path):
    source = "import os\nif os.environ['TMPDIR'].endswith('/1/tmp'):\n    os.kill(os.getpid(), 9)\n"
    with Runner.open([], 100, False) as runner:
        (trial,) = runner.run(Job(Candidate.read(script(tmp_path, source)), 50))
        assert (trial.finished, runner.executor.count) == (True, 2)
        (trial,) = runner.run(Job(Candidate.read(script(tmp_path, "import os\nos.kill(os.getpid(), 9)")), 50))
        assert (trial.finished, runner.executor.count) == (False, 4)


@pytest.mark.parametrize("isolation", ["namespaces", "copy"])
def test_no_process_outlives_a_killed_command(tmp_path, monkeypatch, isolation):
    # One leaves the process group, and neither ever lets go of the GIL.
    script(tmp_path, "import os, re\nos.fork() or os.setsid()\nre.match('(a*)*b', 'a' * 99)\n")
    monkeypatch.setenv("TC_OPTIMIZE_ISOLATION", isolation)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    with psutil.Popen([sys.executable, "-m", "tc_optimize", "run.py"], cwd=tmp_path) as command:
        busy = 0
        while busy < 2:
            assert command.poll() is None
            time.sleep(0.1)
            with contextlib.suppress(psutil.NoSuchProcess):  # those that build the engine come and go
                trial = [x for x in command.children(recursive=True) if launch.__file__ in x.cmdline()]
                busy = sum(x.cpu_times().user > 0.3 for x in trial)
        command.kill()
    for _ in range(300):
        trial = [x for x in trial if x.is_running() and x.status() != psutil.STATUS_ZOMBIE]
        time.sleep(0.1 * bool(trial))
    assert not trial
    assert sorted(x.name for x in tmp_path.iterdir()) == ["run.py", "scratch"]


def test_runs_that_end_at_once_leave_the_outputs_of_one(tmp_path):
    path = script(tmp_path, "")
    (tmp_path / ".tc-optimize-drafts").mkdir()  # as a killed run leaves it

    def write(number):
        content = b"x = %d\n" % number
        version = finished_script(Candidate(path, content, {"part.py": with_checksum(content)}), [])
        Outputs(path, force=False).write(content.decode(), version)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(24)))
    outputs = [x.read_bytes() for x in tmp_path.rglob("*") if x.is_file() and x != path]
    assert len(outputs) == 3
    assert all(map(is_unedited, outputs))
    assert len({content.splitlines()[0] for content in outputs}) == 1
    assert not (tmp_path / ".tc-optimize-drafts").exists()
