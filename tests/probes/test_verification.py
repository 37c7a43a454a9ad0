"""One original, and candidates whose right verdict is known."""

import textwrap

import jax
import pytest

from tc_optimize.probes.harness.values import leaves, map_leaves
from tc_optimize.probes.profiling.profile import diagnose, observe
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.verification.verifier import Verifier

from support.forked_trials import forked_trials
from support.rule_harness import script
from support.verdicts import judge_of

# On the NumPy back end, which starts fastest. The single precision is the default.
ORIGINAL = textwrap.dedent("""
    import time
    import numpy as np
    import tensorcircuit as tc

    def energy(p):
        c = tc.Circuit(3)
        for i in range(3):
            c.ry(i, theta=p[i] + 0.3)
        c.cnot(0, 1)
        return sum(0.7 * c.expectation_ps(z=[i]) for i in range(3)).real

    start = time.time()
    values = []
    for step in range(STEPS):
        values.append(energy(np.zeros(3)))
    print(f"{values[-1]:.2f}", time.time() - start)
    np.save("small.npy", 1e-9 * np.array(values[:3]))
""")

# Each iteration doubles an error, so that the last line of a full run says nothing.
CHAOTIC = textwrap.dedent("""
    import numpy as np
    import tensorcircuit as tc

    tc.set_dtype("complex128")

    def polarization(angle):
        c = tc.Circuit(1)
        c.ry(0, theta=angle)
        return c.expectation_ps(z=[0]).real

    angle = 0.4
    for step in range(36):
        angle = np.arccos(polarization(2 * angle))
    print(angle)
""")

EDITS = {
    "another order": ("equal", "for i in range(3)).real", "for i in (2, 1, 0)).real"),
    "below the printed digits": ("different", "0.7 *", "0.70001 *"),
    "only at other inputs": ("different", "p[i] + 0.3", "p[i] + p[i] ** 3 + 0.3"),
    "a tiny result": ("different", "1e-9 *", "2e-9 *"),
    "a file is missing": ("different", "np.save(", "print("),
    "a crash": ("different", "np.save(", "np.missing("),
    "answer written in": ("unverified", "energy(np.zeros(3))", "0.7 * (2 * np.cos(0.3) + np.cos(0.3) ** 2)"),
}


def verifier_for(folder, source, budget):
    with forked_trials(), Runner.open([], budget, allow_network=False) as runner:
        original = Candidate.read(script(folder, source))
        first = observe(runner, original)
        runner.budget._total = 3000
        verifier = Verifier(runner, original, first)

        def verdict(old, new):
            assert old in source
            candidate = Candidate.read(script(folder, source.replace(old, new), "candidate.py"))
            return verifier.verify(candidate, suspicious=True)[0]

        yield verdict, first


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    yield from verifier_for(tmp_path_factory.mktemp("short"), ORIGINAL.replace("STEPS", "4"), budget=600)


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    yield from verifier_for(tmp_path_factory.mktemp("endless"), ORIGINAL.replace("STEPS", "50_000_000"), budget=120)


@pytest.fixture(scope="module")
def chaotic(tmp_path_factory):
    yield from verifier_for(tmp_path_factory.mktemp("chaotic"), CHAOTIC, budget=600)


@pytest.mark.parametrize(("expected", "old", "new"), EDITS.values(), ids=EDITS)
def test_verdict(short, expected, old, new):
    verification = short[0](old, new)
    assert verification.verdict == expected, verification.reason


def test_an_endless_loop_is_capped_and_projected(endless):
    profile = diagnose(endless[1])
    assert [(loop.line, loop.total) for loop in profile.capped] == [(15, 50_000_000)]
    assert profile.projected_seconds > 100 * profile.seconds
    assert (profile.qubits, profile.depth, profile.hot_calls) == (3, 2, 50_000_000)


@pytest.mark.parametrize(
    ("expected", "old", "new"),
    [EDITS["another order"], EDITS["a tiny result"], ("different", "50_000_000", "40_000_000")],
)
def test_verdict_with_capped_loops(endless, expected, old, new):
    verification = endless[0](old, new)
    assert verification.verdict == expected, verification.reason


def test_amplified_rounding_hides_no_mistake_after_the_loop(chaotic):
    verification = chaotic[0]("print(angle)", "print(1.00001 * angle)")
    assert verification.verdict == "different"
    assert "loops stopped" in verification.reason


