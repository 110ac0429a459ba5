from types import SimpleNamespace

import numpy as np
import pytest

from augray.errors import InputError
from tests.data.directory_fixtures import get_labels, make_image, read_pixels


def test_cifar_10_is_downloaded_once_and_keeps_its_split(load_dataset, executor, monkeypatch, tmp_path):
    def download_dataset(directory, train, download):
        images = np.stack([make_image((train, number), (32, 32)) for number in range(4)])
        return SimpleNamespace(data=images, targets=[0, 1, 1, 0], classes=["airplane", "ship"])

    def raise_network_error(*arguments, **options):
        raise OSError("no route")

    monkeypatch.setenv("AUGRAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("torchvision.datasets.CIFAR10", raise_network_error)
    with pytest.raises(InputError, match=r"Put cifar-10-python\.tar\.gz in"):
        load_dataset("cifar10")
    monkeypatch.setattr("torchvision.datasets.CIFAR10", download_dataset)
    load_dataset("cifar10")
    monkeypatch.setattr("torchvision.datasets.CIFAR10", raise_network_error)
    dataset = load_dataset("cifar10")
    assert (dataset.report.roles, dataset.spec.path) == ({"train": 4, "test": 4}, "cifar10")
    assert list(get_labels(dataset).values()) == ["airplane", "ship", "ship", "airplane"] * 2
    assert np.array_equal(read_pixels(dataset, executor.store)[4:], download_dataset(None, False, False).data)
