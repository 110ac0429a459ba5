import pytest

from augray.config.sweep_file import serialize_sweep, validate_sweep
from augray.errors import InputError
from tests.sweeps import load_digit_images, write_image_directory


@pytest.mark.parametrize("metric", ["sensitivity", "specificity"])
def test_binary_metric_requires_the_positive_class_unless_the_names_are_conventional(make_plan, tmp_path, metric):
    images, labels = load_digit_images(classes=(0, 1))
    directory = write_image_directory(tmp_path / "named", images, [("defective", "sound")[label] for label in labels])
    with pytest.raises(InputError, match=r'--positive\) to "defective" or "sound"'):
        make_plan(directory, methods="none", metric=metric)
    assert make_plan(directory, methods="none", metric=metric, positive="defective").sweep.positive == "defective"
    assert make_plan(write_image_directory(tmp_path / "numbered", images, labels), methods="none", metric=metric)


def test_sweep_file_of_images_under_8_px_is_valid(make_plan, tmp_path):
    images, labels = load_digit_images()
    plan = make_plan(write_image_directory(tmp_path / "tiny", images[:, 1:7, 1:7], labels), augment_size=None)
    assert validate_sweep(serialize_sweep(plan.sweep)).augment_size == 6


@pytest.mark.parametrize(
    "settings",
    [
        {"methods": [{"app3": {"views": "mirror"}}, {"dwt": {"name": "app3:views"}}]},
        {"methods": "app3", "views": "mirror", "ensembles": {"app3:views": ["none", "app3"]}},
    ],
)
def test_name_of_a_views_row_cannot_be_reused(make_plan, settings):
    with pytest.raises(InputError, match="app3:views"):
        make_plan(**settings)


@pytest.mark.parametrize(("fraction_count", "message"), [(5000, "at most 100"), (100, "limit is 20,000")])
def test_too_many_fractions_are_rejected_before_the_data_are_read(make_plan, fraction_count, message):
    fractions = [(index + 1) / fraction_count for index in range(fraction_count)]
    with pytest.raises(InputError, match=message):
        make_plan("missing_directory", train_fraction=fractions, replicates=20)
