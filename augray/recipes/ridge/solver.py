"""Weighted ridge regression by conjugate gradients, in bounded memory."""

from collections.abc import Callable

import numpy as np

from augray.common.arrays import Floats
from augray.recipes.ridge.standardization import StandardizedRows

MAX_SAMPLED_ROWS = 3072  # Up to this many rows, the preconditioner is exact and one iteration suffices.
UNSPANNED_FRACTION = 0.1  # Of a row's squared norm, outside the sample's span. It affects only the convergence rate.
MAX_ITERATIONS = 60
TOLERANCE = 1e-3  # Stop when an iteration lowers the loss by less than this fraction.


def solve_ridge(rows: StandardizedRows, targets: Floats, weights: Floats, penalty: float) -> tuple[Floats, list[float]]:
    """Return the coefficients, shaped (columns, classes), and the mean loss after each iteration."""
    weights = weights[:, None]
    precondition = _build_preconditioner(rows, weights, penalty)
    residual = rows.sum_products(lambda _, selection: weights[selection] * targets[selection])
    solution, direction = np.zeros_like(residual), np.zeros_like(residual)
    previous_norms = np.ones(targets.shape[1], np.float32)
    loss, losses = float((weights * targets**2).sum(dtype=np.float64)), []

    def multiply_hessian(vectors: Floats) -> Floats:
        return rows.sum_products(lambda block, selection: weights[selection] * (block @ vectors)) + penalty * vectors

    for _ in range(MAX_ITERATIONS):  # Each class has its own step sizes.
        preconditioned = precondition(residual)
        norms = (residual * preconditioned).sum(axis=0)
        direction = preconditioned + _divide(norms, previous_norms) * direction
        product = multiply_hessian(direction)
        steps = _divide(norms, (direction * product).sum(axis=0))
        solution += steps * direction
        residual -= steps * product
        decrease, previous_norms = float(steps @ norms), norms
        loss -= decrease
        losses.append(loss / float(weights.sum()))
        if decrease < TOLERANCE * loss:
            break
    return solution, losses


def _build_preconditioner(rows: StandardizedRows, weights: Floats, penalty: float) -> Callable[[Floats], Floats]:
    """Invert the Hessian of a sample of the rows by the Woodbury identity, up to a factor."""
    from scipy.linalg import cho_factor, cho_solve  # Slow to import, and planning imports this module.

    row_count = rows.shape[0]
    indices = np.sort(np.random.default_rng(0).permutation(row_count)[:MAX_SAMPLED_ROWS])
    sample = rows.read_rows(indices)
    sample *= np.sqrt(weights[indices] * np.float32(row_count / len(indices)))
    # The rows outside the sample add curvature in the directions that it does not span.
    shift = penalty + UNSPANNED_FRACTION * float(weights.sum()) * (1 - len(indices) / row_count) / len(indices)
    factor = cho_factor((sample @ sample.T) + shift * np.eye(len(sample)), overwrite_a=True, check_finite=False)

    def precondition(vectors: Floats) -> Floats:
        return vectors - sample.T @ cho_solve(factor, sample @ vectors, check_finite=False).astype(np.float32)

    return precondition


def _divide(numerators: Floats, denominators: Floats) -> Floats:
    """A class without images has a residual of zero, and so needs no step."""
    return numerators / np.maximum(denominators, np.finfo(np.float32).tiny) * (denominators > 0)
