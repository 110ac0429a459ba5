from augray.methods.randomness import make_rng
from tests.methods.helpers import make_low_contrast_images, make_references


def test_distinct_sampling_repeats_only_if_the_class_is_too_small():
    references = make_references(make_low_contrast_images(8, 2), [0, 0, 1, 0, 0, 0, 0, 1])
    assert sorted(references.sample_same_class(3, make_rng(""), 5, distinct=True)) == [0, 1, 4, 5, 6]
    assert references.sample_same_class(2, make_rng(""), 5, distinct=True) == [7] * 5
