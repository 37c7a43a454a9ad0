"""When a cached trial still serves."""

import pytest

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job
from tc_optimize.probes.running.trial_cache import TrialCache

from support.forked_trials import forked_trials
from support.rule_harness import script

READER = """\
import glob, importlib.metadata, os, pathlib
import numpy as np

here = pathlib.Path(__file__).parent
importlib.metadata.entry_points()
print(np.loadtxt(here / "angles.txt"), os.path.exists(here / "checkpoint"), glob.glob(f"{here}/graphs/*"))
__import__("ctypes").CDLL(None).open(bytes(here / "native.dat"), 0)
print(os.environ.get("LAYERS"))
(here / "result.txt").write_text("1")
"""


@pytest.mark.parametrize(
    ("change", "serves"),
    [
        ("angles.txt", False),
        ("checkpoint", False),
        ("native.dat", False),
        ("graphs/new", False),
        ("LAYERS", False),
        ("XLA_FLAGS", False),
        ("result.txt", True),
        ("run_report.md", True),
        ("SSH_CONNECTION", True),
    ],
)
def test_a_cached_trial_serves_until_an_input_changes(tmp_path, monkeypatch, change, serves):
    (tmp_path / "graphs").mkdir()
    (tmp_path / "angles.txt").write_text("0.3")
    (tmp_path / "native.dat").write_text("0.3")
    job = Job(Candidate.read(script(tmp_path, READER)), 1000, {"observe": True})
    with forked_trials(), Runner.open([], 3000, allow_network=False) as runner:
        runner.cache = TrialCache(tmp_path / "cache")
        assert runner.run(job)[0].finished
    monkeypatch.setenv(change, "2") if change.isupper() else (tmp_path / change).write_text("0.4")
    assert bool(TrialCache(tmp_path / "cache").recall(job)) == serves
