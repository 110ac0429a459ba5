import json

import numpy as np
import onnx
import onnxruntime
import pytest

import augray
from augray.config.preprocessing import Preprocessing
from augray.data.decoding import decode
from augray.errors import IncompleteError, InputError
from augray.model import Ensemble, onnx_export
from augray.model.network import EnsembleNetwork


@pytest.fixture
def single_probe(saved_model):
    return Ensemble("abc", saved_model.members[:1])


def test_exported_file_reproduces_the_trials_at_any_batch_size(saved_model, tmp_path, capfd):
    path = tmp_path / "m.onnx"
    result = augray.export(saved_model.directory, path)
    assert capfd.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == list(result.files) == [path]
    assert "uint8 (batch, 24, 24, 1)" in str(result)
    onnx.checker.check_model(path)
    assert b"site-packages" not in path.read_bytes()

    session = onnxruntime.InferenceSession(path)
    metadata = {name: json.loads(value) for name, value in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata["classes"] == list(saved_model.save_arguments["classes"])
    for batch_size in (1, 7, 20):
        feed = {
            name: np.stack([decode(file, Preprocessing(**fields)) for file in saved_model.image_files[:batch_size]])
            for name, fields in metadata["preprocessing"].items()
        }
        probabilities, labels = session.run(["probabilities", "label"], feed)
        assert np.allclose(probabilities, saved_model.expected_probabilities[:batch_size], atol=1e-3)
        assert list(labels) == [metadata["classes"][index] for index in probabilities.argmax(axis=1)]


def test_large_weights_are_written_as_external_data(saved_model, single_probe, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_export, "MAX_EMBEDDED_BYTES", 1000)
    result = augray.export(single_probe, tmp_path / "m.onnx", saved_model.image_files[0].parent)
    assert [file.name for file in result.files] == ["m.onnx", "m.onnx.data"]
    assert result.image_count == 20
    assert [node.name for node in onnxruntime.InferenceSession(tmp_path / "m.onnx").get_inputs()] == ["images"]


def test_graph_that_fails_verification_is_not_written(saved_model, single_probe, tmp_path, monkeypatch):
    convert_network = onnx_export._convert_network

    def convert_with_wrong_temperature(network, *arguments):
        return convert_network(EnsembleNetwork(single_probe.members, 1.5, network.runtime), *arguments)

    monkeypatch.setattr(onnx_export, "_convert_network", convert_with_wrong_temperature)
    with pytest.raises(IncompleteError, match="differ from PyTorch's"):
        augray.export(single_probe, tmp_path / "m.onnx", saved_model.image_files)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("file_name", "images", "message"),
    [("m.txt", None, r"ends in \.onnx"), ("m.onnx", [], "no images"), ("m.onnx", ["missing.png"], r"missing\.png")],
)
def test_invalid_arguments_are_rejected(file_name, images, message, single_probe, tmp_path):
    with pytest.raises(InputError, match=message):
        augray.export(single_probe, tmp_path / file_name, images)
