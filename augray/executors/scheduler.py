"""Run the missing tasks of trials, one stage after another."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from augray.common.views import VIEWS
from augray.config.resources import ResourceRequest
from augray.errors import IncompleteError, InputError
from augray.executors.local_node import require_gpu
from augray.networks.backbones import Backbone
from augray.planning.cost_model import estimate_bytes
from augray.planning.plan import Plan
from augray.planning.trials import Trial
from augray.storage.artifact_store import Artifact, ArtifactStore, make_backbone_key
from augray.storage.manifest import make_probabilities_key
from augray.storage.status import Status
from augray.storage.task_graph import Stage, TaskNode, find_missing_nodes
from augray.storage.tasks import Errors, Executor, OnDone, Task

MAX_REPORTED_CAUSES = 10


def complete_trials(
    trials: Sequence[Trial], plan: Plan, executor: Executor, status: Status, on_done: OnDone, stage_name: str
) -> None:
    """Store each of `trials`, and call `on_done` with its key. A failed task blocks only its dependents."""
    store, keys = executor.store, list(dict.fromkeys(trial.key for trial in trials))
    missing_keys = invalidate_incomplete_trials(keys, store)
    status.trials += len(keys)
    status.stored_trials += len(keys) - len(missing_keys)
    store_backbones(trials, store)
    for key in keys:
        if key not in missing_keys:
            on_done(key)

    errors: Errors = {}
    for stage, nodes in find_missing_work(trials, store).items():
        tasks_by_request = defaultdict(list)
        requests = {flag: plan.choose_trial_request(can_use_gpu=flag) for flag in {node.can_use_gpu for node in nodes}}
        for node in nodes:
            if errors and (
                causes := [errors[parent.task.key] for parent in node.dependencies if parent.task.key in errors]
            ):
                errors[node.task.key] = causes[0]
            else:
                request = requests[node.can_use_gpu]
                tasks_by_request[request].append(_add_gpu_check(node.task) if request.gpus else node.task)
        for request, tasks in tasks_by_request.items():
            if stage is Stage.TRAIN:
                errors |= executor.run_trials(stage_name, tasks, request, on_done)
            else:
                errors |= executor.run_tasks(stage.value, tasks, ResourceRequest(gpus=request.gpus))

    if failed_trials := _find_missing_trials(trials, store):
        status.failures = {trial.name: errors.get(trial.output_key, "it left no result") for trial in failed_trials}
        raise IncompleteError(_format_failures(status.failures, len(keys)))


def run_report_tasks(plan: Plan, executor: Executor, timing_tasks: Sequence[Task]) -> None:
    """Store the samples and timings of the report, which omits any that fail."""
    store_backbones(plan.comparison_trials, executor.store)
    roots = [plan.builder.build_samples_node(candidate, plan.example_indices) for candidate in plan.candidates]
    nodes = find_missing_nodes(roots, executor.store.find_missing)
    executor.run_tasks(Stage.DECODE.value, [node.task for node in nodes[Stage.DECODE]])
    executor.run_tasks("Illustrating", [*timing_tasks, *(node.task for node in nodes[Stage.AUGMENT])])


def store_backbones(trials: Sequence[Trial], store: ArtifactStore) -> None:
    for backbone in {trial.candidate.config.backbone for trial in trials}:
        store_backbone(backbone, store)


def store_backbone(backbone: Backbone, store: ArtifactStore) -> None:
    if not store.has(key := make_backbone_key(backbone.digest)):
        store.put_file(key, backbone.file)


def find_missing_work(trials: Sequence[Trial], store: ArtifactStore) -> dict[Stage, list[TaskNode]]:
    return find_missing_nodes([trial.node for trial in _find_missing_trials(trials, store)], store.find_missing)


def invalidate_incomplete_trials(keys: Sequence[str], store: ArtifactStore) -> set[str]:
    """Delete the trials whose weights are missing, with their views. Return the keys of all missing trials."""
    missing_keys = set(store.find_missing(keys))
    weight_keys = {key: store.get(key).metadata["weights"] for key in keys if key not in missing_keys}
    missing_weights = set(store.find_missing(weight_keys.values()))
    missing_keys |= {key for key in weight_keys if weight_keys[key] in missing_weights}
    stale_keys = {make_probabilities_key(key, views) for key in missing_keys for views in VIEWS}
    for key in stale_keys - set(store.find_missing(stale_keys)):
        store.delete(key)
    return missing_keys


def check_disk_space(plan: Plan, store: ArtifactStore) -> None:
    """Raise unless a local store has space for the missing trials, if every candidate ships."""
    if not store.is_local or not (missing_trials := _find_missing_trials(plan.comparison_trials, store)):
        return
    required_bytes = estimate_bytes(find_missing_work([*missing_trials, *plan.refit_trials], store))
    if required_bytes > (free_bytes := shutil.disk_usage(store.root).free):
        raise InputError(
            f"this sweep needs about {required_bytes / 1e9:.1f} GB in {store.root}, where {free_bytes / 1e9:.1f} GB "
            "are free. Put --out or --store on a larger disk, or use fewer methods or a smaller augment_size."
        )


def _add_gpu_check(task: Task) -> Task:
    def run_on_gpu(store: ArtifactStore) -> Artifact:
        require_gpu()
        return task.function(store)

    return replace(task, function=run_on_gpu)


def _find_missing_trials(trials: Sequence[Trial], store: ArtifactStore) -> list[Trial]:
    missing_keys = set(store.find_missing(trial.output_key for trial in trials))
    return [trial for trial in trials if trial.output_key in missing_keys]


def _format_failures(causes: dict[str, str], trial_count: int) -> str:
    names_by_cause = defaultdict(list)
    for name, cause in causes.items():
        names_by_cause[cause].append(name)
    lines = [
        f"  {names[0]} and {len(names) - 1} more: {cause}" if len(names) > 1 else f"  {names[0]}: {cause}"
        for cause, names in list(names_by_cause.items())[:MAX_REPORTED_CAUSES]
    ]
    advice = "The others are stored, and the same command trains only what is missing."
    return "\n".join([f"{len(causes)} of {trial_count} trials failed, so nothing was fused.", *lines, advice])
