"""Small directory trees in the layouts in which the papers' datasets are distributed."""

import numpy as np
import pytest

from augray.config.data import SplitSpec
from augray.data.splits import make_splits
from tests.data.directory_fixtures import get_labels, make_paths, read_pixels, write_file, write_images

VIR = {"pattern": r"^class-(?P<label>\d{3})-sample-\d{3}(-\w+)?\.\w+$"}
BARKNET = {
    "pattern": r"^(?P<group>\d+_(?P<label>[A-Z]{3}))_.*(?<!NAME)\.jpg$",
    "leave_out": ["ERB", "PEG", "PID"],
    "min_side": 224,
}
GRAVITY_SPY = {
    "pattern": r"^[HL]1_(?P<id>[^_]+)_spectrogram_[\d.]+\.png$",
    "path_column": "gravityspy_id",
    "label_column": "label",
    "group_column": "gravityspy_id",
    "fold_column": "sample_type",
    "region": [105, 66, 671, 532],
}


@pytest.mark.parametrize("directory", ["resampled-to-8bit", "class-00{}"])
def test_vir_takes_labels_from_file_names(root, load_dataset, directory):
    paths = [
        f"{directory.format(label)}/class-00{label}-sample-{number:03}-8bit.png"
        for label in (1, 2)
        for number in range(1, 11)
    ]
    extra_path = paths[0].replace(".png", "(1).png")
    dataset = load_dataset(write_images(root, [*paths, extra_path], size=(41, 41), channels=1), size=224, **VIR)
    assert dataset.report.classes == {"001": 10, "002": 10}
    assert dataset.report.passed_over == {"not matching the pattern": [extra_path]}
    assert (dataset.preprocessing.size, dataset.is_grey) == (41, True)
    assert len(make_splits(dataset, SplitSpec(folds=10)).comparison) == 10


def test_barknet_groups_by_species_and_tree(root, load_dataset):
    format_path = "{0}/{1}_{0}_83_Nexus 5_20170607_134920_{2}.jpg".format
    expected_paths = [
        format_path(species, tree, crop) for species in ("MEL", "ORA") for tree in (41, 882) for crop in (1, 2)
    ]
    write_images(root, [*expected_paths, format_path("ERB", 7, 1), format_path("MEL", 41, "NAME")], size=(224, 300))
    write_images(root, [format_path("ORA", 41, 3)], size=(223, 300))
    dataset = load_dataset(root, **BARKNET)
    assert dataset.paths == expected_paths
    assert sorted(set(dataset.groups)) == ["41_MEL", "41_ORA", "882_MEL", "882_ORA"]
    for split in make_splits(dataset, SplitSpec(folds=2)).comparison:
        assert len({dataset.groups[row] for row in split.test_indices}) == 2


def test_bark_101_takes_labels_from_lists_and_drops_the_image_in_both(root, load_dataset):
    numbers = {"0": 0, "10": 1, "2": 2}
    lines = [f"{directory}/{number}.jpg {label}" for directory, label in numbers.items() for number in range(10)]
    dataset_directory = write_images(root / "Bark-101", [line.split()[0] for line in lines] + ["33/80217.jpg"])
    write_file(dataset_directory / "train.txt", "\n".join([*lines[::2], "33/80217.jpg 3"]))
    write_file(dataset_directory / "test.txt", "\n".join([*lines[1::2], "33/80217.jpg 3"]))
    write_file(dataset_directory / "info.txt", "About the data")
    write_file(dataset_directory / "2" / ".DS_Store", "x")
    dataset = load_dataset(root)
    splits = make_splits(dataset, SplitSpec())
    assert (get_labels(dataset)["10/0.jpg"], dataset.classes) == ("1", ("0", "1", "2", "3"))
    assert len(splits.refit.test_indices) == 16
    assert [path for path, fold in zip(dataset.paths, splits.assignment, strict=True) if fold == "dropped"] == [
        "33/80217.jpg"
    ]
    assert any('No training image of "3" remains' in note for note in splits.notes)


@pytest.mark.parametrize("directory", ["H1L1/{label}", "{label}/{role}", "{role}/{role}/{label}"])
def test_gravity_spy_joins_four_views_to_each_row_and_crops_the_axes(root, load_dataset, executor, directory):
    rows = ["event_time,ifo,gravityspy_id,label,sample_type,url1"]
    for role in ("train", "validation", "test"):
        for label in ("Blip", "Koi_Fish"):
            glitch = role[:2] + label[0]
            rows.append(f"1126259462.4,H1,{glitch},{label},{role},x")
            for duration in (0.5, 1.0, 2.0, 4.0):
                plot = np.full((600, 800), 255, np.uint8)
                plot[66:532, 105:671] = 8 * len(rows) + 2 * duration
                write_file(
                    root / directory.format(label=label, role=role) / f"H1_{glitch}_spectrogram_{duration}.png", plot
                )
    write_file(root / "trainingset_v1d1_metadata.csv", "\n".join(rows))
    dataset = load_dataset(root, **GRAVITY_SPY)
    split = make_splits(dataset, SplitSpec()).refit
    assert [
        {dataset.groups[row] for row in rows}
        for rows in (split.train_indices, split.validation_indices, split.test_indices)
    ] == [
        {"trB", "trK"},
        {"vaB", "vaK"},
        {"teB", "teK"},
    ]
    assert (len(dataset), dataset.classes) == (24, ("Blip", "Koi_Fish"))
    assert read_pixels(dataset, executor.store).max() < 255


def test_portraits_of_mixed_sizes_give_equal_folds(root, load_dataset):
    write_images(root, make_paths("High Renaissance", count=10, suffix="jpg"), size=(30, 48))
    write_images(root, make_paths("Ukiyo-e", count=10, suffix="JPEG"), size=(60, 40), channels=1)
    dataset = load_dataset(root)
    assert [len(split.test_indices) for split in make_splits(dataset, SplitSpec(folds=10)).comparison] == [2] * 10
