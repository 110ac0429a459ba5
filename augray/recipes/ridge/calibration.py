"""Turn the scores of ridge regression into logits, by an affine map that is fitted to left-out scores.

A full matrix also undoes the masking of a class that lies between others, to which least squares is prone.
"""

import numpy as np

from augray.common.arrays import Floats
from augray.recipes.softmax import compute_log_softmax

PRIOR_GAIN = 8.0  # From scores to logits, on typical data.
MIN_GAIN = 1.0
GAIN_PENALTY = 0.2
OFFSET_PENALTY = 1.0
# The matrix is the gain times a mixing matrix. Without signal, left-out scores are biased against their own class.
# The gain is then low, so this penalty on the distance from the identity keeps the mixing from reversing the classes.
MIXING_PENALTY = 60.0


def fit_calibration(scores: np.ndarray, targets: Floats, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `matrix` (classes, classes) and `offsets` (classes,) for the logits `scores @ matrix + offsets`."""
    from scipy.optimize import Bounds, minimize  # Slow to import, and planning imports this module.

    class_count = targets.shape[1]
    penalties = np.repeat([GAIN_PENALTY, OFFSET_PENALTY, MIXING_PENALTY], [1, class_count, class_count**2])
    prior = np.concatenate([[PRIOR_GAIN], np.zeros(class_count), np.eye(class_count).ravel()])

    def split_parameters(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        return parameters[0], parameters[1 : class_count + 1], parameters[class_count + 1 :].reshape(class_count, -1)

    def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        gain, offsets, mixing = split_parameters(parameters)
        log_probabilities = compute_log_softmax(scores @ (gain * mixing) + offsets)
        logit_gradient = weights[:, None] * (np.exp(log_probabilities) - targets)
        matrix_gradient = scores.T @ logit_gradient
        gradients = [[np.vdot(matrix_gradient, mixing)], logit_gradient.sum(axis=0), gain * matrix_gradient.ravel()]
        loss = penalties @ np.square(parameters - prior) / 2 - np.vdot(weights[:, None] * targets, log_probabilities)
        return loss, np.concatenate(gradients) + penalties * (parameters - prior)

    bounds = Bounds(np.append(MIN_GAIN, np.full(len(prior) - 1, -np.inf)))
    options = {"ftol": 1e-7, "maxiter": 200}
    solution = minimize(compute_objective, prior, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    gain, offsets, mixing = split_parameters(solution.x)
    return gain * mixing, offsets
