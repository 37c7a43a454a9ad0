"""What the caps on loops leave out: late iterations, and the code after a loop."""

import pytest

from tc_optimize.probes.verification import verifier

from support.verdicts import judge_of

# The pause stands for a slow simulation, and the candidates do without it.
ANNEALED = """
def cost(angle):
    time.sleep(0.05)
    c = tc.Circuit(1)
    c.rx(0, theta=angle)
    return field["h"] * c.expectation_ps(z=[0]).real

steps, angle, values = 400, 0.3, []
for step in range(steps):
    if step == 300:
        field["h"] /= 2
    values.append(cost(angle))
    angle += 0.001 * values[-1]
print(np.mean(values), np.mean(values[-3:]))
"""
FAST = ("    time.sleep(0.05)\n", "")
PREALLOCATED = (
    *("0.3, []", "0.3, np.zeros(400)"),
    *("values.append(cost(angle))", "values[step] = cost(angle)"),
    *("values[-1]", "values[step]"),
)


@pytest.fixture(scope="module")
def annealed(tmp_path_factory):
    yield from judge_of(tmp_path_factory.mktemp("annealed"), ANNEALED, time_limit=1.0, args=["--fast"])


@pytest.fixture(autouse=True)
def _too_little_time_for_a_full_run(monkeypatch):
    monkeypatch.setattr(verifier, "LATE_FRACTION", 8 / 3000)


def test_a_candidate_that_ends_in_time_is_checked_to_its_end(annealed):
    verification = annealed(*FAST, *PREALLOCATED)
    assert verification.verdict == "equal", verification.reason
    coverage = verification.coverage
    assert (coverage.extent, coverage.function, coverage.last_checked_call) == ("spot checks", "cost", 400)
    assert coverage.arguments == ["--fast"]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('return field["h"] * c', "return 1.0 * c", "at call 3"),
        ("    if step == 300:", "    assert step < 350 or 1 / 0\n    if step == 300:", "the candidate fails"),
        ("np.mean(values),", "np.mean(values[1:]),", "with fewer iterations"),
    ],
    ids=["a frozen variable", "a late crash", "a mistake after the loop"],
)
def test_a_mistake_beyond_the_cap_is_found(annealed, old, new, reason):
    verification = annealed(*FAST, old, new)
    assert (verification.verdict, reason in verification.reason) == ("different", True), verification.reason


def test_without_a_function_in_common_only_the_first_iterations_are_claimed(annealed):
    verification = annealed(*FAST, "cost(", "loss(")
    assert (verification.verdict, verification.coverage.extent) == ("equal", "first iterations")
    assert verification.coverage.checked_calls == 0


def test_a_script_that_fits_the_time_is_compared_in_full(tmp_path):
    source = ANNEALED.replace("400", "70").replace("300", "65")
    for judge in judge_of(tmp_path, source, time_limit=1.0):
        verification = judge(*FAST, "cost(", "loss(", "/= 2", "/= 3")
    assert (verification.verdict, "in a full run" in verification.reason) == ("different", True)


def test_padding_is_neither_counted_nor_a_difference(tmp_path, monkeypatch):
    monkeypatch.setattr(verifier, "LATE_FRACTION", 0.2 / 3000)
    source = """
    angles, values = np.arange(0, 1, 1e-5), []
    for at, angle in enumerate(angles):
        values.append(polarization(angle))
    print(angles @ values)
    """
    for judge in judge_of(tmp_path, source, time_limit=1.0):
        same = judge("angles @ values", "np.dot(angles, values)")
        other = judge(
            "[]", "np.zeros(100_000)", "values.append(polarization(angle))", "values[at] = polarization(angle)"
        )
    assert (same.verdict, [x.numbers for x in same.outputs], "real iterations" in same.caveat) == ("equal", [0], True)
    assert other.verdict == "unverified"


def test_an_optimizer_of_scipy_is_capped_and_followed_to_its_end(tmp_path):
    source = """
    import scipy.optimize

    def cost(x):
        time.sleep(0.05)
        c = tc.Circuit(1)
        c.rx(0, theta=x[0])
        return c.expectation_ps(z=[0]).real + x[1] ** 2

    def log(intermediate_result):
        print(intermediate_result.fun)

    options = {"maxiter": 60, "xatol": 0, "fatol": 0}
    print(scipy.optimize.minimize(cost, [1.0, 1.0], method="Nelder-Mead", callback=log, options=options).x)
    """
    for judge in judge_of(tmp_path, source, time_limit=1.0):
        same, shorter = judge(*FAST), judge(*FAST, "60", "50")
    assert (same.verdict, shorter.verdict) == ("equal", "different"), (same.reason, shorter.reason)
    assert (same.coverage.extent, same.coverage.iterations + same.coverage.further_iterations) == ("spot checks", 59)
