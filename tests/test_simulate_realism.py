"""The simulator against published values and real data, by the benchmark's own measures."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

benchmark = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "simulator.py")))


def test_healthy_eyes_match_the_published_means_and_sds():
    means, sds = np.array(list(benchmark.PUBLISHED.values())).T
    quadrants = benchmark.healthy_quadrants(200)
    np.testing.assert_allclose(quadrants.mean(axis=0), means, atol=4)
    np.testing.assert_allclose(quadrants.std(axis=0, ddof=1), sds, rtol=0.25)


def test_the_global_rnfl_varies_between_visits_as_published():
    assert benchmark.global_retest_sd(20) == pytest.approx(1.67, rel=0.25)


def test_glaucoma_eyes_span_the_real_sectors_and_their_correlations(data):
    real, simulated = benchmark.real_sectors(data, "glaucoma"), benchmark.simulated_sectors("glaucoma", 500)
    assert benchmark.spanned(real, simulated).min() > 0.93
    gaps = np.abs(benchmark.correlation_gaps(real, simulated))
    assert gaps.mean() < 0.1 and gaps.max() < 0.25


@pytest.mark.parametrize("pattern", ["disc", "wide", "macula"])
def test_maps_have_the_real_radial_profiles_and_spectra(data, pattern):
    """Each ring is within one SD of the real mean, and each octave to 4 cycles/mm within a factor of 1.5."""
    real_profiles, real_spectra = benchmark.map_statistics(benchmark.real_maps(data, pattern), pattern)
    profiles, spectra = benchmark.map_statistics(benchmark.simulated_maps(pattern, 24), pattern)
    assert (np.abs(profiles.mean(axis=0) - real_profiles.mean(axis=0)) < real_profiles.std(axis=0, ddof=1)).all()
    ratios = (spectra.mean(axis=0) / real_spectra.mean(axis=0))[:4]
    assert np.abs(np.log(ratios)).max() < np.log(1.5)


def test_fields_are_as_noisy_as_real_retests(data):
    real = benchmark.field_retest_sd(benchmark.real_retests(data))
    np.testing.assert_allclose(benchmark.field_retest_sd(benchmark.simulated_retests(40)), real, rtol=0.25)
