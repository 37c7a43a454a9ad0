"""The A/B decision, with a fake clock."""

import itertools
import random

from tc_optimize.probes.timing.ab_test import MOST_PAIRS, Goal, Measurement, Timing, alternate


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


def test_a_gain_that_other_programs_may_have_caused_is_not_proven():
    def gain(before, after):
        return Goal().ratio([Timing(20, 0, 20, 1, foreign_load=before)], [Timing(10, 0, 10, 1, foreign_load=after)])

    assert gain(0, 0).is_gain and gain(0.5, 0.5).is_gain and gain(0, 0.5).is_gain
    assert not gain(0.5, 0).is_gain and gain(0.5, 0).estimate == gain(0, 0).estimate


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


def test_a_loop_that_can_end_early_is_extended_only_by_iterations_that_were_seen():
    timing = Timing(10, 4, 5, 1e9, projected=True, open_ended=True, open_pace=0.5)
    assert timing.extended(0, to_the_end=False) == timing
    further, whole = (timing.extended(100, to_the_end) for to_the_end in (False, True))
    assert (further.total, further.steady, further.open_ended, whole.open_ended) == (60, 55, True, False)
