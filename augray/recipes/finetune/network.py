"""The PyTorch side of a fine-tune: a whole trial, its predictions and its timing."""

from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from threadpoolctl import threadpool_limits

from augray.common.arrays import Floats, ImageBatch, ShardedArray
from augray.common.timing import count_timed_images, measure_seconds
from augray.networks.architectures import build_classifier, build_scaler
from augray.networks.backbones import Backbone
from augray.networks.inference import InferenceModel, Runtime, build_frozen_classifier, run_in_batches
from augray.networks.views import apply_view
from augray.recipes.base import TrainingConfig, TrialSpeed
from augray.recipes.finetune.settings import FineTuneSettings
from augray.recipes.finetune.trainer import Trainer
from augray.recipes.training import TrainingResult, TrainingSet
from augray.storage.checkpoints import Checkpointer
from augray.storage.tasks import METRIC_REPORTER

STEPS_PER_CHECK = 10  # Between reads of the loss, each of which synchronizes a GPU.
MAX_CURVE_POINTS = 60
TIMED_STEP_COUNT = 2


def fine_tune(
    settings: FineTuneSettings, config: TrainingConfig, data: TrainingSet, seed: int, checkpointer: Checkpointer | None
) -> TrainingResult:
    """Run or resume a trial. On a CPU, the result depends only on the arguments and the number of threads."""
    trainer = get_trainer(settings, config.backbone, config.size, data.inputs.shape[1:], data.targets.shape[1])
    trainer.reset_trial(data, seed, checkpointer.load_state() if checkpointer else None)
    while trainer.step < trainer.step_count:
        loss = trainer.run_steps(STEPS_PER_CHECK)
        if not np.isfinite(loss):
            raise FloatingPointError(
                f"training diverged: non-finite loss by step {trainer.step}. Lower `learning_rate`."
            )
        METRIC_REPORTER.get()({"step": trainer.step, "loss": loss})
        if checkpointer and trainer.step < trainer.step_count and checkpointer.is_due():
            checkpointer.save_state(trainer.get_state())
    weights = trainer.get_weights()
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise FloatingPointError("training diverged: non-finite weights at the last step. Lower `learning_rate`.")
    windows = np.array_split(trainer.losses.cpu().numpy(), min(trainer.step_count, MAX_CURVE_POINTS))
    return TrainingResult(weights, np.array([window.mean() for window in windows]), np.cumsum([*map(len, windows)]))


@lru_cache(maxsize=1)  # A worker's consecutive trials reuse the network, and on a GPU its captured step.
def get_trainer(
    settings: FineTuneSettings, backbone: Backbone, size: int, image_shape: tuple[int, ...], class_count: int
) -> Trainer:
    network = build_classifier(backbone.name, size, class_count, backbone.file, has_probe_head=settings.head == "probe")
    return Trainer(build_scaler(backbone.name, image_shape[0], size), network, settings)


def predict_probabilities(
    config: TrainingConfig, weights: Mapping[str, np.ndarray], images: ShardedArray | ImageBatch, view: int = 0
) -> Floats:
    runtime = Runtime.detect(exact=True)
    tensors = {name: torch.tensor(array) for name, array in weights.items()}
    model = build_frozen_classifier(config.backbone.name, images.shape[1], config.size, tensors, runtime)
    probabilities = run_in_batches(
        lambda batch: model(apply_view(batch, view)).softmax(1), images, config.size, runtime
    )
    if not np.isfinite(probabilities).all():
        raise FloatingPointError("the trained network gives non-finite probabilities. Lower `learning_rate`.")
    return probabilities


def load_classifier(
    backbone: Backbone, source_size: int, size: int, weights_file: Path | None, runtime: Runtime
) -> InferenceModel:
    """Without `weights_file`, load the pretrained backbone with an untrained head."""
    weights = (
        load_file(weights_file)
        if weights_file
        else build_classifier(backbone.name, size, 2, backbone.file).state_dict()
    )
    return build_frozen_classifier(backbone.name, source_size, size, weights, runtime)


def measure_speed(
    settings: FineTuneSettings, config: TrainingConfig, examples: TrainingSet, threads: int
) -> TrialSpeed:
    is_cpu = Runtime.detect(exact=True).device == "cpu"  # There, the time per image hardly depends on the batch size.
    image_count = count_timed_images(config.size) if is_cpu else 256
    settings = settings.model_copy(
        update={"steps": 3 * TIMED_STEP_COUNT, "batch_size": min(settings.batch_size, image_count)}
    )
    trainer = get_trainer(settings, config.backbone, config.size, examples.inputs.shape[1:], examples.targets.shape[1])
    images = examples.inputs[np.arange(2 * image_count) % len(examples.inputs)]
    targets = examples.targets[np.arange(image_count) % len(examples.targets)]
    with threadpool_limits(threads):
        trainer.reset_trial(TrainingSet(images[:image_count], targets, image_count), seed=0)
        step_seconds = measure_seconds(partial(trainer.run_steps, TIMED_STEP_COUNT), 3) / TIMED_STEP_COUNT
        predict = partial(predict_probabilities, config, trainer.get_weights())
        short_seconds = measure_seconds(partial(predict, images[:image_count]))
        long_seconds = measure_seconds(partial(predict, images), 1)
    prediction_seconds = max(0, long_seconds - short_seconds)
    return TrialSpeed(
        per_work=step_seconds / settings.batch_size,
        per_trial=max(0, short_seconds - prediction_seconds),
        per_prediction=prediction_seconds / image_count,
    )
