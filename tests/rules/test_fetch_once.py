import pytest

from tc_optimize.rewriters.rules.loops import defer_transfers, fetch_once, scan_steps

from support.rule_harness import Study

SOURCE = """
@K.jit
def step(p, rate):
    c = tc.Circuit(1)
    c.rx(0, theta=p[0])
    e = K.real(c.expectation_ps(z=[0]))
    return p + rate * e, e


start = jnp.array([0.1, 0.2])
step(start, 0.1)


def trains():
    p, history = start, []
    for i in range(300):
        p, e = step(p, 0.01)
        history.append(float(e))
        if i % 100 == 0:
            print(i, e)
    print(p.block_until_ready(), history[-1])


def follows_a_schedule():
    p = start
    for i in range(259):
        p, e = step(p, 0.1 / (1 + i))
    print(p, e)


def stops_early():
    p, history = start, []
    for i in range(300):
        p, e = step(p, 0.01)
        history.append(e.item())
        if e < 0.5:
            break
    print(i, p)


def adapts_its_rate():
    p, rate = start, 0.1
    for i in range(200):
        p, e = step(p, rate)
        rate = 0.1 * float(e)
    print(p)


def lends_its_rate():
    p, rate = start, np.array(0.1)
    for i in range(200):
        p, e = step(p, rate)
        np.multiply(rate, 0.5, out=rate)
    print(p)


def prints_each_step():
    p = start
    for i in range(20):
        p, e = step(p, 0.1)
        print(f"{i} {K.numpy(e):.6f}")
        if i % 7 == 0:
            print(p)


def prints_what_changes_in_place():
    p, seen = start, np.zeros(1)
    for i in range(20):
        p, e = step(p, 0.1)
        seen[0] = i
        print(seen, e)


def reads_its_history():
    p, history = start, []
    for i in range(20):
        p, e = step(p, 0.1)
        history.append(float(e))
        if i == 10:
            print(history)


def reads_entries():
    values, e = step(start, 0.1)
    print([float(values[i]) for i in range(2)], [x.item() for x in values], f"{values[0]:.5f}")


def computes_with_entries():
    values, e = step(start, 0.1)
    print(float(values[0]), values * 2)


trains(), follows_a_schedule(), stops_early(), adapts_its_rate(), prints_each_step(), reads_its_history()
prints_what_changes_in_place(), reads_entries(), computes_with_entries(), lends_its_rate()
"""

SCANS = {
    "trains": "in_chunks(lambda p: step(p, 0.01), (p,), (0,), itertools.repeat(()), 150)",
    "follows_a_schedule": "((0.1 / (1 + i),) for i in range(259)), 130)",
    "stops_early": "p, e = next(step_results)",
}
DEFERRED = {
    "trains": "history = [float(e) for e in history]",
    "prints_each_step": 'later(lambda i, e: print(f"{i} {K.numpy(e):.6f}"), i, e)',
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("host"), scan_steps.RULE, SOURCE)


@pytest.mark.parametrize("case", SCANS)
def test_steps_are_scanned(study, case):
    assert SCANS[case] in study.after(case)


@pytest.mark.parametrize("case", ["adapts_its_rate", "lends_its_rate", "prints_each_step"])
def test_feedback_and_short_loops_are_not_scanned(study, case):
    assert not study.proposals(case)


def test_scans_keep_the_numbers(study):
    study.assert_same_numbers(SCANS)


@pytest.fixture(scope="module")
def deferring(study):
    return study.under(defer_transfers.RULE)


@pytest.mark.parametrize("case", DEFERRED)
def test_transfers_are_deferred(deferring, case):
    assert DEFERRED[case] in deferring.after(case)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("stops_early", "decides the branch"),
        ("prints_what_changes_in_place", "different an iteration later"),
        ("reads_its_history", "before the loop has ended"),
    ],
)
def test_some_transfers_stay(deferring, case, reason):
    assert reason in deferring.reasons(case)


def test_entries_are_fetched_once(study):
    fetching = study.under(fetch_once.RULE)
    assert "values = jax.device_get(values)" in fetching.after("reads_entries")
    assert not fetching.proposals("computes_with_entries")


def test_the_same_lines_come_in_the_same_order(study):
    both = study.under(defer_transfers.RULE)
    both.found += study.under(fetch_once.RULE).found
    both.assert_same_numbers([*DEFERRED, "reads_entries"])
