"""Sweeps whose store keys must never change, as stored artifacts are found by key and methods are seeded by identity.

`python -m tests.formats.golden_keys` adds the missing cases to golden_keys.json. Delete a case only together with a
version increment of its method or recipe.
"""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from augray.common.hashing import compute_digest
from augray.config.resources import Node
from augray.config.sweep_file import read_sweep
from augray.executors.scheduler import find_missing_work
from augray.executors.threads import ThreadExecutor
from augray.methods import describe
from augray.pipeline import ingest_and_plan
from augray.planning.manifest_builder import build_manifest
from augray.publish.inference_costs import build_timing_tasks
from augray.storage.artifact_store import ArtifactStore
from augray.storage.manifest import Origin
from tests.sweeps import QUICK_SETTINGS

GOLDEN_FILE = Path(__file__).with_suffix(".json")
USER_CODE = """import augray


@augray.method
def darken(image, rng, minimum=0.5):
    return (image * rng.uniform(minimum, 1)).astype("uint8")
"""
FORMAT_1_CASES = {description.name: {"methods": description.name} for description in describe()} | {
    "composition": {"methods": "dihedral+dwt+mixup"},
    "parameters": {"methods": [{"dwt": {"wavelet": "db2"}}, {"app3": {"reading": "text"}}]},
    "user function": {"methods": [{"darken": {"minimum": 0.3}}], "code": "darken.py"},
    "probe options": {"recipe": {"name": "probe", "depths": [1, 3], "regularisation": 5, "balanced": True}},
    "probe views": {"views": "dihedral"},
    "probe fixed split": {"folds": None, "views": "mirror"},
    "fast": {"recipe": "fast"},
    "fast views": {"recipe": "fast", "steps": 7, "views": "flips"},
    "paper": {"recipe": "paper"},
    "paper steps": {"recipe": "paper", "steps": 7, "folds": None},
    "repeats": {"repeats": 2, "replicates": 2, "train_fraction": [0.5, 1], "seed": 3},
}
CASES = {name: {"format": 1} | settings for name, settings in FORMAT_1_CASES.items()} | {
    "format 2 probe": {"views": "mirror_zoom"},
    "format 2 fixed split": {"folds": None},
    "format 2 fast": {"recipe": "fast"},
}


def write_inputs(directory):
    """Write 36 colour images as BMP files, whose bytes depend on no compression library, and the user's code."""
    for index, pixels in enumerate(np.random.RandomState(0).randint(256, size=(36, 20, 20, 3)).astype(np.uint8)):
        path = directory / "images" / ("train" if index < 27 else "test") / f"class{index % 3}" / f"{index}.bmp"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    (directory / "darken.py").write_text(USER_CODE)


def compute_key_digests(directory, case):
    """Return one digest of all the keys of each artifact kind, and one of the trials' seeds."""
    settings = QUICK_SETTINGS | {"folds": 2, "methods": "dihedral"} | CASES[case]
    if "code" in settings:
        settings["code"] = directory / settings["code"]
    store = ArtifactStore(directory / "store")
    plan = ingest_and_plan(read_sweep(directory / "images", settings), ThreadExecutor(store), [Node(cpus=1)])
    manifest = build_manifest(plan, Origin(directory="", store=""))
    trials = [*plan.comparison_trials, *plan.refit_trials]
    nodes_by_stage = find_missing_work(trials, ArtifactStore(directory / "empty"))
    keys = {node.task.key for nodes in nodes_by_stage.values() for node in nodes}
    keys |= {task.key for task in build_timing_tasks(manifest)}
    keys |= {candidate.samples_key for candidate in manifest.candidates}
    keys_by_kind = defaultdict(list, seeds=[trial.seed for trial in trials])
    for key in sorted(keys):
        keys_by_kind[key.partition("/")[0]].append(key)
    return {kind: compute_digest(values)[:12] for kind, values in keys_by_kind.items()}


if __name__ == "__main__":
    golden = json.loads(GOLDEN_FILE.read_text())
    with tempfile.TemporaryDirectory() as directory:
        write_inputs(Path(directory))
        golden |= {case: compute_key_digests(Path(directory), case) for case in CASES if case not in golden}
    lines = [f"  {json.dumps(case)}: {json.dumps(digests)}" for case, digests in golden.items()]
    GOLDEN_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
