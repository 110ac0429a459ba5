import json
import shutil
import subprocess
import sys

import pytest

from augray.errors import InputError
from augray.networks.backbones import find_backbone
from tests.sweeps import TINY_MODEL


@pytest.mark.usefixtures("tiny_backbone")
def test_cached_backbone_is_found_without_output_sockets_or_heavy_imports():
    script = f"""
import sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(event))
import augray.model, augray.recipes.ridge.head
from augray.networks.backbones import find_backbone
find_backbone({TINY_MODEL!r})
print(*{{"torch", "timm", "pandas", "sklearn", "scipy"}} & set(sys.modules), end="")
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


def test_untagged_and_prefixed_names_resolve_to_the_same_backbone(tiny_backbone):
    assert find_backbone("test_resnet") == find_backbone(f"timm/{TINY_MODEL}") == tiny_backbone


@pytest.mark.parametrize(
    ("name", "suggestion"),
    [("resnet50.tv_in1", '"resnet50.tv_in1k"'), ("resnett50", '"resnet50"'), ("../../?", "Name a timm model")],
)
def test_unknown_model_is_rejected_with_a_suggestion(name, suggestion):
    with pytest.raises(InputError, match=f"unknown model.*{suggestion}"):
        find_backbone(name)


def test_offline_cache_miss_suggests_local_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"not cached.*`weights`"):
        find_backbone(TINY_MODEL)


def test_architecture_of_a_local_file_comes_from_model_file_name_or_config(tiny_backbone, tmp_path):
    weights_file = shutil.copy(tiny_backbone.file, tmp_path / "custom.safetensors")
    with pytest.raises(InputError, match="cannot tell which architecture"):
        find_backbone(str(weights_file))
    backbones = [
        find_backbone(TINY_MODEL, weights_file),
        find_backbone(str(shutil.copy(tiny_backbone.file, tmp_path / f"{TINY_MODEL}.safetensors"))),
    ]
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "test_resnet"}))
    backbones.append(find_backbone(str(weights_file)))
    assert {(backbone.name, backbone.digest) for backbone in backbones} == {(tiny_backbone.name, tiny_backbone.digest)}


def test_weights_of_another_architecture_are_rejected(tiny_backbone):
    with pytest.raises(InputError, match='does not hold the weights of a "test_convnext'):
        find_backbone("test_convnext", tiny_backbone.file)


@pytest.mark.parametrize(
    ("file_name", "message"), [("w.pth", "is a pickle.*save_file"), ("w.safetensors", "not a complete safetensors")]
)
def test_pickled_or_truncated_weights_are_rejected(file_name, message, tiny_backbone, tmp_path):
    (tmp_path / file_name).write_bytes(tiny_backbone.file.read_bytes()[:-1])
    with pytest.raises(InputError, match=message):
        find_backbone(TINY_MODEL, tmp_path / file_name)


def test_download_accepts_a_hub_timeout_of_years(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    assert find_backbone(TINY_MODEL).file.is_relative_to(tmp_path)
