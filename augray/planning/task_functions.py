"""The functions that workers run. Each reads artifacts from the store and returns one."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from augray.common.arrays import Indices, ShardedArray
from augray.common.hashing import make_key
from augray.methods import Fit, Method, ReferenceSet, apply_operation
from augray.methods.preview import generate_samples
from augray.recipes import TrainingConfig
from augray.recipes.training import TrainingSet
from augray.storage.artifact_store import Artifact, ArtifactStore
from augray.storage.checkpoints import Checkpointer
from augray.storage.task_graph import RowSelection
from augray.storage.tasks import METRIC_REPORTER


@dataclass(frozen=True)
class StoredReferenceSet:
    images: RowSelection
    labels: Indices
    class_count: int

    def open_images(self, store: ArtifactStore) -> ReferenceSet:
        return ReferenceSet(self.images.open_array(store, "images"), self.labels, self.class_count)


def fit_method(store: ArtifactStore, *, fit: Fit, references: StoredReferenceSet) -> Artifact:
    return Artifact(fit.run(references.open_images(store)))


def augment_shard(
    store: ArtifactStore,
    *,
    source: RowSelection,
    references: StoredReferenceSet | None = None,
    fit_key: str | None = None,
    **arguments: Any,
) -> Artifact:
    output = apply_operation(
        images=source.open_array(store, "images")[:],
        references=references.open_images(store) if references else None,
        fitted=store.get(fit_key).arrays if fit_key else None,
        **arguments,
    )
    return Artifact({"images": output.images} | ({} if output.targets is None else {"targets": output.targets}))


def sample_method(
    store: ArtifactStore, *, method: Method, references: StoredReferenceSet, **arguments: Any
) -> Artifact:
    return Artifact({"images": generate_samples({"": method}, references.open_images(store), **arguments)[""]})


def train_model(
    store: ArtifactStore,
    *,
    config: TrainingConfig,
    training: Sequence[RowSelection],
    labels: Indices,
    group_ids: Indices | None,
    class_count: int,
    held_out: RowSelection | None,
    seed: int,
    checkpoint_key: str,
    checkpoint_seconds: float,
) -> Artifact:
    """Train on the originals and each operation's outputs in `training`. `held_out` has no labels here."""
    start_time = time.perf_counter()
    recipe, config = config.recipe, config.fetch_backbone(store)
    one_hot = np.eye(class_count, dtype=np.float32)[labels]
    metadata = store.get(training[0].keys[0]).metadata
    data = TrainingSet(
        ShardedArray.concatenate([rows.open_array(store, recipe.input_array) for rows in training]),
        np.concatenate([one_hot if (soft := rows.read_soft_labels(store)) is None else soft for rows in training]),
        original_count=len(labels),
        feature_widths=tuple(metadata.get("widths", ())),
        feature_scales=tuple(metadata.get("scales", ())),
        group_ids=group_ids,
    )
    result = recipe.train(config, data, seed, Checkpointer(store, checkpoint_key, checkpoint_seconds))
    if len(result.losses):
        METRIC_REPORTER.get()({"step": int(result.loss_steps[-1]), "loss": float(result.losses[-1])})
    probabilities = (
        recipe.predict(config, result.weights, held_out.open_array(store, recipe.input_array))
        if held_out
        else np.empty((0, class_count), np.float32)
    )
    # The key is a hash of the content, so a duplicate of this trial on another worker cannot replace these weights.
    weights_key = make_key("weights", result.weights)
    if not store.has(weights_key):
        store.put(weights_key, Artifact(result.weights))
    store.delete(checkpoint_key)
    return Artifact(
        {"probabilities": probabilities, "losses": result.losses, "loss_steps": result.loss_steps},
        {"weights": weights_key, "seconds": time.perf_counter() - start_time},
    )


def predict_views(
    store: ArtifactStore, *, config: TrainingConfig, trial_key: str, inputs_by_view: Mapping[int, RowSelection]
) -> Artifact:
    """Average a stored trial's held-out probabilities with those of other views."""
    trial, recipe = store.get(trial_key), config.recipe
    weights = store.get(trial.metadata["weights"]).arrays
    view_probabilities = [
        recipe.predict(config, weights, rows.open_array(store, recipe.input_array), view)
        for view, rows in inputs_by_view.items()
    ]
    return Artifact({"probabilities": np.mean([trial.arrays["probabilities"], *view_probabilities], axis=0)})
