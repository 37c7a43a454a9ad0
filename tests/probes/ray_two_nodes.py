"""A real Ray cluster of two nodes. Run it with `make test-cluster`; `make test` does not collect this file."""

import contextlib
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import ray
from end_to_end.test_command import COMMAND, SLOW, run
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tc_optimize.probes.errors import BudgetSpent, UsageError
from tc_optimize.probes.harness import launch
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job
from tc_optimize.probes.timing.ab_test import Goal, Stopwatch

from support.network_namespace import why_not_isolated
from support.rule_harness import script

if reason := why_not_isolated():
    pytest.fail(f"Ray is not started here: {reason}. Run `make test-cluster`.", pytrace=False)

# Given 127.0.0.1, Ray would look for an outside address to use in its place.
ADDRESS = "127.0.0.2:6379"
CORES = 2
RAY = [sys.executable, "-m", "ray.scripts.scripts"]
HEAD = ["--node-ip-address=127.0.0.2", "--head", "--port=6379", "--include-dashboard=false", "--disable-usage-stats"]
WORKER = ["--node-ip-address=127.0.0.3", f"--address={ADDRESS}"]


def until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


class Node:
    """It has a temporary folder of its own, and sees the folder `hidden` empty."""

    def __init__(self, name, home, hidden, *words):
        self.tmp, self.log = home / name, home / f"{name}.log"
        self.tmp.mkdir()
        # Without this file, Ray asks the clouds' metadata services where it runs, even with its statistics off.
        (self.tmp / "ray_bootstrap_config.yaml").write_text("{}")
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hidden]
        sizes = [f"--num-cpus={CORES}", "--num-gpus=0", "--object-store-memory=200000000"]
        ports = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        variables = os.environ | dict.fromkeys(("HOME", "TMPDIR"), str(self.tmp))
        variables |= {"RAY_TEST_NODE": name, "PYTHONUNBUFFERED": "1"}
        with self.log.open("w") as log:
            command = [*hide, *RAY, "start", "--block", *sizes, *ports, *words]
            self.process = psutil.Popen(command, env=variables, stdout=log, stderr=log, cwd=home)

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        return "Ray runtime started" in self.log.read_text()

    def process_with(self, word):
        for process in self.process.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if word in " ".join(process.cmdline()):
                    return process
        return None

    def trial(self):
        return self.process_with(launch.__file__)

    def kill(self):
        if self.process.poll() is None:
            for process in [self.process, *self.process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()


@pytest.fixture(scope="module")
def hidden(tmp_path_factory):
    return tmp_path_factory.mktemp("projects")


@pytest.fixture(scope="module")
def nodes(hidden):
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))  # short, for Ray's sockets
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        for name, value in (settings | {"RAY_TMPDIR": str(home)}).items():
            patch.setenv(name, value)
        started = {}
        for name, words in (("head", HEAD), ("worker", WORKER)):
            started[name] = Node(name, home, hidden, *words)
            stack.callback(started[name].kill)
            until(started[name].is_up)
        yield started


@pytest.fixture
def project(hidden, monkeypatch):
    folder = Path(tempfile.mkdtemp(dir=hidden))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def runner(nodes, project):
    with Runner.open([], 900, False, ADDRESS) as opened:
        assert len(opened.cluster.nodes) == 2
        yield opened
    assert not leftovers(nodes)


def leftovers(nodes):
    return [path for node in nodes.values() for path in node.tmp.glob("tc-optimize-*")]


def waiting_script(project, signal):
    """It waits for content, since an overlay may go on hiding a file that was missing at first."""
    signal.touch()
    source = f"import time\nwhile not open({str(signal)!r}).read():\n    time.sleep(0.1)\n"
    return Candidate.read(script(project, source))


