"""The A/B decision, with a fake clock."""

import itertools
import random

import pytest

from tc_optimize.probes.timing import MOST_PAIRS, Goal, Measurement, Timing, alternate


def clock(seconds, scatter, generator):
    return lambda: Timing(seconds * generator.lognormvariate(0, scatter), 1.0, 1.0, 1e9)


def race(before, after, scatter, seed):
    generator = random.Random(seed)
    return alternate([], [], clock(before, scatter, generator), clock(after, scatter, generator), Goal())


def test_equal_scripts_are_all_but_never_faster():
    assert sum(race(10, 10, 0.1, seed).gain.is_gain for seed in range(1000)) <= 10


def test_a_clock_without_noise_does_not_turn_a_trifle_into_a_gain():
    assert not race(10, 9.5, 0.0, 0).gain.is_gain


def test_a_clear_gain_takes_one_pair():
    measured = race(10, 3, 0.05, 0)
    assert measured.gain.is_gain
    assert measured.runs == (1, 1)


def test_a_modest_gain_is_usually_proven_by_more_pairs():
    races = [race(10, 7, 0.1, seed) for seed in range(200)]
    assert sum(measured.gain.is_gain for measured in races) > 160
    assert 1 < max(max(measured.runs) for measured in races) <= MOST_PAIRS


def test_a_loser_is_not_timed_again():
    assert race(10, 13, 0.02, 0).runs == (1, 1)


def test_the_sides_take_turns():
    order = []

    def side(name, seconds):
        return lambda: order.append(name) or Timing(seconds, 1, 1, 1)

    alternate([], [], side("before", 10), side("after", 8), Goal())
    assert len(order) > 4
    assert all(a != b for a, b in itertools.pairwise(order))


def test_break_even_and_expected_calls():
    before, after = [Timing(13, 2, 10, 1e9)] * 3, [Timing(16, 14, 1, 1e9)] * 3
    assert Measurement.of(before, after, Goal(script_calls=90)).break_even_calls == 120
    assert not Measurement.of(before, after, Goal(script_calls=90)).gain.is_gain
    assert Measurement.of(before, after, Goal(calls=9000, script_calls=90)).gain.is_gain
    assert Measurement.of(before, after, Goal("steady")).gain.is_gain


def test_a_loss_within_the_noise_has_no_break_even():
    before, after = [Timing(25, 20, 1.0, 1e9)], [Timing(8, 3, 1.1, 1e9)]
    assert Measurement.of(before, after, Goal(script_calls=200)).break_even_calls is None


def run_of(imports, rest):
    return [Timing(imports + rest, 1.0, 1.0, 1e9, imports=imports)]


def test_shorter_imports_are_proven_by_one_pair_and_get_no_credit_for_the_rest():
    before, lucky = run_of(3.0, 6.0), run_of(1.0, 5.0)
    assert not Goal().ratio(before, lucky).is_gain
    gain = Goal(only_imports=True).ratio(before, lucky)
    assert gain.is_gain
    assert gain.estimate == pytest.approx(9 / 7)


@pytest.mark.parametrize("after", [run_of(1.0, 8.5), run_of(3.0, 2.0), run_of(2.6, 5.5)])
def test_shorter_imports_lose_if_the_rest_takes_the_time_or_they_are_hardly_shorter(after):
    assert not Goal(only_imports=True).ratio(run_of(3.0, 6.0), after).is_gain