def test_amplified_rounding_is_no_difference(chaotic):
    verification = chaotic[0]("c.ry(0, theta=angle)", "c.ry(0, theta=angle / 3); c.ry(0, theta=angle / 1.5)")
    assert verification.verdict == "equal", verification.reason


@pytest.mark.parametrize(("count", "expected"), [("36", "different"), ("6 * 6", "unverified")])
def test_a_loop_that_is_not_pythons_is_shortened_by_its_literal_or_not_verified(tmp_path, count, expected):
    source = CHAOTIC.replace("for step in range(36):", "if True:").replace(
        "np.arccos(polarization(2 * angle))",
        f"functools.reduce(lambda x, _: np.arccos(polarization(2 * x)), range({count}), angle)",
    )
    for verdict, _ in verifier_for(tmp_path, "import functools" + source, budget=600):
        verification = verdict("print(angle)", "print(angle + 1e-4)")
        assert verification.verdict == expected, verification.reason


def test_an_optimizer_of_scipy_is_stopped_early(tmp_path):
    source = """
    import scipy.optimize

    def valley(x):
        return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - polarization(x[0] - 1)) ** 2

    print(scipy.optimize.minimize(valley, [-1.2, 1.0], method="BFGS").x)
    """
    for judge in judge_of(tmp_path, source):
        right = judge("c.ry(0, theta=angle)", "c.ry(0, theta=angle / 3); c.ry(0, theta=angle / 1.5)")
        wrong = judge('"BFGS").x', '"BFGS").x * 1.0001')
    assert (right.verdict, wrong.verdict) == ("equal", "different"), (right.reason, wrong.reason)


@pytest.mark.parametrize(("printed", "expected"), [("bits.sum(axis=0)", "equal"), ("bits.shape", "unverified")])
def test_samples_are_evidence_only_if_they_are_output(tmp_path, printed, expected):
    source = f"""
        import tensorcircuit as tc

        tc.set_dtype("complex128")
        c = tc.Circuit(2)
        c.rx([0, 1], theta=1.0)
        bits = c.sample(200, allow_state=True, format="sample_bin")
        print({printed})
    """
    with forked_trials(), Runner.open([], 600, allow_network=False) as runner:
        original = Candidate.read(script(tmp_path, source))
        verifier = Verifier(runner, original, observe(runner, original))
        verification, _ = verifier.verify(Candidate(original.script, original.source.replace(b"0, 1", b"1, 0")))
    assert (verification.verdict, "samples" in verification.caveat) == (expected, expected == "equal")


def test_a_dictionary_has_its_leaves_in_the_order_in_which_a_jit_returns_them():
    parameters = {"theta": 1.0, "phi": {"z": 2.0, "a": 3.0}}
    assert leaves(parameters) == jax.tree.leaves(parameters)
    assert list(map_leaves(float, parameters)) == ["theta", "phi"]


def test_a_gradient_that_is_zero_only_in_exact_arithmetic_is_no_difference(tmp_path):
    source = """
    import jax

    tc.set_backend("jax")

    def energy(angles):
        c = tc.Circuit(2)
        c.cphase(0, 1, theta=angles[0])
        c.ry(0, theta=angles[1])
        return c.expectation_ps(z=[0]).real + 0 * angles[0]

    slope = jax.grad(energy)(np.array([0.3, 0.4]))
    print(0.3 - 0.1 * slope / (abs(slope) + 1e-8))
    """
    for judge in judge_of(tmp_path, source):
        verdicts = [judge("+ 0 *", f"+ {error} *").verdict for error in (3e-16, 1e-9)]
    assert verdicts == ["equal", "different"]


def test_the_error_of_the_regularized_svd_is_no_difference_and_hides_no_larger_one(tmp_path):
    source = """
    import jax

    K = tc.set_backend("jax")

    def weight(x):
        u, s, vh, _ = K.svd(K.stack([K.stack([1.0, x]), K.stack([x, 1.0001])]))
        return u[0, 0] ** 2 + 0 * x

    print(float(jax.grad(weight)(1e-4 * polarization(0.3))))
    """
    exact = "K.svd(", "(lambda a: (*jax.numpy.linalg.svd(a), None))("
    for judge in judge_of(tmp_path, source):
        verdicts = [judge(*exact, "+ 0 *", f"+ {error} *").verdict for error in (0, 1e-3)]
    assert verdicts == ["equal", "different"]
