"""Estimate the time and disk space of trials from measured speeds."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from augray.common.views import VIEWS
from augray.config.resources import ONE_CPU
from augray.planning.plan import Plan
from augray.planning.trials import Trial
from augray.recipes.base import TrainingConfig, TrialSpeed
from augray.storage.task_graph import Stage, TaskNode

SECONDS_PER_TASK = 0.03
SECONDS_PER_TRIAL = 0.4
INGEST_SECONDS_PER_IMAGE = 0.004  # Hashing it and searching for its copies.
DECODE_SECONDS_PER_PIXEL = 6e-9
AUGMENT_SECONDS_PER_PIXEL = 1e-7  # Typical, for a method that was not timed.


@dataclass(frozen=True)
class Speeds:
    get_trial_speed: Callable[[TrainingConfig, int], TrialSpeed]  # For a number of threads.
    method_seconds: Mapping[str, float] = field(default_factory=dict)  # Per image, by candidate.


def scale_speed(speed: TrialSpeed, config: TrainingConfig, timed_size: int) -> TrialSpeed:
    """Extrapolate a speed from `timed_size` to the size of `config`, by the number of pixels."""
    scale = (config.size / timed_size) ** 2
    return replace(
        speed,
        per_work=speed.per_work * (scale if config.recipe.trains_backbone else 1),
        per_prediction=speed.per_prediction * scale,
        per_input={exact: seconds * scale for exact, seconds in speed.per_input.items()},
    )


def estimate_ingest_seconds(plan: Plan) -> float:
    seconds = INGEST_SECONDS_PER_IMAGE + DECODE_SECONDS_PER_PIXEL * plan.dataset.native_size**2
    return seconds * len(plan.dataset) / max(1, ONE_CPU.count_slots(plan.nodes))


def estimate_seconds(
    plan: Plan, trials: Sequence[Trial], nodes_by_stage: Mapping[Stage, list[TaskNode]], speeds: Speeds
) -> float:
    """Estimate the wall time of `trials` on the plan's nodes, if `nodes_by_stage` are the tasks that they lack."""
    cpu_count, gpu_count = ONE_CPU.count_slots(plan.nodes), 0
    if plan.sweep.resources.uses_gpu(plan.nodes):
        gpu_count = int(sum(node.gpus * node.count for node in plan.nodes))

    def estimate_augmenting(cost_key: Hashable) -> float:
        name, size = cast(tuple[str, int], cost_key)
        return speeds.method_seconds.get(name, AUGMENT_SECONDS_PER_PIXEL * size**2)

    def estimate_embedding(cost_key: Hashable) -> float:
        config, exact = cast(tuple[TrainingConfig, bool], cost_key)
        return speeds.get_trial_speed(config, 1).per_input[exact]

    stages: list[tuple[Stage, Callable[[Hashable], float], int]] = [
        (Stage.DECODE, lambda _: DECODE_SECONDS_PER_PIXEL * plan.dataset.native_size**2, cpu_count),
        (Stage.AUGMENT, estimate_augmenting, cpu_count),
        (Stage.EMBED, estimate_embedding, gpu_count or cpu_count),
    ]
    seconds = 0.0
    for stage, estimate_image, slot_count in stages:
        tasks = [
            SECONDS_PER_TASK + estimate_image(node.cost_key) * node.task.image_count for node in nodes_by_stage[stage]
        ]
        seconds += _estimate_makespan(tasks, slot_count)
    for can_use_gpu in (False, True):
        if group := {
            trial.key: trial for trial in trials if trial.candidate.config.recipe.trains_on_gpu == can_use_gpu
        }:
            request = plan.choose_trial_request(can_use_gpu=can_use_gpu, trials=trials)
            tasks = [_estimate_trial_seconds(trial, speeds, request.cpus) for trial in group.values()]
            seconds += _estimate_makespan(tasks, gpu_count if request.gpus else request.count_slots(plan.nodes))
    return seconds


def estimate_bytes(nodes_by_stage: Mapping[Stage, list[TaskNode]]) -> int:
    return sum(node.artifact_bytes for nodes in nodes_by_stage.values() for node in nodes)


def _estimate_trial_seconds(trial: Trial, speeds: Speeds, threads: int) -> float:
    speed = speeds.get_trial_speed(trial.candidate.config, threads)
    prediction_count = len(trial.held_out_indices) * len(VIEWS[trial.candidate.views])
    return (
        SECONDS_PER_TRIAL + speed.per_trial + speed.per_work * trial.cost.work + speed.per_prediction * prediction_count
    )


def _estimate_makespan(task_seconds: Sequence[float], slot_count: int) -> float:
    """Slots do not finish together: on average, all but one idle for half of the longest task."""
    longest, slot_count = max(task_seconds, default=0), max(1, slot_count)
    return max(longest, sum(task_seconds) / slot_count + longest / 2 * (1 - 1 / slot_count))
