"""The input of the analysis: held-out probabilities, and the labels, groups and splits of their images."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from augray.common.arrays import Floats, Indices
from augray.config.ensembles import ModelId
from augray.errors import IncompleteError, InputError, suggest_choice


@dataclass(frozen=True)
class HeldOut:
    """The image, repeat and fold of each prediction, concatenated over the splits. All repeats have the same images."""

    image_indices: Indices  # (predictions,), into the dataset
    repeats: Indices  # (predictions,)
    folds: np.ndarray  # (predictions,) of str

    @classmethod
    def from_single_split(cls, image_indices: Indices, fold: str) -> HeldOut:
        return cls(image_indices, np.zeros(len(image_indices), np.int64), np.full(len(image_indices), fold))

    def __len__(self) -> int:
        return len(self.image_indices)

    def __getitem__(self, indices: Indices) -> HeldOut:
        return HeldOut(self.image_indices[indices], self.repeats[indices], self.folds[indices])

    @cached_property
    def split_ids(self) -> Indices:
        return factorize_pairs(self.repeats, self.folds)

    @cached_property
    def indices_by_repeat(self) -> list[Indices]:
        return [np.flatnonzero(self.repeats == repeat) for repeat in np.unique(self.repeats)]

    @property
    def image_count(self) -> int:
        return len(self.indices_by_repeat[0])

    @property
    def fold_count(self) -> int:
        return len(np.unique(self.split_ids)) // len(self.indices_by_repeat)


@dataclass(frozen=True)
class CandidatePredictions:
    """The held-out probabilities of one candidate."""

    name: str
    baseline: str | None  # The candidate that this one is compared with. None if it is a baseline.
    shippable: bool
    probabilities: Floats  # (replicates, predictions, classes), in the order of `EvaluationData.held_out`
    validation_probabilities: Floats | None = None  # (replicates, validation images, classes), with a fixed split
    settings: Mapping[str, Any] = field(default_factory=dict)  # Additional columns of results.csv.
    trains_backbone: bool = True  # False if the recipe keeps the backbone frozen, which limits what a verdict implies.
    augments_baseline: bool = False  # True if the recipe jitters the images of every method.
    # The cost of each forward pass that its prediction takes, relative to one at 224 px. Equal keys are shared.
    passes: Mapping[Hashable, float] = field(default_factory=dict)


@dataclass(frozen=True)
class EvaluationData:
    """A sweep's predictions. `paths`, `labels`, `groups` and `split_group_ids` have one item per dataset image."""

    classes: Sequence[str]
    paths: Sequence[str]
    labels: Indices
    groups: Sequence[str]  # "" for an image without a declared group.
    split_group_ids: Indices  # Equal for images that are not independent, such as a patient's or duplicates.
    held_out: HeldOut
    validation_indices: Indices | None  # The validation images of a fixed split. None with cross-validation.
    candidates: tuple[CandidatePredictions, ...]
    positive: str | None = None  # The positive class of a binary problem. The default is the second class.

    @cached_property
    def true_labels(self) -> Indices:
        return self.labels[self.held_out.image_indices]

    @property
    def positive_label(self) -> int:
        return 1 if self.positive is None else self.classes.index(self.positive)

    @property
    def shippable_names(self) -> list[str]:
        return [candidate.name for candidate in self.candidates if candidate.shippable]

    def get_candidate(self, name: str) -> CandidatePredictions:
        candidates = self._candidates_by_name
        if name not in candidates:
            raise InputError(f'"{name}" is not a method of this sweep. {suggest_choice(name, candidates)}')
        return candidates[name]

    def count_passes(self, names: Iterable[str]) -> float:
        """Return the forward passes per image of an ensemble, each counted by its pixels relative to 224 px."""
        return sum({key: cost for name in names for key, cost in self.get_candidate(name).passes.items()}.values())

    @cached_property
    def _candidates_by_name(self) -> dict[str, CandidatePredictions]:
        return {candidate.name: candidate for candidate in self.candidates}

    def get_probabilities(self, model_id: ModelId) -> Floats:
        name, replicate = model_id
        probabilities = self.get_candidate(name).probabilities
        if not 0 <= replicate < len(probabilities):
            raise InputError(
                f'an ensemble needs replicate {replicate} of "{name}", which has only {len(probabilities)} '
                "(numbered from 0). Increase replicates, or remove the member from the ensemble."
            )
        return probabilities[replicate]

    def get_selection_data(self) -> EvaluationData:
        """Return the predictions that model selection may use: a fixed split's validation images, or else all folds."""
        if self.validation_indices is None:
            return self
        candidates = tuple(
            replace(candidate, probabilities=np.asarray(candidate.validation_probabilities))
            for candidate in self.candidates
        )
        held_out = HeldOut.from_single_split(self.validation_indices, "val")
        return replace(self, held_out=held_out, validation_indices=None, candidates=candidates)

    def iterate_splits(self) -> Iterator[tuple[Indices, EvaluationData]]:
        """Yield the indices of each split's predictions, and selection data that excludes the split's images.

        With cross-validation that is the other folds of the same repeat, because other repeats include those images.
        """
        if self.validation_indices is not None:
            yield np.arange(len(self.held_out)), self.get_selection_data()
            return
        for indices in self.held_out.indices_by_repeat:
            split_ids = self.held_out.split_ids[indices]
            for split_id in np.unique(split_ids):
                selection_indices = indices[split_ids != split_id]
                candidates = tuple(
                    replace(candidate, probabilities=candidate.probabilities[:, selection_indices])
                    for candidate in self.candidates
                )
                selection_data = replace(self, held_out=self.held_out[selection_indices], candidates=candidates)
                yield indices[split_ids == split_id], selection_data

    def check_predictions(self) -> None:
        """Raise an error if any prediction is missing or not finite, since omitting a member changes an ensemble."""
        check_positive_class(self.positive, self.classes)
        if not (self.held_out.fold_count > 1 if self.validation_indices is None else len(self.validation_indices)):
            raise InputError("no images are left for ensemble selection. Use 2 or more folds, or validation images.")
        for candidate in self.candidates:
            self._check_array(candidate.name, candidate.probabilities, len(self.held_out))
            if self.validation_indices is not None:
                self._check_array(candidate.name, candidate.validation_probabilities, len(self.validation_indices))
            if candidate.baseline is not None:
                self.get_candidate(candidate.baseline)

    def _check_array(self, name: str, probabilities: Floats | None, row_count: int) -> None:
        if probabilities is None or not len(probabilities) or probabilities.shape[1:] != (row_count, len(self.classes)):
            raise IncompleteError(f'"{name}" lacks some of its predictions. Rerun the sweep to compute them.')
        if not np.isfinite(probabilities).all():
            raise IncompleteError(f'"{name}" predicted NaN or infinity. Lower its learning rate, or remove it.')


def check_positive_class(positive: str | None, classes: Sequence[str]) -> None:
    """Raise `InputError` unless the setting `positive` is None or one of the class names `classes`."""
    if positive is not None and positive not in classes:
        raise InputError(f'positive: there is no class "{positive}". {suggest_choice(positive, classes)}')


def factorize_pairs(first: np.ndarray, second: np.ndarray) -> Indices:
    return factorize_values(factorize_values(first) * len(second) + factorize_values(second))


def factorize_values(values: np.ndarray) -> Indices:
    """Replace each distinct value by a consecutive ID from 0, in sorted order."""
    return np.unique_inverse(values).inverse_indices
