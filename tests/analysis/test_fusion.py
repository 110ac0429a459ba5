import numpy as np
import pytest

from augray.analysis.fusion import EnsembleWeights, fit_temperature


@pytest.mark.parametrize("temperature", [0.4, 1, 3])
def test_fitted_temperature_inverts_known_distortion(temperature):
    rng = np.random.default_rng(0)
    calibrated = rng.dirichlet([0.5] * 4, 20_000)
    labels = (rng.random((len(calibrated), 1)) > calibrated.cumsum(axis=1)).sum(axis=1)
    distorted = calibrated**temperature / (calibrated**temperature).sum(axis=1, keepdims=True)
    assert fit_temperature(distorted, labels, len(labels)) == pytest.approx(temperature, rel=0.03)


@pytest.mark.parametrize("confidence", [0.7, 0.9999])
def test_calibrated_confidence_stays_below_one_without_errors(confidence):
    probabilities = np.tile([confidence, 1 - confidence], (48, 1))
    weights = EnsembleWeights([(("none", 0), 1)], fit_temperature(probabilities, np.zeros(48, int), 48))
    assert weights.fuse_probabilities([probabilities])[0, 0] == pytest.approx(0.98, abs=0.001)
