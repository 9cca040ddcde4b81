import numpy as np
import pytest

from pymoo_trees.statistics.periodogram import strongest_wave

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("times", [np.arange(400.0), 1.7e9 + np.sort(RANDOM.uniform(0, 400, 400))])
@pytest.mark.parametrize("period", [2.3, 12, 150])
def test_a_wave_is_found_on_a_trend_at_even_and_uneven_times(times, period):
    wave = 2 * np.sin(2 * np.pi * (times - times[0]) / period + 1)
    values = wave + 0.3 * (times - times[0]) + 0.1 * np.random.default_rng(1).normal(size=400)
    found = strongest_wave(times, values, trend=times - times[0])
    assert 2 * np.pi / found.rate == pytest.approx(period, rel=0.01)
    np.testing.assert_allclose(found.amplitude * np.sin(found.rate * times + found.phase), wave, atol=0.1)


def test_noise_seldom_has_evidence():
    random = np.random.default_rng(2)
    evidence = [strongest_wave(random.uniform(0, 1, 60), random.normal(size=60)).evidence for _ in range(200)]
    assert 0 < np.mean(np.array(evidence) > 3) <= 0.1


def test_few_times_or_constant_values_show_no_wave():
    assert strongest_wave(np.arange(40.0) % 4, RANDOM.normal(size=40)) is None
    assert strongest_wave(np.arange(40.0), np.full(40, 3.0)) is None
