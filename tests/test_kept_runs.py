"""When the original's kept runs still serve."""

import pytest
from forks import forked_trials
from study import script

from tc_optimize.probes.candidate import Candidate
from tc_optimize.probes.trials import Job, Runner
from tc_optimize.skill.kept_runs import KeptRuns

READER = """\
import glob, importlib.metadata, os, pathlib
import numpy as np

here = pathlib.Path(__file__).parent
importlib.metadata.entry_points()
print(np.loadtxt(here / "angles.txt"), os.path.exists(here / "checkpoint"), glob.glob(f"{here}/graphs/*"))
print(os.environ.get("LAYERS"))
(here / "result.txt").write_text("1")
"""


@pytest.mark.parametrize(
    ("change", "serves"),
    [
        ("angles.txt", False),
        ("checkpoint", False),
        ("graphs/new", False),
        ("LAYERS", False),
        ("XLA_FLAGS", False),
        ("result.txt", True),
        ("run_report.md", True),
        ("SSH_CONNECTION", True),
    ],
)
def test_kept_runs_serve_until_an_input_changes(tmp_path, monkeypatch, change, serves):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "graphs").mkdir()
    (tmp_path / "angles.txt").write_text("0.3")
    job = Job(Candidate.read(script(tmp_path, READER)), 1000, {"observe": True})
    with forked_trials(), Runner.open([], 3000, allow_network=False) as runner:
        runner.journal = KeptRuns("key", job.candidate, [])
        assert runner.run(job)[0].finished
    monkeypatch.setenv(change, "2") if change.isupper() else (tmp_path / change).write_text("0.4")
    assert bool(KeptRuns("key", job.candidate, []).recall(job, [])) == serves
