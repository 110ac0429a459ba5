"""The hyperparameters of a fine-tune. The defaults are those of `fast`."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from augray.config import format_1
from augray.recipes.base import Recipe

STEPS_PER_ROOT_IMAGE = 5  # 110 steps for 500 images, 610 for 15,000.

StepCount = Annotated[int, Field(ge=1, le=1_000_000)]


class FineTuneSettings(Recipe):
    steps: StepCount | Literal["auto"] | None = "auto"
    epochs: int | None = None  # Used if `steps` is None.
    batch_size: int = Field(30, ge=2, le=4096)  # BatchNorm cannot train on one image.
    head: Literal["probe", "new"] = "probe"
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    learning_rate: PositiveFloat | Literal["auto"] = "auto"
    head_factor: PositiveFloat = 5.0  # The head's learning rate, as a multiple of the backbone's.
    depth_decay: float = Field(0.8, gt=0, le=1)  # The learning rate of a depth, as a multiple of the next one's.
    frozen_depths: int = Field(1, ge=0, le=3)
    schedule: Literal["one_cycle", "constant"] = "one_cycle"
    weight_decay: NonNegativeFloat = 0.05
    label_smoothing: float = Field(0.0, ge=0, lt=1)  # It would train the backbone to undo a probe's confidence.
    jitter: float = Field(0.3, ge=0, le=0.9)
    averaging: float = Field(0.75, ge=0, le=1)  # The last fraction of the steps, whose weights are averaged.
    cuda_graph: bool = False

    @property
    def uses_groups(self) -> bool:
        return self.head == "probe"

    @property
    def augments_baseline(self) -> bool:
        return self.jitter > 0

    def dump_stored_fields(self) -> dict[str, Any]:
        fields = super().dump_stored_fields()
        return {
            key: value for key, value in fields.items() if (key, value) not in format_1.ADDED_FINE_TUNE_FIELDS.items()
        }

    def count_steps(self, original_count: int, row_count: int) -> int:
        """Only `epochs` depends on `row_count`, which includes the augmented images."""
        if self.steps == "auto":
            return round(STEPS_PER_ROOT_IMAGE * original_count**0.5)
        return self.steps or (self.epochs or 0) * max(1, row_count // self.batch_size)
