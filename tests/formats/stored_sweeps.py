"""Each stored sweep is pruned, and lacks MLflow's files and the pretrained backbone, which the hub has."""

import json
import shutil
from pathlib import Path

from augray.networks.backbones import find_backbone
from augray.storage.artifact_store import ArtifactStore, make_backbone_key
from tests.sweeps import TINY_MODEL

FORMAT_DIRECTORIES = sorted(path for path in Path(__file__).parent.iterdir() if path.name.isdecimal())


def copy_stored_sweep(source, directory):
    shutil.copytree(source, directory)
    backbone = find_backbone(TINY_MODEL)
    ArtifactStore(directory / "store").put_file(make_backbone_key(backbone.digest), backbone.file)
    for name in json.loads((directory / "model" / "model.json").read_text())["files"]:
        if not (directory / "model" / name).exists():
            shutil.copyfile(backbone.file, directory / "model" / name)
    return directory
