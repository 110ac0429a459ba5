import csv
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from augray.errors import InputError
from augray.methods import apply_operation
from augray.methods.export import sanitize_file_names, write_augmented_images
from tests.methods.helpers import PATHS, make_method, make_methods, make_photos, make_references


def read_labels(directory):
    with (directory / "labels.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_written_images_and_labels_match_apply_operation(tmp_path):
    references, methods = make_references(make_photos(6, 12)), make_methods("none", "app10", "cutmix")
    assert write_augmented_images(methods, references, ["cat", "dog"], PATHS, PATHS, tmp_path, 3) == 6 * (1 + 3 + 2)
    assert len(list(tmp_path.glob("*/*/*.png"))) == 36
    expected = apply_operation(
        methods["cutmix"],
        1,
        references.images,
        seed=3,
        replicate=0,
        digests=PATHS,
        paths=PATHS,
        references=references,
        reference_indices=np.arange(6),
    )
    for number, row in enumerate(read_labels(tmp_path / "cutmix")[6:]):
        assert (row["path"], row["source"]) == (f"{row['label']}/{number}-2.png", PATHS[number])
        np.testing.assert_array_equal(Image.open(tmp_path / "cutmix" / row["path"]), expected.images[number])
        np.testing.assert_allclose([float(row["p:cat"]), float(row["p:dog"])], expected.targets[number], atol=1e-6)
    assert [row["p:dog"] for row in read_labels(tmp_path / "none")] == ["0", "1"] * 3


def test_failed_export_overwrites_nothing_and_leaves_no_partial_directory(tmp_path):
    def write_images(methods, output_directory=tmp_path):
        write_augmented_images(
            methods, make_references(make_photos(6, 8)), ["a", "b"], PATHS, PATHS, output_directory, 0
        )

    (tmp_path / "dwt").write_text("existing")
    with pytest.raises(InputError, match="dwt already exists"):
        write_images(make_methods("dihedral", "dwt"))
    with pytest.raises(InputError, match="cannot write to"):
        write_images(make_methods("dihedral"), tmp_path / "dwt")
    with pytest.raises(InputError, match="failed on"):
        write_images({"broken": make_method(lambda image: 1 / 0)})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("dwt", "existing")]


def test_unsafe_names_cause_no_path_traversal_or_formula_injection(tmp_path):
    classes, paths = ["../up", "=1+1", "A", "a", "labels.csv", "犬"], [f"={row}/same.png" for row in range(6)]
    write_augmented_images(
        {"../m": make_method("contour")},
        make_references(make_photos(6, 8, channels=1), range(6)),
        classes,
        paths,
        paths,
        tmp_path / "out",
        0,
    )
    (directory,) = (tmp_path / "out").iterdir()
    assert (
        len({path.parent.name.lower() for path in directory.glob("*/*.png")}) == len(list(tmp_path.rglob("*.png"))) == 6
    )
    rows = read_labels(directory)
    assert [row["label"] for row in rows] == ["../up", "'=1+1", "A", "a", "labels.csv", "犬"]
    assert not any(cell.startswith("=") for row in rows for cell in (*row, *row.values()))


@given(st.lists(st.text(max_size=200) | st.sampled_from(["a", "A", "a_2", "..", "nul", "é", "e\u0301"]), max_size=8))
def test_sanitized_names_are_unique_visible_and_valid(names):
    sanitized = sanitize_file_names(names)
    assert len({unicodedata.normalize("NFC", name).casefold() for name in sanitized}) == len(names)
    assert all(name and name[0] != "." and not {*name} & {*"/\\\0"} and len(name.encode()) < 200 for name in sanitized)
    assert "nul" not in sanitized
