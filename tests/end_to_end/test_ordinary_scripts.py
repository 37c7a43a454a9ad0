"""Scripts that use workers, packages and large outputs, under the real harness."""

import subprocess
import sys

import pytest

import tc_optimize
from tc_optimize.probes.errors import HarnessError
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job
from tc_optimize.probes.verification.compare_outputs import Results

from support.forked_trials import forked_trials, observe
from support.rule_harness import script

MODEL = """\
import tensorcircuit as tc

tc.set_dtype("complex128")


def energy(angle):
    c = tc.Circuit(2)
    c.rx(0, theta=angle)
    return float(c.expectation_ps(z=[0]).real)
"""
POOLS = {
    "map": "with multiprocessing.Pool(2) as pool: found = pool.map(task, [1, 2])",
    "spawn": "found = list(multiprocessing.get_context('spawn').Pool(1).imap(task, [1, 2]))",
    "async": "pool = multiprocessing.Pool(); found = [pool.apply_async(task, (x,)).get() for x in (1, 2)]",
    "futures": "with concurrent.futures.ProcessPoolExecutor(2) as pool: found = list(pool.map(task, [1, 2]))",
    "joblib": "import joblib; found = joblib.Parallel(2)(joblib.delayed(task)(x) for x in (1, 2))",
}


def observed(folder, source):
    """A real process, for scripts that need no JAX."""
    with Runner.open([], 100, False) as runner:
        (trial,) = runner.run(Job(Candidate.read(script(folder, source)), 60, {"observe": True}))
        return trial, Results(trial) if trial.finished else None


@pytest.mark.parametrize("pool", POOLS)
def test_circuits_in_workers_are_seen_and_the_workers_globals_stay_theirs(tmp_path, pool):
    task = "seen = []\ndef task(x):\n    seen.append(x)\n    return round(energy(x), 3)\n"
    source = f"import concurrent.futures, multiprocessing\n{MODEL}{task}{POOLS[pool]}\nprint(found, seen)"
    record, printed = observe(Candidate.read(script(tmp_path, source)))
    assert (printed, record.circuits.gates, record.pooled) == ("[0.54, -0.416] []\n", 2, True)


def test_a_tasks_error_is_raised_where_its_result_is_fetched(tmp_path):
    source = "import multiprocessing\nresult = multiprocessing.Pool().apply_async(int, ['x'])\nresult.get()"
    assert observed(tmp_path, source)[0].record.message.startswith("run.py, line 3: ValueError")


def test_tasks_that_wait_for_their_caller_get_real_workers(tmp_path):
    source = """
        import multiprocessing
        queue = multiprocessing.Queue()
        def task():
            return 2 * queue.get()
        with multiprocessing.Pool(1) as pool:
            result = pool.apply_async(task)
            queue.put(1.25)
            print(result.get())
        """
    trial, results = observed(tmp_path, source)
    assert (trial.record.pooled, list(results.values)) == (False, [2.5])


@pytest.mark.parametrize(("angle", "verdict"), [("2 * angle / 2", "equal"), ("1.0001 * angle", "different")])
def test_a_change_in_a_worker_is_verified(tmp_path, angle, verdict):
    source = f"import multiprocessing\n{MODEL}print(multiprocessing.Pool(2).map(energy, [0.3, 0.4]))"
    paths = script(tmp_path, source), script(tmp_path, source.replace("=angle", f"={angle}"), "other.py")
    with forked_trials():
        assert tc_optimize.compare(*paths, timing=False).verdict == verdict


def test_a_replayed_function_adds_nothing_to_the_scripts_files(tmp_path):
    logged = "def logged(x):\n    print(x, file=open(__file__ + '.log', 'a'))\n    return energy(x)\n"
    source = MODEL.replace(
        "    return float", "    log.write('1.5\\n')\n    print(1, file=open(name, 'a'))\n    return float"
    )
    source += f"{logged}name = __file__ + '.txt'\nlog = open(__file__ + '.open', 'w', buffering=1)\nlogged(0.3)"
    record, _ = observe(Candidate.read(script(tmp_path, source)))
    assert [request.label for request in record.requests] == ["energy"]
    assert [item.text for item in record.items] == ["written", "#"] * 3


