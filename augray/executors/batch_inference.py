"""Predict on a cluster with Ray Data. A row in is an image's index and location, and a row out adds its result."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import batched, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import ray
from rich.console import Console

from augray.config.resources import ResourceRequest, Resources
from augray.data import files
from augray.errors import IncompleteError
from augray.executors.cluster import Cluster
from augray.executors.connection import attach_to_cluster
from augray.executors.local_node import require_gpu
from augray.executors.progress import Progress
from augray.executors.ray_data import Row, map_blocks
from augray.executors.worker import apply_resource_limits
from augray.model import Ensemble, Prediction, Unreadable

IMAGES_PER_BLOCK = 256


def predict_on_cluster(ensemble: Ensemble, paths: Sequence[str], address: str) -> Iterator[Prediction | Unreadable]:
    """Yield results in order. The model is sent through Ray, and every node must be able to read `paths`."""
    with attach_to_cluster(address):
        # As bytes, because an Arrow string must be valid UTF-8 and a file name need not be.
        locations = (os.fsencode(files.make_absolute(path)) for path in paths)
        inputs = [{"index": index, "location": location} for index, location in enumerate(locations)]
        data_location = files.split_path(files.make_absolute(paths[0]))[0]
        cluster = Cluster(Resources(), Progress(Console(stderr=True)), data_location=data_location)
        cluster.check_new_nodes()
        nodes = cluster.list_nodes()
        request = ResourceRequest(gpus=int(cluster.resources.uses_gpu(nodes)))
        contents = {file: np.fromfile(file, np.uint8) for member in ensemble.members for file in member.files}
        function = partial(_predict_block, ray.put((ensemble, contents)), request)
        blocks = [list(block) for block in batched(inputs, IMAGES_PER_BLOCK)]
        outputs = map_blocks(
            function,
            blocks,
            request,
            request.count_slots(nodes),
            cluster,
            batch_size=IMAGES_PER_BLOCK,
            preserve_order=True,
        )
        for (index, path), row in zip_longest(enumerate(paths), outputs):
            if row is None or row["index"] != index:
                raise IncompleteError(f"predicting failed at {path} or soon after. Ray's message above has the cause.")
            if row["error"]:
                yield Unreadable(path, row["error"])
            else:
                probabilities = dict(zip(ensemble.classes, row["probabilities"], strict=True))
                yield Prediction(path, row["label"], probabilities[row["label"]], probabilities, row["was_trained_on"])


def _predict_block(model_ref: ray.ObjectRef, request: ResourceRequest, rows: list[Row]) -> list[Row]:
    apply_resource_limits(request)
    if request.gpus:
        require_gpu()
    results = _load_ensemble(model_ref).stream(os.fsdecode(row["location"]) for row in rows)
    for row, result in zip(rows, results, strict=True):
        if isinstance(result, Unreadable):
            row |= {"label": None, "probabilities": None, "was_trained_on": None, "error": result.cause}
        else:
            row |= {"label": result.label, "probabilities": [*result.probabilities.values()]}
            row |= {"was_trained_on": result.was_trained_on, "error": ""}
    return rows


@lru_cache(maxsize=1)
def _load_ensemble(model_ref: ray.ObjectRef) -> Ensemble:
    ensemble, contents = ray.get(model_ref)
    with TemporaryDirectory() as directory:
        local_paths = {file: Path(directory, f"{index}.safetensors") for index, file in enumerate(contents)}
        for file, content in contents.items():
            content.tofile(local_paths[file])
        ensemble = replace(ensemble, members=[member.relocate_files(local_paths.get) for member in ensemble.members])
        ensemble.predict([])  # Builds the network while its files exist.
    return ensemble
