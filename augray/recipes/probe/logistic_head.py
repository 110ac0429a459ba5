"""The head of a probe with a fixed penalty: logistic regression on standardized features, with soft labels.

With its preconditioner it is 15 times as fast as scikit-learn's, which also takes no soft labels.
"""

from collections.abc import Callable

import numpy as np

from augray.common.arrays import Floats, ShardedArray
from augray.recipes.softmax import compute_log_softmax
from augray.recipes.training import TrainingResult, TrainingSet

MAX_ITERATIONS = 200
TOLERANCE = 3e-5  # Stop when an iteration lowers the loss by less than this.
BLOCK_ROWS = 128  # A block stays in the CPU cache between the two matrix products of an iteration.
BIAS_INPUT = 10.0  # The bias is the weight of a constant feature, which is large so that its penalty is small.
MIN_STD_FRACTION = 0.02  # Of the median. Standardizing a nearly constant feature would amplify rounding errors.
LAST_DEPTH_SCALE = 0.4  # The last depth is the widest and the most specific to pretraining, and would dominate.
SKETCH_ROWS, SKETCH_RANK = 2048, 192
CURVATURE = 0.02  # A typical p(1 − p) of a fitted head. It affects only the rate of convergence.


def fit_logistic_head(
    data: TrainingSet, regularisation: float, *, balanced: bool = False, has_last_depth: bool = True
) -> TrainingResult:
    """Fit `weight` (classes, features) and `bias` (classes,) to `data.inputs`, shaped (rows, features).

    Args:
        data: Augmented rows share the weight of the originals, so they do not weaken the penalty.
        regularisation: The L2 penalty, relative to the summed loss of the originals.
        balanced: Whether each class has the same weight in the loss.
        has_last_depth: Whether the last of `data.feature_widths` is the backbone's last stage.
    """
    from scipy.optimize import minimize  # Slow to import, and planning imports this module.

    widths = data.feature_widths
    is_last_widest = len(widths) > 1 and widths[-1] > widths[-2]  # False for a transformer.
    inputs, mean, std = _standardize_features(data.inputs, widths[-1] if has_last_depth and is_last_widest else 0)
    targets = data.targets * data.compute_balancing_weights()[:, None] if balanced else data.targets
    targets = np.asarray(targets / len(targets), np.float32)
    penalty = regularisation / data.original_count
    precondition = _build_preconditioner(inputs, penalty)

    def compute_weights(parameters: np.ndarray) -> Floats:
        return precondition(parameters.reshape(inputs.shape[1], -1).astype(np.float32))

    def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights = compute_weights(parameters)
        loss, gradient = _compute_cross_entropy(inputs, targets, weights)
        loss += penalty / 2 * np.square(weights).sum(dtype=np.float64)
        return loss, precondition(gradient + penalty * weights).ravel().astype(np.float64)

    losses: list[float] = []
    solution = minimize(
        compute_objective,
        np.zeros(inputs.shape[1] * targets.shape[1]),
        jac=True,
        method="L-BFGS-B",
        callback=lambda intermediate_result: losses.append(intermediate_result.fun),
        options={"maxiter": MAX_ITERATIONS, "ftol": TOLERANCE},
    )
    weights = compute_weights(solution.x)
    weight = weights[:-1].T / std
    bias = BIAS_INPUT * weights[-1] - weight.astype(np.float64) @ mean
    head = {"weight": np.ascontiguousarray(weight), "bias": bias.astype(np.float32)}
    return TrainingResult(head, np.array(losses, np.float32), np.arange(1, len(losses) + 1))


def _standardize_features(features: ShardedArray | np.ndarray, last_depth_width: int) -> tuple[Floats, Floats, Floats]:
    """Return the only in-memory copy of the features, with a column for the bias, and their means and scales."""
    inputs = np.zeros((len(features), features.shape[1] + 1), np.float32)
    for start in range(0, len(inputs), 1024):
        inputs[start : start + 1024, :-1] = features[start : start + 1024]
    mean = inputs.mean(axis=0, dtype=np.float64).astype(np.float32)
    if not np.isfinite(mean).all():
        raise FloatingPointError("the features are not finite")
    inputs -= mean
    std = np.sqrt(np.einsum("ij,ij->j", inputs, inputs) / len(inputs))
    std = np.maximum(std, max(MIN_STD_FRACTION * np.median(std), 1e-4))
    std[features.shape[1] - last_depth_width :] /= LAST_DEPTH_SCALE
    inputs /= std
    inputs[:, -1] = BIAS_INPUT
    return inputs, mean[:-1], std[:-1]


def _build_preconditioner(inputs: Floats, penalty: float) -> Callable[[Floats], Floats]:
    """Approximate the inverse square root of the Hessian.

    A few directions hold most of the variance, and cost plain L-BFGS hundreds of iterations. A randomized sketch finds
    them in the time of a few iterations, and they are shrunk to the scale of the others.
    """
    sample = inputs[np.random.default_rng(0).permutation(len(inputs))[:SKETCH_ROWS]]
    rank = min(SKETCH_RANK, *sample.shape)
    basis = np.linalg.qr(sample.T @ (sample @ sample[:rank].T))[0]
    projected = sample @ basis
    variances, rotation = np.linalg.eigh(projected.T @ projected / len(sample))
    directions = basis @ rotation
    scales = (CURVATURE * np.maximum(variances, 0) + penalty) ** -0.5
    max_scale = scales.max()
    return lambda vectors: max_scale * vectors + directions @ ((scales - max_scale)[:, None] * (directions.T @ vectors))


def _compute_cross_entropy(inputs: Floats, targets: Floats, weights: Floats) -> tuple[float, Floats]:
    """Return the loss and its gradient. The targets of a row sum to its weight in the loss."""
    loss, gradient = 0.0, np.zeros_like(weights)
    for start in range(0, len(inputs), BLOCK_ROWS):
        block, block_targets = inputs[start : start + BLOCK_ROWS], targets[start : start + BLOCK_ROWS]
        log_probabilities = compute_log_softmax(block @ weights)
        loss -= float(np.vdot(block_targets, log_probabilities))
        gradient += block.T @ (np.exp(log_probabilities) * block_targets.sum(axis=1, keepdims=True) - block_targets)
    return loss, gradient
