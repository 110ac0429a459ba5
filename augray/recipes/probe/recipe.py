"""The settings, dependencies and costs of `probe`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, field_validator
from threadpoolctl import threadpool_limits

from augray.common.arrays import Floats, ImageBatch, Indices, ShardedArray
from augray.common.hashing import compute_digest, make_key
from augray.common.timing import count_timed_images, measure_seconds
from augray.networks.backbones import DEPTHS, Backbone, FeatureSpec
from augray.recipes.base import Recipe, TrainingConfig, TrialCost, TrialSpeed, register_recipe
from augray.recipes.probe.logistic_head import fit_logistic_head
from augray.recipes.ridge.head import fit_ridge_head
from augray.recipes.ridge.standardization import MAX_CACHED_BYTES
from augray.recipes.softmax import predict_with_head
from augray.recipes.training import Embedding, TrainingResult, TrainingSet
from augray.storage.artifact_store import Artifact, ArtifactStore
from augray.storage.checkpoints import Checkpointer
from augray.storage.task_graph import RowSelection, ShardRef, Stage, TaskNode
from augray.storage.tasks import Task

if TYPE_CHECKING:
    from torch import nn

    from augray.networks.inference import Runtime

EMBEDDING_VERSION = 1
MEAN_FEATURE_BYTES, RICH_FEATURE_BYTES = 16_000, 60_000  # Of one image in float32, for a typical backbone.
ROWS_PER_WORK = 100  # A head takes about as long on this many rows as a fine-tune on one image.
TIMED_ROW_COUNT = 2000


@register_recipe
class ProbeRecipe(Recipe):
    name: str = "probe"
    depths: tuple[Annotated[int, Field(ge=DEPTHS[0], le=DEPTHS[-1])], ...] = Field(DEPTHS, min_length=1)
    regularisation: PositiveFloat | Literal["auto"] = "auto"  # A number selects logistic regression on the means.

    input_array = "features"
    plans_views = True
    trains_on_gpu = False
    trains_backbone = False

    @field_validator("depths")
    @classmethod
    def _sort_depths(cls, depths: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(depths)))

    @property
    def feature_spec(self) -> FeatureSpec:
        return FeatureSpec(self.depths, is_rich=self.regularisation == "auto")

    @property
    def feature_bytes(self) -> int:
        return RICH_FEATURE_BYTES if self.feature_spec.is_rich else MEAN_FEATURE_BYTES

    @property
    def uses_groups(self) -> bool:
        return self.regularisation == "auto"

    def get_identity(self) -> dict[str, Any]:
        return super().get_identity() | {"embedding": self.get_embedding_identity()}

    def get_embedding_identity(self) -> dict[str, Any]:
        """Probes with equal embedding identities share their features."""
        pooling = {"pooling": "rich"} if self.feature_spec.is_rich else {}
        return {"depths": self.depths, "version": EMBEDDING_VERSION} | pooling

    def describe_layers(self) -> str:
        return f"to depth {self.depths[-1]}"

    def plan_input(
        self, config: TrainingConfig, source: ShardRef, image_indices: Indices, *, exact: bool, view: int
    ) -> ShardRef:
        backbone, image_count = config.backbone, len(image_indices)
        extractor = compute_digest(backbone.name, backbone.digest, self.get_embedding_identity(), config.size)
        key = make_key("features", extractor, exact, view, source.key, image_indices - source.image_indices[0])
        function = partial(self._embed_shard, config, source.select_rows(image_indices), exact, view)
        task = Task(
            key,
            function,
            image_count,
            f"embedding with {backbone.name}",
            image_cost=(config.size / self.default_cpu_size) ** 2,
        )
        artifact_bytes = image_count * self.feature_bytes // (1 if exact else 2)
        node = TaskNode(Stage.EMBED, task, artifact_bytes, (source.node,), can_use_gpu=True, cost_key=(config, exact))
        return ShardRef(node, image_indices)

    def estimate_cost(self, config: TrainingConfig, original_count: int, row_count: int, class_count: int) -> TrialCost:
        copy_bytes = 2 * row_count * self.feature_bytes
        memory_bytes = 2**30 + (min(copy_bytes, 2 * MAX_CACHED_BYTES) if self.feature_spec.is_rich else copy_bytes)
        return TrialCost(row_count / ROWS_PER_WORK, memory_bytes, class_count * self.feature_bytes)

    def measure_speed(self, config: TrainingConfig, examples: TrainingSet, threads: int) -> TrialSpeed:
        images = examples.inputs[np.arange(count_timed_images(config.size)) % len(examples.inputs)]
        with threadpool_limits(1):
            seconds = {exact: measure_seconds(partial(self.embed, config, images, exact)) for exact in (False, True)}
        width, class_count = sum(self.embed(config, images[:1], exact=False).widths), examples.targets.shape[1]
        rng = np.random.default_rng(0)
        targets = np.eye(class_count, dtype=np.float32)[rng.integers(class_count, size=TIMED_ROW_COUNT)]
        features = rng.normal(size=(TIMED_ROW_COUNT, width)) + targets @ rng.normal(size=(class_count, width)) / 8
        with threadpool_limits(threads):
            head_seconds = measure_seconds(
                partial(self.train, config, TrainingSet(features.astype(np.float32), targets, len(targets) // 4), 0), 1
            )
        return TrialSpeed(
            per_work=head_seconds * ROWS_PER_WORK / TIMED_ROW_COUNT,
            per_input={exact: value / len(images) for exact, value in seconds.items()},
        )

    def train(
        self, config: TrainingConfig, data: TrainingSet, seed: int, checkpointer: Checkpointer | None = None
    ) -> TrainingResult:
        if self.regularisation == "auto":
            return fit_ridge_head(data, balanced=self.balanced)
        has_last_depth = DEPTHS[-1] in self.depths
        return fit_logistic_head(data, self.regularisation, balanced=self.balanced, has_last_depth=has_last_depth)

    def predict(
        self,
        config: TrainingConfig,
        weights: Mapping[str, np.ndarray],
        inputs: ShardedArray | ImageBatch,
        view: int = 0,
    ) -> Floats:
        return predict_with_head(weights, inputs)  # The features are already those of `view`.

    @classmethod
    def build_predictor(
        cls, backbone: Backbone, source_size: int, size: int, members: Sequence[tuple[Self, Path]], runtime: Runtime
    ) -> nn.Module:
        from augray.recipes.probe.network import ProbeNetwork

        heads = [(recipe.feature_spec, file) for recipe, file in members]
        return ProbeNetwork(backbone, source_size, size, heads, runtime)

    def build_untrained(self, backbone: Backbone, source_size: int, size: int, runtime: Runtime) -> nn.Module:
        from augray.recipes.probe.network import Embedder

        return Embedder(backbone, source_size, size, self.feature_spec, runtime)

    def embed(self, config: TrainingConfig, images: ImageBatch, exact: bool, view: int = 0) -> Embedding:
        from augray.recipes.probe.network import embed_images

        return embed_images(config.backbone, config.size, self.feature_spec, images, exact=exact, view=view)

    def _embed_shard(
        self, config: TrainingConfig, source: RowSelection, exact: bool, view: int, store: ArtifactStore
    ) -> Artifact:
        """Soft labels are copied to the features, so that a head never needs the augmented pixels."""
        images = source.open_array(store, "images")[:]
        features, widths, scales = self.embed(config.fetch_backbone(store), images, exact, view)
        targets = source.read_soft_labels(store)
        arrays = {"features": features} | ({} if targets is None else {"targets": targets})
        return Artifact(arrays, {"widths": widths, "scales": scales})
