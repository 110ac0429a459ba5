"""Time a few seconds of each type of work, for the cost model."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import cycle, islice

import numpy as np
from threadpoolctl import threadpool_limits

from augray.common.hashing import make_key
from augray.common.timing import measure_seconds
from augray.config.resources import ONE_CPU, ResourceRequest
from augray.errors import InputError
from augray.executors.scheduler import store_backbone
from augray.methods import ReferenceSet
from augray.methods.preview import SAMPLE_COUNT, generate_samples
from augray.planning.candidates import Candidate
from augray.planning.cost_model import Speeds, scale_speed
from augray.planning.plan import Plan
from augray.recipes.base import TrainingConfig, TrialSpeed
from augray.recipes.training import TrainingSet
from augray.storage.artifact_store import Artifact, ArtifactStore
from augray.storage.tasks import Executor, Task

MAX_TIMED_SIZE = 512  # Times at larger sizes are extrapolated by the number of pixels.
MAX_TIMING_TASKS = 64


def measure_speeds(plan: Plan) -> Speeds:
    """Time the plan's methods and recipes in this process."""
    dataset, indices = plan.dataset, plan.example_indices
    read_examples = cache(partial(dataset.read_images, indices))
    digests, paths = [dataset.digests[index] for index in indices], [dataset.paths[index] for index in indices]

    def time_method(candidate: Candidate, size: int) -> float:
        references = ReferenceSet(read_examples(size), dataset.labels[indices], len(dataset.classes))
        seconds = measure_seconds(partial(generate_samples, {"": candidate.method}, references, digests, paths))
        return seconds / SAMPLE_COUNT * (candidate.config.augment_size / size) ** 2

    method_seconds = {}
    with threadpool_limits(1):
        for candidate in plan.candidates:
            try:
                method_seconds[candidate.name] = time_method(
                    candidate, min(candidate.config.augment_size, MAX_TIMED_SIZE)
                )
            except InputError:  # A user's method may work only at the real size.
                method_seconds[candidate.name] = time_method(candidate, candidate.config.augment_size)

    trial_speeds = {}
    for config in dict.fromkeys(candidate.config for candidate in plan.candidates):
        timed_config = _limit_size(config)
        threads = plan.choose_trial_request(can_use_gpu=config.recipe.trains_on_gpu).cpus
        speed = config.recipe.measure_speed(timed_config, _read_examples(plan, timed_config), threads)
        trial_speeds[config] = scale_speed(speed, config, timed_config.size)
    return Speeds(lambda config, _: trial_speeds[config], method_seconds)


def measure_stored_speeds(executor: Executor, plan: Plan, configs: Sequence[TrainingConfig]) -> list[TrialSpeed]:
    """Time `configs` on the executor's workers, once for each store and type of cluster.

    The timings are repeated until they fill every slot, as cores that share caches or a power limit slow each other.
    """
    has_gpu = plan.sweep.resources.uses_gpu(plan.nodes)
    request = ResourceRequest(gpus=1) if has_gpu else ONE_CPU
    task_count = max(len(configs), min(request.count_slots(plan.nodes), MAX_TIMING_TASKS))
    hardware = [has_gpu, sorted({(node.cpus, node.gpus) for node in plan.nodes})]
    keys = [
        make_key("timings", "speed", hardware, index, config.recipe.get_identity(), config.backbone.digest, config.size)
        for index, config in enumerate(islice(cycle(configs), task_count))
    ]
    if executor.store.find_missing(keys):
        for config in configs:
            store_backbone(config.backbone, executor.store)
        functions = [partial(_time_config, config, _read_examples(plan, _limit_size(config))) for config in configs]
        tasks = [Task(key, function, 1, "timing") for key, function in zip(keys, cycle(functions))]
        if errors := executor.run_tasks("Timing", tasks, request):
            raise InputError(next(iter(errors.values())))
    speeds = [_load_speed(executor.store.get(key)) for key in keys]
    return [_select_median(speeds[index :: len(configs)]) for index in range(len(configs))]


def _limit_size(config: TrainingConfig) -> TrainingConfig:
    return replace(config, size=min(config.size, MAX_TIMED_SIZE), augment_size=min(config.augment_size, MAX_TIMED_SIZE))


def _read_examples(plan: Plan, config: TrainingConfig) -> TrainingSet:
    dataset, indices = plan.dataset, plan.example_indices
    targets = np.eye(len(dataset.classes), dtype=np.float32)[dataset.labels[indices]]
    return TrainingSet(dataset.read_images(indices, config.augment_size), targets, len(targets))


def _time_config(config: TrainingConfig, examples: TrainingSet, store: ArtifactStore) -> Artifact:
    timed_config = _limit_size(config.fetch_backbone(store))
    speed = scale_speed(config.recipe.measure_speed(timed_config, examples, threads=1), config, timed_config.size)
    return Artifact(metadata=asdict(speed) | {"per_input": list(speed.per_input.items())})


def _load_speed(artifact: Artifact) -> TrialSpeed:
    return replace(TrialSpeed(**artifact.metadata), per_input=dict(artifact.metadata["per_input"]))


def _select_median(speeds: Sequence[TrialSpeed]) -> TrialSpeed:
    return sorted(speeds, key=lambda speed: speed.per_input.get(True, speed.per_work))[len(speeds) // 2]
