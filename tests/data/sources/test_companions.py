import pytest

from augray.data.sources.sample_index import COMPANIONS


def format_paths(layout):
    return [layout.format(label=label, number=number) for number, label in enumerate("aabb")]


@pytest.mark.parametrize(
    ("image_layout", "mask_layout"),
    [
        ("{label}/{number}.png", "{label}/{number}_mask.png"),
        ("{label}/x ({number}).png", "{label}/x ({number})_mask_1.png"),
        ("{label}/img_{number}.jpg", "{label}/mask_{number}.png"),
        ("{label}/{number}.jpg", "{label}/{number}_Segmentation.png"),
        ("{label}/{number}/image.png", "{label}/{number}/mask.png"),
        ("{label}/images/{number}.png", "{label}/masks/{number}.png"),
        ("images/{label}/{number}.jpg", "ground_truth/{label}/{number}.png"),
        ("{label}/{label}/{number}.png", "{label}/{label} GT/{number}.png"),
        ("{label}/{number}.png", "{label}_mask/{number}.png"),
        ("{label}/{number}.png", "masks/{number}.png"),
    ],
)
def test_masks_are_ignored_and_counted(build_index, image_layout, mask_layout):
    images, masks = format_paths(image_layout), format_paths(mask_layout)
    index = build_index(images + masks)
    assert (index.paths, index.ignored_paths[COMPANIONS]) == (images, masks)
    assert [sample.label for sample in index.samples] == list("aabb")


@pytest.mark.parametrize(
    "classes", [("mask", "no_mask"), ("mask", "bare"), ("face", "face_mask"), ("helmet", "mask", "glasses")]
)
def test_class_may_be_named_mask(build_index, classes):
    paths = [f"{label}/{number}.png" for label in classes for number in range(3)]
    assert build_index(paths).paths == sorted(paths)


def test_key_keeps_companions(build_index):
    paths = format_paths("{label}/{number}.png") + format_paths("{label}/{number}_mask.png")
    assert build_index(paths, keep_companions=True).paths == sorted(paths)


def test_bare_name_in_a_table_is_the_image_and_not_its_mask(build_index):
    paths = ["images/0.png", "images/1.png", "masks/0.png", "masks/1.png"]
    assert build_index(paths, {"labels.csv": "file,label\n0.png,a\n1.png,b\n"}).paths == paths[:2]
