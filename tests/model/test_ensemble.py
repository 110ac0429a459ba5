import itertools

import cloudpickle
import numpy as np
import PIL.Image
import pytest

from augray.errors import InputError
from augray.model import Prediction, Unreadable, ensemble_of, load
from augray.networks.architectures import FeatureExtractor


def test_probabilities_match_those_of_the_trials(saved_model, ensemble):
    files, expected = saved_model.image_files, saved_model.expected_probabilities
    assert np.ptp(expected, axis=0).min() > 0.05
    assert np.allclose(ensemble.predict_proba(files), expected, atol=1e-4)
    assert np.allclose(ensemble.predict_proba(files[7]), expected[7:8], atol=1e-4)


def test_predictions_for_a_directory_have_paths_labels_and_training_flags(saved_model, ensemble):
    files, expected = saved_model.image_files, saved_model.expected_probabilities
    predictions = ensemble.predict(files[0].parent)
    expected_labels = [ensemble.classes[index] for index in expected.argmax(axis=1)]
    assert [prediction.path for prediction in predictions] == list(map(str, files))
    assert [prediction.label for prediction in predictions] == expected_labels
    assert np.allclose([prediction.confidence for prediction in predictions], expected.max(axis=1), atol=1e-4)
    assert [prediction.was_trained_on for prediction in predictions] == [True] * 12 + [False] * 8


@pytest.mark.parametrize("index", [0, 1, 3], ids=["grey", "colour", "16-bit"])
def test_every_input_type_gives_the_same_probabilities(index, saved_model, ensemble):
    file = saved_model.image_files[index]
    with PIL.Image.open(file) as image:
        array = np.array(image)
        inputs = [str(file), file.read_bytes(), image, array, np.stack([array] * 2), np.array([str(file)])]
        probabilities = ensemble.predict_proba(iter(inputs))
    assert probabilities.shape == (7, 3)
    assert np.allclose(probabilities, saved_model.expected_probabilities[index], atol=1e-4)


def test_lazily_loaded_pil_image_can_be_repeated(saved_model, ensemble):
    with PIL.Image.open(saved_model.image_files[1]) as image:
        assert np.allclose(ensemble.predict_proba([image] * 20), saved_model.expected_probabilities[1], atol=1e-4)


def test_unreadable_image_is_yielded_by_stream_and_raised_by_predict(saved_model, ensemble, tmp_path):
    files, truncated_file = saved_model.image_files, tmp_path / "truncated.png"
    truncated_file.write_bytes(files[0].read_bytes()[:200])
    results = list(ensemble.stream([truncated_file, files[5], tmp_path / "missing.png", b"text", files[6]]))
    assert [type(result) for result in results] == [Unreadable, Prediction, Unreadable, Unreadable, Prediction]
    assert np.allclose(list(results[4].probabilities.values()), saved_model.expected_probabilities[6], atol=1e-4)
    with pytest.raises(InputError, match=r"truncated\.png: "):
        ensemble.predict([truncated_file])
    with PIL.Image.open(truncated_file) as image, pytest.raises(InputError, match="<image 0>: "):
        ensemble.predict(image)


def test_empty_input_gives_no_rows(ensemble):
    assert ensemble.predict_proba([]).shape == (0, 3)


def test_unsupported_input_type_is_rejected(ensemble):
    with pytest.raises(InputError, match="cannot predict from int"):
        ensemble.predict([3])


def test_stream_prefetches_a_bounded_number_of_inputs(saved_model, ensemble):
    read_counter = itertools.count()
    next(ensemble.stream(saved_model.image_files[0] for _ in zip(range(10_000), read_counter, strict=False)))
    assert next(read_counter) < 600


def test_probes_share_one_forward_pass(saved_model):
    batch_sizes = []
    probes = ensemble_of("abc", [saved_model.members[0]] * 10)
    (extractor,) = (module for module in probes._network.modules() if isinstance(module, FeatureExtractor))
    extractor.register_forward_hook(lambda _, inputs, __: batch_sizes.append(len(inputs[0])))
    probes.predict(saved_model.image_files[:3])
    assert batch_sizes == [3]


def test_low_precision_probabilities_are_close_to_float32(saved_model):
    probabilities = load(saved_model.directory, low_precision=True).predict_proba(saved_model.image_files)
    assert np.allclose(probabilities, saved_model.expected_probabilities, atol=0.05)


def test_ensemble_can_be_pickled_after_predicting(saved_model, ensemble):
    expected = ensemble.predict_proba(saved_model.image_files[0])
    unpickled = cloudpickle.loads(cloudpickle.dumps(ensemble))  # It repacks its weights, which can change the last bit.
    np.testing.assert_allclose(unpickled.predict_proba(saved_model.image_files[0]), expected, atol=1e-6)
