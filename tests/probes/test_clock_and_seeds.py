"""The clock excuses only its own readings, and both scripts get the same seeds."""

import pytest

from support.verdicts import judge_of

STAMPED = """
import datetime, os, random, timeit, uuid

def fresh():
    return int(datetime.datetime.now().timestamp() * 1e6) % 2**32

start = time.time()
number = fresh() + os.getpid()
rng = np.random.default_rng(number)
random.seed()
angle = rng.uniform() + random.random() + uuid.uuid4().int % 7 + os.urandom(1)[0]
for step in range(12):
    angle += 0.1 * polarization(angle)
    if step % 10 == 9:
        print(f"[{datetime.datetime.now()}] {number} step {step}: {angle:.3f} {time.time() - start:.1f} s")
np.save(f"{time.time_ns()}.npy", [[angle, time.perf_counter() - start, timeit.timeit("pass", number=1)]])
"""
TIMER = ("start = time.time()", "time.monotonic(); start = time.time(); time.monotonic()")
FLIPPED = ("angle += 0.1", "angle -= 0.1")


@pytest.fixture(scope="module")
def stamped(tmp_path_factory):
    yield from judge_of(tmp_path_factory.mktemp("stamped"), STAMPED)


@pytest.mark.parametrize(
    ("expected", "edits"),
    [
        ("equal", TIMER),
        ("different", FLIPPED),
        ("different", TIMER + FLIPPED),
        ("different", (*TIMER, "step {step}", "step {step + 1}")),
        ("different", (*TIMER, "[[angle,", "[[1.000001 * angle,")),
    ],
)
def test_time_stamps_and_seeds_from_the_time_hide_nothing(stamped, expected, edits):
    verification = stamped(*edits)
    assert verification.verdict == expected, verification.reason


def test_a_number_that_differs_in_every_run_widens_no_neighbour(tmp_path):
    source = """
    import functools
    real_clock = functools.partial(time.time_ns)
    print(polarization(0.3), 1 + real_clock() % 99_999_989 / 1e8)
    """
    for judge in judge_of(tmp_path, source):
        right, wrong = judge("0.3", "0.1 + 0.2"), judge("print(", "print(1.0001 * ")
    assert (right.verdict, wrong.verdict) == ("equal", "different")
    assert "differ from run to run" in right.caveat


def test_a_seed_that_cannot_be_repeated_leaves_the_results_unverified(tmp_path):
    source = """
    import functools
    rng = np.random.default_rng(functools.partial(time.time_ns)())
    print(polarization(0.3), polarization(rng.uniform()))
    """
    for judge in judge_of(tmp_path, source):
        verification = judge("rng.uniform()", "2 * rng.uniform()")
    assert (verification.verdict, "another seed" in verification.reason) == ("unverified", True)


def test_a_number_that_changes_only_now_and_then_is_no_difference(tmp_path):
    (tmp_path / "load").write_text("0.5")
    for judge in judge_of(tmp_path, f"print(polarization(0.3), open({str(tmp_path / 'load')!r}).read())"):
        assert judge().verdict == "equal"
        (tmp_path / "load").write_text("0.7")
        assert judge("0.3", "0.1 + 0.2").verdict == "equal"
