"""Simulated sweeps whose true accuracies are known.

A model's margin on an image is a constant plus Gaussian noise of unit variance. The noise has three components: the
difficulty of the image, the interaction of the method with the image or its group, and noise specific to the model.
The prediction is correct if the margin is positive, so the constant `ndtri(accuracy)` gives exactly that accuracy.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from augray.analysis import METRICS, CandidatePredictions, EvaluationData, HeldOut, analyze_predictions
from augray.analysis.fusion import EnsembleWeights
from augray.analysis.metrics import score_replicates
from augray.analysis.verdicts import compare_with_baselines
from augray.config.ensembles import ShipRule


@dataclass(frozen=True)
class SimulatedSweep:
    methods: int = 12
    images: int = 1500
    classes: int = 3
    folds: int = 5  # 1 is a fixed split, with an additional `images // 3` validation images.
    repeats: int = 1
    replicates: int = 1
    replicated_methods: int = 0  # If set, only this many methods have `replicates`, as in a search.
    trains_backbone: bool = False
    groups: int = 0
    uneven_groups: bool = False
    single_label_groups: bool = False
    rarest_class_ratio: float = 1.0  # The size of the smallest class, relative to the largest.
    accuracy: float = 0.85
    gains: tuple[float, ...] = ()  # The true gains of the first methods. Those of the others are 0.
    training_noise: float = 0.0  # The standard deviation of one model's true accuracy.
    first_method_noise: float | None = None  # Overrides `training_noise` for the first method.
    replicate_noise: float = 0.0  # Like `training_noise`, but common to all folds of a replicate.

    def generate_data(self, seed):
        rng = np.random.default_rng(seed)
        is_fixed = self.folds == 1
        image_count = self.images + (self.images // 3 if is_fixed else 0)
        group_ids, labels = self._sample_images(rng, image_count)
        held_out, image_indices = self._split_images(rng, group_ids, labels)
        validation_indices = np.arange(self.images, image_count) if is_fixed else None
        if is_fixed:
            image_indices = np.concatenate([image_indices, validation_indices])
        split_ids = np.zeros(image_count, int) if is_fixed else held_out.split_ids

        def sample_noise(image_variance, group_variance):
            group_noise = (
                rng.normal(size=group_ids.max() + 1)[group_ids] if self.groups else rng.normal(size=image_count)
            )
            noise = image_variance**0.5 * rng.normal(size=image_count) + group_variance**0.5 * group_noise
            return noise[image_indices]

        difficulty = sample_noise(0.6, 0.1)
        competing_labels = (labels + rng.integers(1, self.classes, image_count))[image_indices] % self.classes
        candidates = []
        for index, gain in enumerate([0, *self.gains, *[0] * self.methods][: self.methods + 1]):
            noise = (
                self.first_method_noise if index == 1 and self.first_method_noise is not None else self.training_noise
            )
            accuracy = self.accuracy + gain + noise * rng.normal(size=(self.replicates, split_ids.max() + 1))
            accuracy += self.replicate_noise * rng.normal(size=(self.replicates, 1))
            margin = ndtri(accuracy.clip(0.01, 0.9999))[:, split_ids] + difficulty + sample_noise(0.12, 0.03)
            margin += 0.15**0.5 * rng.normal(size=margin.shape)
            probabilities = self._compute_probabilities(margin, labels[image_indices], competing_labels)
            if self.replicated_methods and not 1 <= index <= self.replicated_methods:
                probabilities = probabilities[:1]
            name = f"m{index}" if index else "none"
            settings = {"method": name, "recipe": "probe", "model": "resnet50.tv_in1k", "size": 112}
            validation = probabilities[:, len(held_out) :] if is_fixed else None
            candidates.append(
                CandidatePredictions(
                    name,
                    "none" if index else None,
                    True,
                    probabilities[:, : len(held_out)],
                    validation,
                    settings,
                    trains_backbone=self.trains_backbone,
                )
            )

        classes = tuple(f"class {label}" for label in range(self.classes))
        paths = [f"{image}.png" for image in range(image_count)]
        groups = [f"patient {group_id}" for group_id in group_ids] if self.groups else [""] * image_count
        return EvaluationData(
            classes, paths, labels, groups, group_ids, held_out, validation_indices, tuple(candidates)
        )

    def _sample_images(self, rng, image_count):
        class_weights = np.geomspace(1, self.rarest_class_ratio, self.classes)
        labels = rng.choice(self.classes, image_count, p=class_weights / class_weights.sum())
        if not self.groups:
            return np.arange(image_count), labels
        sizes = rng.lognormal(0, 1 if self.uneven_groups else 0, self.groups)
        group_ids = rng.choice(self.groups, image_count, p=sizes / sizes.sum())
        group_ids[: self.groups] = np.arange(self.groups)
        group_ids[self.images :] += self.groups
        return group_ids, group_ids % self.classes if self.single_label_groups else labels

    def _split_images(self, rng, group_ids, labels):
        if self.folds == 1:
            return HeldOut.from_single_split(np.arange(self.images), "test"), np.arange(self.images)
        first_images = np.unique(group_ids, return_index=True)[1]
        folds = []
        for _ in range(self.repeats):
            by_label = np.lexsort([rng.random(len(first_images)), labels[first_images]])
            folds.append((np.argsort(by_label) % self.folds)[group_ids])
        repeats, folds = np.repeat(np.arange(self.repeats), self.images), np.concatenate(folds)
        order = np.lexsort([folds, repeats])
        image_indices = order % self.images
        return HeldOut(image_indices, repeats[order], folds[order].astype(str)), image_indices

    def _compute_probabilities(self, margin, labels, competing_labels):
        odds = np.full((*margin.shape, self.classes), 0.1 / self.classes, np.float32)
        odds[:, np.arange(len(labels)), competing_labels] = 1
        odds[:, np.arange(len(labels)), labels] = np.exp(2.2 * margin)
        return odds / odds.sum(axis=2, keepdims=True)


def compare_candidates(data, metric="accuracy"):
    scores = {
        candidate.name: score_replicates(METRICS[metric], candidate.probabilities, data)
        for candidate in data.candidates
    }
    return compare_with_baselines(data, METRICS[metric], scores, ensembles={})


def estimate_false_positive_rate(sweep, sweep_count, metric="accuracy"):
    """Return the fraction of sweeps in which any method gets the verdict `helps` or `hurts`."""
    families = (compare_candidates(sweep.generate_data(seed), metric).values() for seed in range(sweep_count))
    return np.mean([any(comparison.verdict in ("helps", "hurts") for comparison in family) for family in families])


def estimate_power(sweep, sweep_count, metric="accuracy"):
    """Return the fraction of sweeps in which the first method gets the verdict `helps`."""
    return np.mean(
        [compare_candidates(sweep.generate_data(seed), metric)["m1"].verdict == "helps" for seed in range(sweep_count)]
    )


def estimate_selection_bias(sweep, sweep_count):
    """Return, by row, each sweep's reported accuracy minus the accuracy of the row's models on new images."""
    errors = {}
    for seed in range(sweep_count):
        result = analyze_predictions(sweep.generate_data(seed), metric="accuracy", ensembles={}, ship=ShipRule())
        new_data = replace(sweep, images=5000, groups=0, folds=5).generate_data(sweep_count + seed)
        top_row = result.method_rows[0]
        for name, row, weights in [
            ("shipped", result.get_row("shipped"), result.shipped),
            (
                "best_single",
                result.get_row("best_single"),
                EnsembleWeights.from_votes(result.get_row("best_single").members),
            ),
            ("top method", top_row, EnsembleWeights.from_votes([(top_row.name, 0)])),
        ]:
            true_accuracy = np.mean(weights.predict_probabilities(new_data).argmax(axis=1) == new_data.true_labels)
            errors.setdefault(name, []).append(row.scores["accuracy"] - true_accuracy)
    return {name: np.array(values) for name, values in errors.items()}


def analyze_sweep(data, metric="accuracy", **ship):
    members = [(candidate.name, 0) for candidate in data.candidates if candidate.baseline is not None]
    return analyze_predictions(data, metric=metric, ensembles={"all": members}, ship=ShipRule(**ship))


def replace_candidate(data, old_name, **changes):
    candidates = tuple(
        replace(candidate, **changes) if candidate.name == old_name else candidate for candidate in data.candidates
    )
    return replace(data, candidates=candidates)


SPECIAL_NAMES = ("<script>alert(1)</script>", "=1+1", "a'b", "50%_x", "$x$", "кошка", "[bold]a|b\\&", 'say "x",\ny')


def generate_special_name_data():
    """Return data whose class, file and method names are markup in HTML, CSV, Markdown, LaTeX or rich."""
    data = SimulatedSweep(
        methods=len(SPECIAL_NAMES), images=300, classes=len(SPECIAL_NAMES), gains=(0.12, -0.3)
    ).generate_data(0)
    for index, name in enumerate(SPECIAL_NAMES, start=1):
        data = replace_candidate(data, f"m{index}", name=name, settings={"method": name})
    paths = [f"{SPECIAL_NAMES[label]}/{image}.png" for image, label in enumerate(data.labels)]
    return replace(data, classes=SPECIAL_NAMES, paths=paths)
