"""Profiles a script for real, and shows what the rules make of it."""

import copy
import functools
import re
import textwrap

import forks
import numpy as np

from tc_optimize.probes.candidate import Candidate
from tc_optimize.rewriters.evidence import Evidence
from tc_optimize.rewriters.program import Program
from tc_optimize.rewriters.rule import Obstacle, Proposal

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


def script(folder, source, name="run.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source))
    return path


def run_bare(candidate, folder):
    """What a candidate prints, with tc_optimize out of its reach."""
    for name, content in (candidate.files | {"bare.py": candidate.source}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    status = forks.run_script(folder / "bare.py")
    assert status == 0, (folder / "stderr").read_text()[-2000:] + candidate.source.decode()
    return (folder / "stdout").read_text()


def numbers_in(text):
    return [float(word) for word in re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", text)]


class Study:
    """Each case is a function of the script, so that one run profiles them all."""

    def __init__(self, folder, rule, source="", prelude=PRELUDE, candidate=None):
        self.folder = folder
        self.original = candidate or Candidate.read(script(folder, prelude + textwrap.dedent(source)))
        self.record, self.printed = forks.observe(self.original)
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

    def assert_same_numbers(self, cases, variant=None):
        """Applies the first proposal of every case at once."""
        joined = functools.reduce(lambda a, b: a.joined(b, ""), (self._chosen(case, variant) for case in cases))
        printed = run_bare(joined.candidate, self.folder / f"bare {variant}")
        assert numbers_in(self.printed)
        np.testing.assert_allclose(numbers_in(printed), numbers_in(self.printed), rtol=1e-7, atol=1e-8)
