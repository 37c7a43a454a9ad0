"""What a cluster relies on, without Ray. The real one is in ray_two_nodes.py."""

import dataclasses
import itertools
import os
import shutil
import sys
from types import SimpleNamespace

import pytest

from tc_optimize.probes.errors import UsageError
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.child_environment import portable
from tc_optimize.probes.running.ray import node, upload
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job
from tc_optimize.probes.timing.ab_test import Goal, Measurement, Timing, alternate

from support import network_namespace
from support.rule_harness import script


def on(name, seconds):
    return Timing(seconds, 1.0, 1.0, 1e9, node=name)


def test_a_faster_node_is_no_gain():
    afters = itertools.repeat(on("fast", 3))
    measured = alternate([on("slow", 10)] * 3, [], lambda: on("fast", 3), lambda: next(afters), Goal())
    assert (measured.gain.estimate, measured.runs, measured.before.node) == (1, (1, 1), "fast")
    assert not Measurement.of([on("slow", 10)], [on("fast", 3)], Goal()).gain.is_gain
    assert Goal().ratio([on("slow", 30), on("fast", 9)], [on("fast", 3)]).estimate == pytest.approx(3)


def test_a_share_runs_where_the_folder_is_not_with_the_same_results(tmp_path):
    folder = tmp_path / "my project"
    (folder / "venv").mkdir(parents=True)
    for place in (folder / "venv/pyvenv.cfg", folder / "field.txt", tmp_path / "outside.txt"):
        place.write_text(place.stem)
    script(folder, "NAME = 'sibling'", "model.py")
    source = """
        import sys, model, pathlib
        here = pathlib.Path(__file__).parent
        print(model.NAME, open(sys.argv[1]).read(), (here.parent / "outside.txt").read_text(), here)
        (here / "out.txt").write_text("1.5")
        """
    job = Job(Candidate.read(script(folder, source)), 60, {"observe": True})
    with Runner.open([str(folder / "field.txt")], 200, False) as runner:
        (local,) = runner.run(job)
        packed, scratch = upload.pack(folder), runner.scratch
        shutil.rmtree(folder)
        (remote,), files = node.run_batch(
            node.Batch(
                f"{scratch.name}-a",
                runner.executor,
                [dataclasses.replace(job, args=runner.args)],
                tmp_path,
                [folder],
                {},
            ),
            packed,
        )
    assert remote.finished, remote.record.message
    assert remote.record.items == local.record.items
    assert files[remote.folder.relative_to(scratch) / "stdout"].startswith(b"sibling field outside")
    assert b"pyvenv" not in packed
    assert not runner.scratch.exists()


def test_a_folder_that_is_too_large_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.npy", "wb") as file:
        file.truncate(10**12)
    with pytest.raises(UsageError, match=r"100 MB.*huge\.npy"):
        upload.pack(tmp_path)


def test_settings_travel_and_what_describes_the_machine_does_not():
    ours = {"XLA_FLAGS": "-x", "PYTHONPATH": "lib", "HOME": "/h", "CUDA_VISIBLE_DEVICES": "3", "ANTHROPIC_API_KEY": "k"}
    assert portable(ours) == {"XLA_FLAGS": "-x", "PYTHONPATH": os.path.abspath("lib")}


def test_without_ray_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UsageError, match=r"\[ray\]"), Runner.open([], 60, False, "127.0.0.1:1"):
        pass


@pytest.mark.skipif(sys.platform != "linux", reason="network namespaces")
@pytest.mark.parametrize(
    ("outer", "up", "allowed"),
    [
        ("", "lo", False),
        ("same", "lo", False),
        ("other", "lo eth0", False),
        ("other", "", False),
        ("other", "lo", True),
    ],
)
def test_ray_is_tested_only_in_a_namespace_with_loopback_alone(monkeypatch, outer, up, allowed):
    monkeypatch.setenv("OUTER_NETWORK", os.readlink("/proc/self/ns/net") if outer == "same" else outer)
    interfaces = {name: SimpleNamespace(flags="up,running" if name in up else "noarp") for name in ("lo", "eth0")}
    monkeypatch.setattr(network_namespace.psutil, "net_if_stats", lambda: interfaces)
    assert (not network_namespace.why_not_isolated()) == allowed