def test_the_scripts_folder_travels_to_both_nodes(runner, project, monkeypatch):
    monkeypatch.setenv("MY_SETTING", "7")
    (project / "data").mkdir()
    (project / "data/field.txt").write_text("0.25")
    script(project, "NAME = 'sibling'", "model.py")
    source = f"""
        import os, model
        print(os.environ["RAY_TEST_NODE"], os.path.exists({str(project)!r}))
        print(model.NAME, open("data/field.txt").read(), os.environ["MY_SETTING"])
        open("result.txt", "w").write(__file__)
        """
    job = Job(Candidate.read(script(project, source)), 200, {"observe": True})
    trials = runner.run(job, job)
    printed = sorted((trial.folder / "stdout").read_text() for trial in trials)
    assert printed == [f"{name} False\nsibling 0.25 7\n" for name in ("head", "worker")]
    files = [[item.text for item in x.record.items if item.channel == "file result.txt"] for x in trials]
    assert files[0] == files[1] and files[0][-1].endswith("/run.py")
    assert not (project / "result.txt").exists()


def test_a_trial_has_all_cores_of_its_node(runner, nodes, project, tmp_path):
    place = NodeAffinitySchedulingStrategy(runner.cluster.nodes[0].id, soft=False)
    with ThreadPoolExecutor() as pool:
        trials = pool.submit(runner.run, Job(waiting_script(project, tmp_path / "go"), 200))
        until(nodes["worker"].trial)
        rival = ray.remote(num_cpus=1, scheduling_strategy=place)(lambda: (tmp_path / "go").read_text()).remote()
        until(lambda: ray.available_resources().get("CPU") == CORES)
        assert not ray.wait([rival], timeout=5)[0]
        (tmp_path / "go").write_text("go")
        assert trials.result()[0].finished
    assert ray.get(rival, timeout=200)


def test_a_lost_worker_costs_a_retry(nodes, project, tmp_path, capsys):
    with Runner.open([], 900, False, ADDRESS) as runner, ThreadPoolExecutor() as pool:
        trials = pool.submit(runner.run, Job(waiting_script(project, tmp_path / "go"), 200))
        first = until(nodes["worker"].trial)
        first.parent().kill()
        until(lambda: is_gone(first))
        (tmp_path / "go").write_text("go")
        assert trials.result()[0].finished
    assert runner.cluster.losses == 1
    printed = capsys.readouterr()
    assert (printed.out, "worker died" in printed.err) == ("", True)


def test_a_trial_that_is_lost_every_time_is_given_up(runner, nodes, project, tmp_path):
    with ThreadPoolExecutor() as pool:
        trials = pool.submit(runner.run, Job(waiting_script(project, tmp_path / "never"), 200))
        while not trials.done():
            for trial in filter(None, (node.trial() for node in nodes.values())):
                with contextlib.suppress(psutil.NoSuchProcess):
                    if (worker := trial.parent()) and "".join(worker.cmdline()).startswith("ray::"):
                        worker.kill()
            time.sleep(0.2)
    assert trials.result()[0].record.ending == "lost"
    assert runner.run(Job(Candidate.read(script(project, "pass")), 200))[0].finished


def test_the_budget_holds(runner, nodes, project, tmp_path):
    runner.budget.reserve = runner.budget.seconds - runner.budget.elapsed - 10
    with pytest.raises(BudgetSpent):
        runner.run(Job(waiting_script(project, tmp_path / "never"), 200))
    until(lambda: not nodes["worker"].trial())


def test_tasks_spread_are_retried_and_end_when_closed(runner, tmp_path):
    def perform(task):
        if task == "die once" and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        if task == "hang":
            (tmp_path / "draft").write_text(str(os.getpid()))
            (tmp_path / "draft").rename(tmp_path / "pid")
            time.sleep(900)
        (tmp_path / os.environ["RAY_TEST_NODE"]).touch()
        while not all((tmp_path / name).exists() for name in ("head", "worker", "pid")):
            time.sleep(0.1)
        return task

    results = runner.cluster.spread(perform, iter(["hang", "die once", "a", "b", "c"]), 300)
    assert {next(results) for _ in range(4)} == {"die once", "a", "b", "c"}
    hanging = psutil.Process(int((tmp_path / "pid").read_text()))
    results.close()
    until(lambda: is_gone(hanging))


