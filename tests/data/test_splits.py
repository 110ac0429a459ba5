from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from augray.config.data import SplitSpec
from augray.data.dataset import Dataset
from augray.data.splits import make_splits, subsample_split
from augray.errors import InputError


def make_dataset(labels, groups=None, folds=None):
    classes, numbers = np.unique(list(labels), return_inverse=True)
    rows = np.arange(len(numbers))
    folds = list(folds or [""] * len(rows))
    return Dataset(
        classes=tuple(map(str, classes)),
        root="",
        paths=[f"{row}.png" for row in rows],
        labels=numbers,
        groups=[""] * len(rows) if groups is None else list(map(str, groups)),
        roles=[fold if fold in ("val", "test") else "train" for fold in folds],
        predefined_folds=folds,
        digests=[],
        exact_duplicate_ids=rows,
        near_duplicate_ids=rows,
        split_group_ids=rows if groups is None else np.unique(list(groups), return_inverse=True)[1],
        preprocessing=Mock(),
        native_size=1,
        report=Mock(),
        spec=Mock(),
    )


def repeat_indices(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


@given(st.lists(st.integers(6, 60), min_size=2, max_size=8), st.integers(2, 6), st.integers(0, 99))
def test_folds_partition_the_images_and_every_class_evenly(sizes, folds, seed):
    dataset = make_dataset(repeat_indices(sizes))
    splits = make_splits(dataset, SplitSpec(folds=folds, seed=seed)).comparison
    assert sorted(np.concatenate([split.test_indices for split in splits])) == list(range(len(dataset)))
    assert all(sorted([*split.train_indices, *split.test_indices]) == list(range(len(dataset))) for split in splits)
    counts = np.array([np.bincount(dataset.labels[split.test_indices]) for split in splits])
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 2


@given(st.lists(st.integers(1, 40), min_size=9, max_size=38), st.booleans(), st.integers(0, 99))
def test_no_group_is_separated_and_no_fold_is_empty(extra_sizes, mixed_labels, seed):
    sizes = [
        40
    ] * 12 + extra_sizes  # The test set can take every small group of a class, so each class gets 4 large ones.
    groups = repeat_indices(sizes)
    labels = (groups + np.where(mixed_labels & (groups > 14), np.arange(len(groups)) % 2, 0)) % 3
    splits = make_splits(make_dataset(labels, groups), SplitSpec(folds=3, repeats=2, test_fraction=0.15, seed=seed))
    test = splits.refit.test_indices
    for split in splits.comparison:
        group_sets = [set(groups[rows]) for rows in (split.train_indices, split.test_indices, test)]
        assert all(group_sets)
        assert sum(map(len, group_sets)) == len(sizes)
        assert set(labels[split.train_indices]) == {0, 1, 2}
        assert sorted([*split.train_indices, *split.test_indices]) == splits.refit.train_indices.tolist()


def test_grouped_folds_are_stratified():
    groups = repeat_indices(np.random.default_rng(0).integers(1, 12, 200))
    labels = (groups % 10 == 0).astype(int)
    for seed in range(5):
        for split in make_splits(make_dataset(labels, groups), SplitSpec(seed=seed)).comparison:
            assert labels[split.test_indices].mean() == pytest.approx(labels.mean(), abs=0.015)


def test_folds_depend_on_the_seed_and_not_on_the_repeat_count():
    dataset = make_dataset("ab" * 20)

    def get_test_indices(**settings):
        return [split.test_indices.tolist() for split in make_splits(dataset, SplitSpec(**settings)).comparison]

    assert get_test_indices(seed=1) == get_test_indices(seed=1) != get_test_indices(seed=2)
    assert get_test_indices(repeats=2)[:5] == get_test_indices() != get_test_indices(repeats=2)[5:]


def test_rare_class_error_names_the_class_and_the_fix():
    with pytest.raises(InputError, match=r'class "r" has 3 distinct images, too few for 5 folds\. Use --folds 3'):
        make_splits(make_dataset("a" * 9 + "rrr"), SplitSpec())
    with pytest.raises(InputError, match=r'class "r" has 1 group, too few for 2 folds\. Add images'):
        make_splits(make_dataset("aaarrr", "123444"), SplitSpec(folds=2))


def test_validation_set_is_sampled_from_training_independently_of_test_labels():
    roles = ["train"] * 41 + ["test"] * 10
    first, second = (
        make_splits(make_dataset("ab" * 20 + "c" + test, folds=roles), SplitSpec()) for test in ("a" * 10, "bc" * 5)
    )
    (split,) = first.comparison
    assert first.refit is split
    assert (len(split.train_indices), len(split.validation_indices), split.test_indices.tolist()) == (
        35,
        6,
        list(range(41, 51)),
    )
    assert 40 in split.train_indices  # The only image of its class.
    assert first.assignment == second.assignment


def test_folds_exclude_the_predefined_test_set():
    splits = make_splits(make_dataset("ab" * 6, folds=["train"] * 6 + ["val"] * 2 + ["test"] * 4), SplitSpec(folds=2))
    assert all(sorted([*split.train_indices, *split.test_indices]) == list(range(8)) for split in splits.comparison)
    assert (splits.refit.fold, splits.refit.test_indices.tolist()) == ("all", [8, 9, 10, 11])


@pytest.mark.parametrize(
    ("dataset", "settings", "message"),
    [
        (make_dataset("abab", "1231", ["train", "train", "test", "test"]), {}, r'1 group on both sides \("1"\)'),
        (make_dataset("abab", "1231", "0011"), {}, "1 group on both sides"),
        (make_dataset("aabb", folds="0111"), {}, 'Fold 1 contains every image of "b"'),
        (make_dataset("abab", folds=["train", "train", "test", "test"]), {}, "validation_fraction"),
        (make_dataset("abab", folds=["train", "train", "val", "test"]), {"repeats": 2}, "repeats"),
        (make_dataset("abab", folds=["train", "train", "val", "test"]), {"test_fraction": 0.2}, "predefined test set"),
    ],
)
def test_invalid_split_is_rejected(dataset, settings, message):
    with pytest.raises(InputError, match=message):
        make_splits(dataset, SplitSpec(**settings))


def test_subsampling_is_stratified_and_nested():
    dataset = make_dataset(repeat_indices([125, 50, 5]))
    split = make_splits(dataset, SplitSpec()).comparison[0]
    subsamples = [subsample_split(split, dataset, fraction, seed=0) for fraction in (0.1, 0.5, 1)]
    assert [np.bincount(dataset.labels[subsample.train_indices]).tolist() for subsample in subsamples] == [
        [10, 4, 1],
        [50, 20, 2],
        [100, 40, 4],
    ]
    assert all(set(smaller.train_indices) < set(larger.train_indices) for smaller, larger in pairwise(subsamples))
    assert np.array_equal(subsamples[0].test_indices, split.test_indices)


def test_test_fraction_leaves_each_class_one_group_per_fold():
    groups = repeat_indices([40, 40, 2, 2, 2, 2] * 2)
    splits = make_splits(make_dataset(groups // 6, groups), SplitSpec(test_fraction=0.15))
    assert (len(splits.comparison), set(groups[splits.refit.test_indices] // 6)) == (5, {0, 1})


def test_validation_folds_pool_training_and_validation_images_and_allow_a_rare_class():
    labels, roles = [0] * 6 + [1] * 5 + [2] + [0, 1, 2], ["train"] * 9 + ["val"] * 3 + ["test"] * 3
    splits = make_splits(make_dataset(labels, folds=roles), SplitSpec(validation_folds=3))
    assert sorted(np.concatenate([split.test_indices for split in splits.comparison])) == list(range(12))
    assert (splits.refit.train_indices.tolist(), splits.refit.test_indices.tolist()) == (list(range(12)), [12, 13, 14])
