"""How the analysis grows with a script's length: its work is repeated as 1, 3 and 10 sections, under other names.

python analysis.py [SCRIPT]
"""

import ast
import cProfile
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tc_optimize.probes.profiling.profile import observe
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.timing.ab_test import Goal
from tc_optimize.probes.verification.verdict import Verification
from tc_optimize.rewriters.registry import RULES
from tc_optimize.skill.search.scheduler import survey
from tc_optimize.skill.versions import Version

ROUNDS = 15
SHORT = """\
import jax
import numpy as np
import optax
import tensorcircuit as tc

K = tc.set_backend("jax")
qubits, layers = 3, 2


def circuit(angles):
    c = tc.Circuit(qubits)
    for layer in range(layers):
        for qubit in range(qubits):
            c.ry(qubit, theta=angles[layer, qubit])
        for qubit in range(qubits - 1):
            c.cnot(qubit, qubit + 1)
    return c


def energy(angles):
    c, total = circuit(angles), 0.0
    for qubit in range(qubits):
        total += K.real(c.expectation_ps(z=[qubit]))
    return total


angles = np.full((layers, qubits), 0.3)
optimizer = optax.adam(0.1)
state = optimizer.init(angles)
for step in range(4):
    value, slope = jax.value_and_grad(energy)(angles)
    updates, state = optimizer.update(slope, state)
    angles = optax.apply_updates(angles, updates)
    print(float(value))
print([float(energy(scale * angles)) for scale in np.linspace(0, 1, 4)])
"""


def repeated(source, count):
    sections = []
    for number in range(count):
        tree = ast.parse(source)
        own = {x.name for x in tree.body if isinstance(x, ast.FunctionDef)}
        own |= {x.id for x in ast.walk(tree) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)} - {"K"}
        for node in ast.walk(tree):
            for field in (field for field in ("id", "name", "arg") if getattr(node, field, None) in own):
                setattr(node, field, f"{getattr(node, field)}_{number}")
        tree.body = [x for x in tree.body if not number or "import " not in ast.unparse(x)]
        sections.append(ast.unparse(tree))
    return "\n\n".join(sections) + "\n"


def profiled(source):
    with tempfile.TemporaryDirectory() as folder, Runner.open([], 30000, allow_network=False) as runner:
        Path(folder, "run.py").write_text(source)
        script = Candidate.read(Path(folder, "run.py"))
        return Version(script, observe(runner, script), Verification("equal"))


def work_to_analyse(version):
    """Python's function calls, which the machine's load does not change, and the hypotheses found."""
    leads, _ = survey(version, RULES, Goal())  # also reads the kernels, which happens once in a process
    with cProfile.Profile() as profile:
        survey(version, RULES, Goal())
    return sum(entry.callcount for entry in profile.getstats()), len(leads)


def seconds_to_analyse(version):
    started = time.process_time()
    survey(version, RULES, Goal())
    return time.process_time() - started


if __name__ == "__main__":
    text = Path(sys.argv[1]).read_text() if sys.argv[1:] else SHORT
    sources = [repeated(text, count) for count in (1, 3, 10)]
    versions = [profiled(source) for source in sources]
    work = [work_to_analyse(version) for version in versions]
    rounds = [[seconds_to_analyse(version) for version in versions] for _ in range(ROUNDS)]
    for index, (source, (calls, leads)) in enumerate(zip(sources, work, strict=True)):
        seconds = statistics.median(times[index] for times in rounds)
        ratio = statistics.median(times[index] / times[0] for times in rounds)
        print(f"{len(source.splitlines())} lines, {leads} hypotheses: {seconds:.2f} s, {ratio:.1f} times;", end=" ")
        print(f"{calls} calls, {calls / work[0][0]:.1f} times")
