"""Estimate the false positive rate and power of the verdicts, and the bias of the shipped score, by simulation.

python -m benchmarks.simulations [--sweeps 1000] [--only false-positives|power|bias]
"""

import argparse
from dataclasses import fields

import numpy as np

from augray.analysis import METRICS
from tests.analysis.simulation import (
    SimulatedSweep,
    estimate_false_positive_rate,
    estimate_power,
    estimate_selection_bias,
)

TRAINING_NOISES = (0, 0.01, 0.02)
FALSE_POSITIVE_CASES = [
    *(
        (SimulatedSweep(groups=groups, training_noise=noise), "accuracy")
        for groups in (0, 10, 40)
        for noise in TRAINING_NOISES
    ),
    *(
        (SimulatedSweep(training_noise=0.01, classes=2, rarest_class_ratio=0.1), metric)
        for metric in METRICS
        if metric != "accuracy"
    ),
    (SimulatedSweep(training_noise=0.01, groups=10, uneven_groups=True), "accuracy"),
    (SimulatedSweep(training_noise=0.01, groups=10, single_label_groups=True, classes=2), "balanced_accuracy"),
    (SimulatedSweep(training_noise=0.01, groups=10, single_label_groups=True, classes=2), "auc"),
    (SimulatedSweep(training_noise=0.02, images=150), "accuracy"),
    (SimulatedSweep(images=300, accuracy=0.99), "accuracy"),
    (SimulatedSweep(training_noise=0.02, methods=1), "accuracy"),
    (SimulatedSweep(training_noise=0.02, methods=1, folds=2), "accuracy"),
    (SimulatedSweep(training_noise=0.02, methods=3, folds=2), "accuracy"),
    (SimulatedSweep(training_noise=0.02, repeats=3), "accuracy"),
    (SimulatedSweep(training_noise=0.02, replicates=3), "accuracy"),
    (SimulatedSweep(training_noise=0.02, replicates=3, folds=1), "accuracy"),
    (SimulatedSweep(training_noise=0.02, replicates=2, folds=1, methods=1), "accuracy"),
    (SimulatedSweep(training_noise=0.02, replicates=2, folds=1, methods=4), "accuracy"),
    (SimulatedSweep(replicate_noise=0.01, replicates=3), "accuracy"),
    (SimulatedSweep(training_noise=0.01, first_method_noise=0.04), "accuracy"),
    (SimulatedSweep(training_noise=0.01, first_method_noise=0.08), "accuracy"),
    # The screening of a search, which has folds also within a fixed split.
    *(
        (SimulatedSweep(methods=19, images=480, replicates=2, replicated_methods=6, replicate_noise=noise), "brier")
        for noise in TRAINING_NOISES
    ),
    (SimulatedSweep(replicates=2, replicated_methods=6, replicate_noise=0.01), "accuracy"),
    # Training noise that no fold or replicate resamples. For fine-tunes on a fixed split, the intervals assume it.
    (SimulatedSweep(training_noise=0.01, folds=1, trains_backbone=True), "accuracy"),
    (SimulatedSweep(replicate_noise=0.01), "accuracy"),
]
POWER_CASES = [
    SimulatedSweep(gains=(0.05,), training_noise=0.01),
    SimulatedSweep(gains=(0.05,), training_noise=0.01, accuracy=0.7),
    SimulatedSweep(gains=(0.05,), training_noise=0.01, methods=1),
    SimulatedSweep(gains=(0.05,), training_noise=0.01, methods=3, folds=2),
    SimulatedSweep(gains=(0.05,), training_noise=0.01, groups=40),
    SimulatedSweep(gains=(0.05,), training_noise=0.01, groups=10),
    SimulatedSweep(gains=(0.05,), training_noise=0.01, folds=1, replicates=3),
]
BIAS_CASES = [
    SimulatedSweep(training_noise=0.01),
    SimulatedSweep(training_noise=0.01, gains=(0.02, -0.03, -0.05)),
    SimulatedSweep(training_noise=0.01, gains=(0.02, -0.03, -0.05), groups=10),
    SimulatedSweep(
        gains=(0.02, -0.03, -0.05), folds=1
    ),  # No training noise, because the scored models are the shipped ones.
]


def describe_sweep(sweep: SimulatedSweep) -> str:
    values = {field.name: getattr(sweep, field.name) for field in fields(sweep)}
    return ", ".join(f"{name}={value}" for name, value in values.items() if value != getattr(SimulatedSweep, name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=1000, help="sweeps per case, of which the bias uses a fifth")
    parser.add_argument("--only", choices=["false-positives", "power", "bias"])
    options = parser.parse_args()
    print(f"Unless stated: {SimulatedSweep()}")
    if options.only in (None, "false-positives"):
        print(f"\nSweeps with a false verdict (5% has a standard error of {(0.0475 / options.sweeps) ** 0.5:.1%})")
        for sweep, metric in FALSE_POSITIVE_CASES:
            rate = estimate_false_positive_rate(sweep, options.sweeps, metric)
            print(f"{rate:6.1%}  {metric}: {describe_sweep(sweep)}", flush=True)
    if options.only in (None, "power"):
        print("\nSweeps in which the true gain is called `helps`")
        for sweep in POWER_CASES:
            print(f"{estimate_power(sweep, options.sweeps):6.1%}  {describe_sweep(sweep)}", flush=True)
    if options.only in (None, "bias"):
        print("\nReported accuracy minus accuracy on new images, in points, with its standard error")
        for sweep in BIAS_CASES:
            for name, errors in estimate_selection_bias(sweep, options.sweeps // 5).items():
                standard_error = 100 * errors.std() / np.sqrt(len(errors))
                print(
                    f"{100 * errors.mean():+6.2f} ± {standard_error:.2f}  {name}: {describe_sweep(sweep)}", flush=True
                )


if __name__ == "__main__":
    main()
