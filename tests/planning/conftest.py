import pytest

from augray.config.resources import Node
from augray.config.sweep_file import read_sweep
from augray.executors.scheduler import find_missing_work, store_backbones
from augray.executors.threads import ThreadExecutor
from augray.pipeline import ingest_and_plan
from augray.storage.artifact_store import ArtifactStore
from tests.sweeps import QUICK_SETTINGS, load_digit_images, write_image_directory


@pytest.fixture
def image_directory(tmp_path):
    return write_image_directory(tmp_path / "images", *load_digit_images())


@pytest.fixture
def store(tmp_path):
    return ArtifactStore(tmp_path / "store")


@pytest.fixture
def make_plan(image_directory, store):
    def make_plan(target=image_directory, has_gpu=False, **settings):
        sweep = read_sweep(target, QUICK_SETTINGS | {"folds": 3} | settings)
        return ingest_and_plan(sweep, ThreadExecutor(store), [Node(cpus=4, gpus=int(has_gpu))])

    return make_plan


@pytest.fixture
def run_trial(store):
    def run_trial(trial):
        """Run the trial's missing tasks in this thread, and return its artifact."""
        store_backbones([trial], store)
        for nodes in find_missing_work([trial], store).values():
            for node in nodes:
                node.task.run(store)
        return store.get(trial.output_key)

    return run_trial
