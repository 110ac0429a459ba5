import numpy as np
import pytest

from augray.data.similarity import find_candidate_pairs, make_thumbnail
from tests.data.directory_fixtures import make_image, write_file


def test_images_that_share_only_a_layout_are_distinct(root, load_dataset):
    rng, layout = np.random.default_rng(0), np.asarray(make_image(0, (96, 96), 1))
    for number in range(6):
        write_file(
            root / f"noise/{number}.png", (layout + rng.normal(0, 14, layout.shape)).clip(0, 255).astype(np.uint8)
        )
        marked = np.array(make_image(1, (96, 96)))
        marked[12 * number + 2 : 12 * number + 7, 40:45] = 255
        write_file(root / f"defect/{number}.png", marked)
        write_file(root / f"blank/{number}.png", np.full((96, 96), 100 + number, np.uint8))
    assert len(set(load_dataset(root).split_group_ids)) == 18


def test_candidate_pair_count_is_linear_in_the_number_of_similar_images():
    noise = np.random.default_rng(0).integers(0, 2, (2000, 16, 16), np.uint8)
    assert 2000 <= len(find_candidate_pairs(make_thumbnail(make_image(0)) + noise)) <= 9 * 2000


@pytest.mark.parametrize("pixels", [np.full((40, 40), 9, np.uint8), np.eye(6, dtype=np.uint8) * 200])
def test_blank_and_tiny_images_are_duplicates_only_with_identical_pixels(root, load_dataset, pixels):
    for path, values in {"a/0.png": pixels, "a/0.bmp": pixels, "b/0.png": pixels + 1}.items():
        write_file(root / path, values)
    assert load_dataset(root).split_group_ids.tolist() == [0, 0, 1]