def test_paths_searches_on_both_nodes(nodes, project):
    source = """
        import tensorcircuit as tc
        from settings import QUBITS

        c = tc.Circuit(QUBITS)
        for layer in range(8):
            for qubit in range(QUBITS):
                c.rx(qubit, theta=0.1 + qubit)
                c.cnot(qubit, (qubit + 1 + 3 * (layer % 2)) % QUBITS)
        print(c.amplitude("0" * QUBITS))
        """
    script(project, source)
    script(project, "QUBITS = 16", "settings.py")
    words = ["--ray", ADDRESS, "--budget", "80", "--calls", "1000000000", "--save"]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, project, "paths", "run.py", *words)
        for node in nodes.values():
            until(lambda node=node: running.done() or node.process_with("ray::perform"))
            assert not running.done(), running.result()
        code, result, errors = running.result()
    assert code == 0, errors
    (network,) = result["networks"]
    assert network["best"]["method"] != "default"
    assert (project / "run_trees.json").exists()


def test_the_main_job_outlives_a_worker(nodes, project):
    script(project, "STEPS = 100_000", "settings.py")
    script(project, "from settings import STEPS\n" + SLOW)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, project, "run.py", "--ray", ADDRESS, "--only", "jit", "--budget", "400")
        until(lambda: running.done() or nodes["head"].trial(), 400)  # the head takes part only in verification
        assert not running.done(), running.result()
        nodes["head"].trial().parent().kill()
        code, result, errors = running.result()
    assert (code, result["verdict"], result["faster"]) == (0, "equal", True), errors + json.dumps(result)
    assert re.fullmatch(r"nodes used: 2; trials lost: [1-9]", result["environment"]["cluster"])
    before, after = (result["measurement"][side]["node"] for side in ("before", "after"))
    assert before == after != ""
    assert before in (project / "run_report.md").read_text()
    assert "magnetisation_jit" in (project / "run_optimized.py").read_text()


def test_an_interruption_delivers_the_best_version_and_leaves_nothing(nodes, project):
    script(project, SLOW.replace("STEPS", "100_000"))
    command = [*COMMAND, "run.py", "--json", "--only", "jit", "--ray", "auto"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "Confirming" in line)
        until(nodes["worker"].trial)
        process.terminate()
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["verdict"], result["confirmed"]) == (0, "equal", False)
    assert (project / "run_optimized.py").exists()
    until(lambda: not nodes["worker"].trial(), 10)
    assert not leftovers(nodes)


def test_a_node_with_other_versions_is_refused(nodes, monkeypatch):
    monkeypatch.setattr("tc_optimize.probes.running.ray.node.metadata", SimpleNamespace(version=lambda _: "0.0"))
    with pytest.raises(UsageError, match=r"has tc-optimize \S+, not 0\.0"), Runner.open([], 900, False, ADDRESS):
        pass


def test_a_wrong_token_gets_its_cause(nodes, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "another")
    with (
        pytest.raises(UsageError, match=r"(?i)cannot be used: .*(token|authentic)"),
        Runner.open([], 900, False, ADDRESS),
    ):
        pass


def test_a_wrong_address_gets_its_remedy():
    with socket.create_server(("127.0.0.2", 0)) as silent:
        for address in ("local", "ray://127.0.0.1:10001", f"127.0.0.2:{silent.getsockname()[1]}"):
            with pytest.raises(UsageError, match="ray start --head"), Runner.open([], 900, False, address):
                pass


def test_both_sides_move_when_their_node_is_lost(runner, nodes, project, tmp_path):
    """The last test, since it leaves one node."""
    before, after = Candidate.read(script(project, "pass", "before.py")), waiting_script(project, tmp_path / "go")
    stopwatch, lost = Stopwatch(runner, lambda _: [], 200), runner.cluster.nodes[0].name
    stopwatch.pool(before).append(stopwatch.time(before))
    with ThreadPoolExecutor() as pool:
        comparing = pool.submit(stopwatch.compare, before, after, Goal())
        until(nodes["worker"].trial)
        nodes["worker"].kill()
        (tmp_path / "go").write_text("go")
        measured = comparing.result()
    assert stopwatch.pool(before)[0].node == lost
    assert measured.before.node == measured.after.node != lost
    assert measured.runs[0] == len(stopwatch.pool(before)) - 1
    del nodes["worker"]
