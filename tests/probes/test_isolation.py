"""Ordinary scripts run in each kind of isolation, and none changes the user's files. They need no JAX."""

import os
import socket
import tempfile
from pathlib import Path

import psutil
import pytest

from tc_optimize.probes.harness.containment import real_copy
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job
from tc_optimize.probes.verification.compare_outputs import Results

from support.rule_harness import script

# Opens a file as native code does, past all of Python's functions.
NATIVE_WRITE = "import ctypes\nlibc = ctypes.CDLL(None)\nlibc.write(libc.creat({!r}.encode(), 0o644), b'2.5', 3)\n"


def files_in(folder):
    return {path: path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


class Project:
    def __init__(self, top, isolation):
        self.top, self.folder, self.isolation = top, top / "project", isolation
        self.put("run.py", "")

    def put(self, name, content="mine\n"):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        return path

    def run(self, source, ending="finished", seconds=30, allow_network=False, observe=True, runs=None):
        """Returns what it printed. With `runs`, that source runs in the place of the one on disk."""
        candidate = Candidate.read(script(self.folder, source))
        before = files_in(self.top)
        with Runner.open([], 90, allow_network) as runner:
            runner.executor.isolation = self.isolation
            job = Job(Candidate(candidate.script, runs.encode()) if runs else candidate, seconds, {"observe": observe})
            (trial,) = runner.run(job)
            self.record, errors = trial.record, (trial.folder / "stderr").read_text()
            assert self.record.ending == ending, f"{self.record.message}\n{errors}"
            if observe and trial.finished:
                results = Results(trial)
                self.outputs = {
                    channel: [list(results.of(x)) or x.text for x in items]
                    for channel, items in results.channels.items()
                }
            printed = (trial.folder / "stdout").read_text()
        assert ending == "refused" or files_in(self.top) == before
        return printed


@pytest.fixture(scope="module", params=["namespaces", "landlock", "copy"])
def isolation(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("isolation"), request.param)
    project.run("", observe=False)
    if project.record.isolation != request.param:
        pytest.skip(f"this system has no {request.param}")
    return request.param


@pytest.fixture
def project(tmp_path, isolation, monkeypatch):
    project = Project(tmp_path, isolation)
    monkeypatch.chdir(project.folder)
    return project


@pytest.mark.parametrize("here", ["Path()", "Path({folder!r})"])
def test_writes_are_read_back_and_never_reach_the_user(project, here):
    for name in ("log.csv", "old.csv", "gone.csv", "runs/first.csv", "../outside/kept.csv"):
        project.put(name)
    printed = project.run(
        f"""
        import os, shutil, sqlite3
        from pathlib import Path
        here = {here.format(folder=str(project.folder))}
        with open(here / "log.csv", "a") as log:
            log.write("1.5\\n")
        (here / "new.csv").write_text("new")
        os.replace(here / "new.csv", here / "old.csv")
        os.remove(here / "gone.csv")
        shutil.rmtree(here / "runs")
        (here / "../outside/kept.csv").write_text("2.5")
        os.symlink("old.csv", here / "latest")
        sqlite3.connect(here / "results.db").execute("create table t (x)")
        print((here / "log.csv").read_text().split(), (here / "latest").read_text(), *sorted(os.listdir(here)))
        """
    )
    assert printed == "['mine', '1.5'] new latest log.csv old.csv results.db run.py\n"
    del project.outputs["stdout"], project.outputs["file results.db"]
    assert project.outputs == {
        "file log.csv": ["written", "mine", [1.5]],
        "file old.csv": ["written", "new"],
        "file gone.csv": ["deleted"],
        "file runs": ["deleted"],
        "file latest": ["linked", "old.csv"],
        f"file {project.top}/outside/kept.csv": ["written", [2.5]],
    }


def test_a_folder_in_shared_memory_stays(project):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (data := Path(folder, "data")).write_text("mine")
        source = f"import os, shutil\nprint(open('{data}').read())\nshutil.rmtree('{folder}')"
        assert project.run(f"{source}\nprint(os.path.exists('{data}'))") == "mine\nFalse\n"
        assert data.read_text() == "mine"


def test_a_checkpoint_folder_that_was_there_can_be_renamed(project):
    project.put("checkpoint/state")
    source = "import os\nos.rename('checkpoint', 'earlier')\nprint(open('earlier/state').read(), end='')"
    assert project.run(source) == "mine\n"
    assert project.record.isolation != "namespaces"  # an overlay cannot


def test_native_code_writes_to_the_project(project):
    project.put("result.txt")
    project.run(NATIVE_WRITE.format("result.txt"))
    assert project.outputs == {"file result.txt": ["written", [2.5]]}


@pytest.mark.parametrize("name", ["{top}/outside.txt", "large.txt"])
def test_a_native_write_beyond_the_copy_is_contained_refused_or_noticed(project, name):
    path = project.put(name := name.format(top=project.top), "1" * (real_copy.LARGEST_COPIED_BYTES + 1))
    if project.isolation == "copy":
        project.run(NATIVE_WRITE.format(name), "refused")
        assert f"{path} changed" in project.record.message
    else:
        project.run(NATIVE_WRITE.format(name))
        assert list(project.outputs.values()) == ([["written", [2.5]]] if project.isolation == "namespaces" else [])


def test_python_writes_to_what_is_too_large_to_copy(project):
    project.put("large.txt", "a" * real_copy.LARGEST_COPIED_BYTES + "\n")
    (project.folder / "many").mkdir()
    for number in range(real_copy.MOST_COPIED_ENTRIES + 1):
        (project.folder / "many" / str(number)).touch()
    source = """
        import os
        print(1.5, file=open("large.txt", "a"))
        os.remove("many/1")
        os.chdir("many")
        print(2.5, file=open("2", "w"))
        """
    project.run(source)
    assert {name: items[-1] for name, items in project.outputs.items()} == {
        "file large.txt": [1.5],
        "file many/1": "deleted",
        "file many/2": [2.5],
    }


def test_another_program_runs_only_where_the_kernel_confines_it(project):
    source = "import subprocess\nsubprocess.run('echo 1.5 | tee made.txt', shell=True)"
    if project.isolation == "copy":
        project.run(source, "refused")
        project.run("import subprocess\nsubprocess.run(['uname', '-s'])")
    else:
        project.run(source)
        assert project.outputs == {"other stdout": [[1.5]], "file made.txt": ["written", [1.5]]}


def test_outputs_are_read_once_everything_has_ended(project):
    project.run(
        """
        import atexit, os, pathlib, sys, threading, time
        def save(name, value):
            time.sleep(0.2)
            pathlib.Path(name).write_text(str(value))
        if not os.fork():
            time.sleep(0.6)
            save("orphan", 1.5)
            print("by the orphan", 2.5, flush=True)
            os._exit(0)
        threading.Thread(target=save, args=("thread", 3.5)).start()
        atexit.register(save, "handler", 4.5)
        left_open = open("open", "w")
        left_open.write("5.5")
        sys.stdout.buffer.write(b"as bytes 6.5\\n")
        """
    )
    assert project.outputs == {
        "other stdout": [[6.5], [2.5]],
        "file handler": ["written", [4.5]],
        "file open": ["written", [5.5]],
        "file orphan": ["written", [1.5]],
        "file thread": ["written", [3.5]],
    }


def test_a_spawned_process_runs_the_candidate_and_not_the_file_on_disk(project):
    source = """import multiprocessing
def work():
    print(VALUE, file=open("part", "w"))
if __name__ == "__main__":
    multiprocessing.get_context("spawn").Process(target=work).start()
"""
    project.run(source.replace("VALUE", "1.5"), runs=source.replace("VALUE", "2.5"))
    assert project.outputs == {"file part": ["written", [2.5]]}


def test_made_up_names_and_a_copy_of_the_source_do_not_tell_runs_apart(project):
    source = """
        import datetime, os, secrets, shutil, tempfile, uuid
        now = eval("datetime.datetime.now()")  # as a library reads it
        names = [uuid.uuid4().hex, secrets.token_hex(4), f"p{os.getpid()}", f"{now:%Y-%m-%d/%H-%M-%S.%f}"]
        for name in [*names, tempfile.mkdtemp(dir=".")]:
            os.makedirs(name, exist_ok=True)
            shutil.copy(__file__, f"{name}/code.py")
        """
    project.run(source)
    first = project.outputs
    project.run(f"{source}# another version\n")
    assert project.outputs == first
    assert sum(name.endswith("code.py") for name in first) == 5


def test_only_the_trials_own_servers_are_reached(project):
    own = "import socket\nserver = socket.create_server(('127.0.0.1', 0))\n"
    project.run(f"{own}socket.create_connection(server.getsockname())")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        source = f"import socket\ntry:\n    socket.create_connection({server.getsockname()})\nexcept OSError:\n    pass"
        project.run(source, "refused")
        assert "--allow-network" in project.record.message
        with pytest.raises(BlockingIOError):
            server.accept()
        project.run(source, allow_network=True)
        server.accept()[0].close()


def test_no_process_outlives_a_trial_that_is_stopped(project):
    project.run("import os, time\nos.fork() or os.setsid()\ntime.sleep(600)", "deadline", seconds=1)
    family = (x for x in psutil.process_iter(["environ", "status"]) if x.info["status"] != psutil.STATUS_ZOMBIE)
    ours = [
        x for x in family if (x.info["environ"] or {}).get("PYTEST_CURRENT_TEST") == os.getenv("PYTEST_CURRENT_TEST")
    ]
    assert not psutil.wait_procs(ours, timeout=2)[1]
