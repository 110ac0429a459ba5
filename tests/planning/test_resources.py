import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from augray.config.resources import Node, ResourceRequest, Resources
from augray.errors import IncompleteError, InputError
from augray.executors.progress import Progress
from augray.executors.ray_executor import RayExecutor
from augray.executors.scheduler import complete_trials
from augray.planning.resources import MAX_TRIALS_PER_GPU, choose_request
from augray.storage.artifact_store import Artifact, ArtifactStore
from augray.storage.status import Status
from augray.storage.tasks import Executor, Task

GB = 10**9
cpu_nodes = st.builds(Node, cpus=st.integers(1, 128), memory=st.integers(0, 512 * GB), count=st.integers(1, 20))
gpu_nodes = st.builds(
    Node,
    cpus=st.integers(1, 128),
    gpus=st.integers(1, 8),
    gpu_memory=st.integers(0, 140 * GB),
    count=st.integers(1, 20),
)
clusters = st.lists(cpu_nodes | gpu_nodes, min_size=1, max_size=4)
trial_counts, memory_sizes = st.integers(1, 20_000), st.integers(GB, 200 * GB)


@given(clusters, trial_counts, memory_sizes)
def test_default_request_is_feasible_and_uses_a_gpu_if_there_is_one(nodes, trial_count, memory):
    request = choose_request(Resources(), nodes, trial_count=trial_count, memory=memory)
    assert request.count_slots(nodes) >= 1
    assert bool(request.gpus) == any(node.gpus for node in nodes)


@given(st.lists(gpu_nodes, min_size=1, max_size=3), trial_counts, memory_sizes)
def test_trials_share_a_gpu_only_if_they_fit_the_smallest_and_no_gpu_is_idle(nodes, trial_count, memory):
    trials_per_gpu = int(1 / choose_request(Resources(), nodes, trial_count=trial_count, memory=memory).gpus)
    assert 1 <= trials_per_gpu <= MAX_TRIALS_PER_GPU
    assert trials_per_gpu == 1 or trials_per_gpu * memory <= min(node.gpu_memory for node in nodes)
    assert (trials_per_gpu - 1) * sum(node.gpus * node.count for node in nodes) < trial_count


@given(clusters, trial_counts, memory_sizes)
def test_zero_gpus_per_trial_requests_no_gpu(nodes, trial_count, memory):
    assert choose_request(Resources(gpus_per_trial=0), nodes, trial_count=trial_count, memory=memory).gpus == 0


@pytest.mark.parametrize(
    ("node", "trial_count", "expected_request", "expected_slot_count"),
    [
        (Node(8, 1, gpu_memory=24 * GB), 50, (1, 0.25), 4),
        (Node(8, 1, gpu_memory=16 * GB), 50, (1, 0.33), 3),
        (Node(8, 1), 50, (1, 1), 1),
        (Node(16, memory=128 * GB), 50, (1, 0), 16),
        (Node(16, memory=128 * GB), 4, (4, 0), 4),
        (Node(16, memory=16 * GB), 50, (1, 0), 3),
        (Node(16, memory=2 * GB), 50, (1, 0), 1),
    ],
)
def test_request_maximizes_utilization_within_the_memory_limit(
    node, trial_count, expected_request, expected_slot_count
):
    request = choose_request(Resources(), [node], trial_count=trial_count, memory=4 * GB)
    assert ((request.cpus, request.gpus), request.count_slots([node])) == (expected_request, expected_slot_count)


def test_request_must_fit_on_one_node():
    with pytest.raises(InputError, match="needs 8 CPUs and 1 GPU on one node"):
        choose_request(Resources(cpus_per_trial=8, gpus_per_trial=1), [Node(64), Node(4, 1)], trial_count=10, memory=GB)


def test_infeasible_request_is_accepted_with_wait_minutes():
    resources = Resources(gpus_per_trial=1, wait_minutes=5)
    assert choose_request(resources, [Node(4)], trial_count=10, memory=GB) == ResourceRequest(1, 1)


@pytest.mark.parametrize("settings", [{"gpus_per_trial": 0.5}, {"cpus_per_trial": 3}])
def test_infeasible_trial_is_rejected_at_the_first_task_before_ray_starts(tmp_path, monkeypatch, settings):
    monkeypatch.setitem(sys.modules, "augray.executors.cluster", None)
    with RayExecutor(ArtifactStore(tmp_path), Progress(Console(quiet=True)), Resources(**settings)) as executor:
        executor.nodes = [Node(cpus=2)]
        with pytest.raises(InputError, match="the nodes have 2 CPUs and 0 GPUs"):
            executor.complete_tasks("Reading files", [Task("files/0", lambda store: Artifact(), 1)])


class RecordingExecutor(Executor):
    """Records the requests of each stage, and runs no task."""

    def __init__(self, store):
        self.store = store
        self.requests = []

    def run_tasks(self, stage, tasks, request):
        self.requests.append((stage, request))
        return {}


@pytest.mark.parametrize(
    ("recipe", "expected_gpu_stages", "expected_cpu_stages"),
    [
        ("probe", {"Embedding"}, {"Augmenting", "Training", "Predicting views"}),
        ("fast", {"Training", "Predicting views"}, {"Augmenting"}),
    ],
)
def test_only_stages_that_run_the_backbone_request_a_gpu(
    make_plan, store, recipe, expected_gpu_stages, expected_cpu_stages
):
    plan, executor = make_plan(has_gpu=True, methods="dwt", recipe=recipe, views="mirror"), RecordingExecutor(store)
    with pytest.raises(IncompleteError, match="left no result"):
        complete_trials(
            plan.comparison_trials, plan, executor, Status(started=0, updated=0), lambda _: None, "Training"
        )
    assert {stage for stage, request in executor.requests if request.gpus} == expected_gpu_stages
    assert {stage for stage, request in executor.requests if not request.gpus} - {"Decoding"} == expected_cpu_stages
