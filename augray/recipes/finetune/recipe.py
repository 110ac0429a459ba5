"""The recipes `fast` and `paper`, which differ only in their defaults."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from augray.common.arrays import Floats, ImageBatch, ShardedArray
from augray.networks.backbones import PAPER_MODEL, Backbone
from augray.recipes.base import FORWARD_PASSES_PER_WORK, TrainingConfig, TrialCost, TrialSpeed, register_recipe
from augray.recipes.finetune.settings import FineTuneSettings, StepCount
from augray.recipes.ridge.head import MAX_VALIDATED_IMAGES
from augray.recipes.training import TrainingResult, TrainingSet
from augray.storage.checkpoints import Checkpointer

if TYPE_CHECKING:
    from torch import nn

    from augray.networks.inference import Runtime

ACTIVATION_BYTES_PER_PIXEL = 1700  # Of a ResNet-50, whose weights take 100 MB.


class FineTuneRecipe(FineTuneSettings):
    def describe_duration(self) -> str:
        if self.steps == "auto":
            return ""
        return f" for {self.steps} steps" if self.steps else f" for {self.epochs} epochs"

    def estimate_cost(self, config: TrainingConfig, original_count: int, row_count: int, class_count: int) -> TrialCost:
        weight_bytes = config.backbone.file.stat().st_size
        activation_bytes = self.batch_size * config.size**2 * ACTIVATION_BYTES_PER_PIXEL * max(1, weight_bytes / 1e8)
        memory_bytes = 2**31 + 6 * weight_bytes + int(activation_bytes)  # With gradients and the optimizer's state.
        probe_work = min(original_count, MAX_VALIDATED_IMAGES) / FORWARD_PASSES_PER_WORK if self.head == "probe" else 0
        return TrialCost(
            self.count_steps(original_count, row_count) * self.batch_size + probe_work, memory_bytes, weight_bytes
        )

    def measure_speed(self, config: TrainingConfig, examples: TrainingSet, threads: int) -> TrialSpeed:
        from augray.recipes.finetune.network import measure_speed

        return measure_speed(self, config, examples, threads)

    def train(
        self, config: TrainingConfig, data: TrainingSet, seed: int, checkpointer: Checkpointer | None = None
    ) -> TrainingResult:
        from augray.recipes.finetune.network import fine_tune

        return fine_tune(self, config, data, seed, checkpointer)

    def predict(
        self,
        config: TrainingConfig,
        weights: Mapping[str, np.ndarray],
        inputs: ShardedArray | ImageBatch,
        view: int = 0,
    ) -> Floats:
        from augray.recipes.finetune.network import predict_probabilities

        return predict_probabilities(config, weights, inputs, view)

    @classmethod
    def build_predictor(
        cls, backbone: Backbone, source_size: int, size: int, members: Sequence[tuple[Self, Path]], runtime: Runtime
    ) -> nn.Module:
        from augray.recipes.finetune.network import load_classifier

        return load_classifier(backbone, source_size, size, members[0][1], runtime)

    def build_untrained(self, backbone: Backbone, source_size: int, size: int, runtime: Runtime) -> nn.Module:
        from augray.recipes.finetune.network import load_classifier

        return load_classifier(backbone, source_size, size, None, runtime)


@register_recipe
class FastRecipe(FineTuneRecipe):
    name: str = "fast"
    epochs: None = None

    default_copies = 16  # The number of steps is fixed, so more copies cost no training time.


@register_recipe
class PaperRecipe(FineTuneRecipe):
    name: str = "paper"
    steps: StepCount | Literal["auto"] | None = None
    epochs: int | None = Field(20, ge=1, le=10_000)
    head: Literal["probe", "new"] = "new"
    optimizer: Literal["adamw", "adam", "sgd"] = "sgd"
    learning_rate: PositiveFloat | Literal["auto"] = 1e-3
    head_factor: PositiveFloat = 20.0
    depth_decay: float = Field(1.0, gt=0, le=1)
    frozen_depths: int = Field(0, ge=0, le=3)
    schedule: Literal["one_cycle", "constant"] = "constant"
    weight_decay: NonNegativeFloat = 1e-4
    jitter: float = Field(0.0, ge=0, le=0.9)
    averaging: float = Field(0.0, ge=0, le=1)

    default_model = PAPER_MODEL
    default_cpu_size = 64

    @model_validator(mode="before")
    @classmethod
    def _replace_epochs_with_steps(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {"epochs": None} if fields.get("steps") else fields
