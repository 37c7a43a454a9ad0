"""Profiles a script for real, and shows what the rules make of it."""

import copy
import dataclasses
import functools
import re
import textwrap

import numpy as np

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.profile_view import Evidence
from tc_optimize.rewriters.rule import Obstacle, Proposal

from support import forked_trials

PRELUDE = """\
import jax
import jax.numpy as jnp
import numpy as np
import optax
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")
jax.config.update("jax_disable_most_optimizations", True)
"""
SECOND = 'import os\nSECOND = os.getcwd().endswith("second run")\n'


def script(folder, source, name="run.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source))
    return path


def run_bare(candidate, folder):
    """What a candidate prints, with tc_optimize out of its reach."""
    for name, content in (candidate.files | {"bare.py": candidate.source}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    status = forked_trials.run_script(folder / "bare.py")
    assert status == 0, (folder / "stderr").read_text()[-2000:] + candidate.source.decode()
    return (folder / "stdout").read_text()


def _without_fallbacks(candidate):
    changed = {name: x + b"NOT_TRACEABLE = ()\n" for name, x in candidate.files.items() if name.endswith("/tracing.py")}
    return dataclasses.replace(candidate, files=candidate.files | changed)


def numbers_in(text):
    return [float(word) for word in re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", text)]


class Study:
    """Each case is a function of the script, so that one run profiles them all."""

    def __init__(self, folder, rule, source="", prelude=PRELUDE, candidate=None):
        self.folder = folder
        self.original = candidate or Candidate.read(script(folder, prelude + textwrap.dedent(source)))
        self.record, self.printed = forked_trials.observe(self.original)
        assert self.record.ending == "finished", self.record.message
        self.program = Program(self.original)
        self.found = list(rule.propose(Evidence(self.program, self.record)))
        named = {x.variant for x in self.found if isinstance(x, Proposal) and x.variant}
        assert named <= set(rule.variants) or rule.name == "xla_flags", "a tuning spec could not name a variant"

    def under(self, rule):
        """The same run, as another rule sees it."""
        twin = copy.copy(self)
        twin.found = list(rule.propose(Evidence(self.program, self.record)))
        return twin

    def _in(self, case, kind):
        (node,) = (x for x in self.program.tree.body if getattr(x, "name", "") == case)
        return [x for x in self.found if isinstance(x, kind) and node.lineno <= x.line <= node.end_lineno]

    def proposals(self, case):
        return self._in(case, Proposal)

    def reasons(self, case):
        return " ".join(obstacle.reason for obstacle in self._in(case, Obstacle))

    def after(self, case, variant=None):
        return self._chosen(case, variant).candidate.source.decode()

    def _chosen(self, case, variant):
        assert self.proposals(case), f"nothing proposed for {case}: {self.reasons(case)}"
        return next(x for x in self.proposals(case) if variant in (None, x.variant))

    def assert_same_in_second_run(self, cases, variant=None):
        """Runs the original and the changed script where `SECOND` is true, as with other arguments."""
        joined = functools.reduce(lambda a, b: a.joined(b, ""), (self._chosen(case, variant) for case in cases))
        expected = run_bare(self.original, self.folder / "original" / "second run")
        assert expected != self.printed
        printed = run_bare(joined.candidate, self.folder / "changed" / "second run")
        np.testing.assert_allclose(numbers_in(printed), numbers_in(expected), rtol=1e-5, atol=1e-6)

    def assert_same_numbers(self, cases, variant=None, tolerance=1e-7):
        """Applies the first proposal of every case at once. No guard may hide an error by running the original."""
        joined = functools.reduce(lambda a, b: a.joined(b, ""), (self._chosen(case, variant) for case in cases))
        printed = run_bare(_without_fallbacks(joined.candidate), self.folder / f"bare {variant}")
        assert numbers_in(self.printed)
        np.testing.assert_allclose(numbers_in(printed), numbers_in(self.printed), rtol=tolerance, atol=tolerance / 10)