def test_a_module_runs_in_its_package_and_a_library_on_the_path_is_left_alone(tmp_path, monkeypatch):
    for folder in ("project/lab", "libraries"):
        (tmp_path / folder).mkdir(parents=True)
    script(tmp_path / "libraries", "ANGLE = 0.3", "constants.py")
    script(tmp_path / "project/lab", MODEL, "model.py")
    script(tmp_path / "project/lab", "import constants\nfrom .model import energy\nenergy(constants.ANGLE)", "main.py")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "libraries"))
    with Runner.open([], 100, False) as runner:
        runner.executor.as_module = True
        (trial,) = runner.run(Job(Candidate.read(tmp_path / "project/lab/main.py"), 60, {"observe": True}))
    assert (trial.record.ending, trial.record.modules) == ("finished", ["main.py", "model.py"])
    with pytest.raises(tc_optimize.UsageError, match=r"no module lab\.other"):
        tc_optimize.profile("lab.other", module=True)


def test_a_failure_that_only_observing_causes_is_reported_as_ours(tmp_path):
    with pytest.raises(HarnessError, match=r"tc-optimize itself failed.*line 2"):
        tc_optimize.profile(script(tmp_path, "import sys\nassert 'Tapped' not in repr(type(sys.stdout))"))


@pytest.mark.parametrize(("ending", "saved"), [("", [1.5]), ("ctypes.pythonapi.Py_IncRef(ctypes.py_object(log))", [])])
def test_an_open_file_is_flushed_only_if_python_would_do_so(tmp_path, ending, saved):
    source = f"import ctypes\nlog = open(__file__ + '.txt', 'w')\nlog.write('1.5')\n{ending}"
    assert list(observed(tmp_path, source)[1].values) == saved


def test_pickles_of_the_scripts_own_classes_are_read_as_numbers(tmp_path):
    source = """
        import pickle, numpy as np
        class Result:
            def __init__(self): self.angles = np.array([1.5, 2.5])
        pickle.dump(Result(), open(__file__ + ".pkl", "wb"))
        np.save(__file__ + ".npy", {"result": Result()})
        np.savez(__file__ + ".npz", plain=3.5, boxed=Result())
        """
    assert list(observed(tmp_path, source)[1].values) == [1.5, 2.5, 1.5, 2.5, 3.5, 1.5, 2.5]


def test_a_large_file_costs_no_more_memory_than_the_script_needs(tmp_path):
    source = "import numpy as np\nx = np.ones(25_000_000)\nx[-1] = {}\nnp.save(__file__ + '.npy', x)"
    (trial, ours), (_, theirs) = (observed(tmp_path, source.format(last)) for last in (1, 2))
    assert trial.peak_bytes < 2 * 200e6
    assert (ours.values != theirs.values).sum() == 1


def test_too_much_printed_text_is_refused(tmp_path):
    record = observed(tmp_path, "while True:\n    print('word' * 10_000)")[0].record
    assert (record.ending, "limit of 5 MB" in record.message) == ("refused", True)


@pytest.mark.parametrize(
    ("set_up", "words", "says"),
    [
        ("python -c \"print('x = ' + ' + '.join(['y'] * 5000))\" > run.py", "run.py", "Build it in a loop"),
        ("truncate -s 3G run_trees.json; touch run.py", "run.py", "larger than the limit"),
        ("echo '{' > STUDY.IPYNB", "STUDY.IPYNB", "not valid JSON"),
        ("true", "schema > /dev/full", "cannot be printed"),
        (
            'mkdir .tc-optimize-run; cd .tc-optimize-run; echo \'{"words": [], "environment": "", "started": 0}\' '
            "> request.json; echo x > exit; cd ..",
            "poll",
            "is damaged",
        ),
    ],
)
def test_bad_input_gets_no_traceback(tmp_path, set_up, words, says):
    command = f"{set_up}; python -m tc_optimize {words}".replace("python ", f"'{sys.executable}' ")
    done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, says in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr
