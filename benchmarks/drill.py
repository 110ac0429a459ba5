"""Kill workers, nodes and the driver at random times in every stage, and compare with a fault-free reference sweep.

tests/cluster/isolated .venv/bin/python -m benchmarks.drill [KILLS [SEED]]

After the driver is killed, the same command is rerun; after the other kills the sweep must recover by itself. A kill
whose stage has already ended is deferred to the next sweep.
"""

import itertools
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pandas.testing import assert_frame_equal

from augray.storage.task_graph import Stage
from tests.cluster.nodes import ADDRESS, NodeProcess, require_isolation, write_sweep_file
from tests.executors.fault_injection import (
    SweepProcess,
    TrialMonitor,
    count_mlflow_runs,
    find_busy_workers,
    kill_processes,
    read_stages,
)
from tests.sweeps import count_trained_trials, load_digit_images, read_predictions, run_cli, write_image_directory

STAGES = ["Reading files", "Illustrating", *(stage.value for stage in Stage), "Training to ship", "Publishing"]
TARGETS = ["worker", "node", "driver"]
MAX_SWEEPS = 6
SHORT_STAGE_SECONDS = 5  # In a shorter one, the first busy worker may be the only one.


@dataclass
class FaultInjector:
    head: NodeProcess
    node: NodeProcess
    kills: list[tuple[str, str]]  # Stage and target.
    reference_seconds: dict[str, float]
    rng: random.Random

    def run_sweep(self, sweep_file: Path, directory: Path) -> None:
        monitor = TrialMonitor(directory / "store")
        while True:
            with SweepProcess(directory, sweep_file, "--address", ADDRESS) as sweep_process:
                while sweep_process.process.poll() is None:
                    monitor.check_trials()
                    self.inject_fault(sweep_process)
                monitor.check_trials()
                if sweep_process.wait_for_exit() == 0:
                    return
                assert sweep_process.wait_for_exit() == -9, sweep_process.output

    def inject_fault(self, sweep_process: SweepProcess) -> None:
        time.sleep(0.005)
        stage = sweep_process.get_stage()
        target = next((target for kill_stage, target in self.kills if kill_stage == stage), None)
        if target is None:
            return
        seconds = self.reference_seconds.get(stage, 1)
        if target != "worker" or seconds > SHORT_STAGE_SECONDS:
            time.sleep(self.rng.uniform(0, seconds / 3))
        workers = []
        while target == "worker" and sweep_process.get_stage() == stage and not workers:
            workers = find_busy_workers(self.head.list_descendants() + self.node.list_descendants())
        if sweep_process.get_stage() != stage or sweep_process.process.poll() is not None:
            return
        self.kills.remove((stage, target))
        print(f"  killed the {target} in {stage}", flush=True)
        if target == "worker":
            kill_processes([self.rng.choice(workers)])
        elif target == "node":
            self.node.kill()
            self.node = NodeProcess.join_cluster()
        else:
            sweep_process.process.kill()
            sweep_process.wait_for_exit()


def plan_kills(kill_count: int, rng: random.Random) -> list[tuple[str, str]]:
    """Return kills for every stage in turn, with random targets. Only the driver publishes."""
    targets = {stage: itertools.cycle(rng.sample(TARGETS, len(TARGETS))) for stage in STAGES}
    targets["Publishing"] = itertools.repeat("driver")
    kills = [(stage, next(targets[stage])) for stage in itertools.islice(itertools.cycle(STAGES), kill_count)]
    return sorted(kills, key=lambda kill: kill[1] != "worker")  # Workers first, while their stage has tasks left.


def write_large_digits(directory: Path) -> Path:
    """Write large, noisy images, so that reading and decoding last long enough to be interrupted."""
    images, labels = load_digit_images()
    large = images.repeat(256, axis=1).repeat(256, axis=2)
    return write_image_directory(
        directory, large ^ np.random.default_rng(0).integers(16, size=large.shape, dtype=np.uint8), labels
    )


def main(kill_count: int = 20, seed: int = 0) -> None:
    root, rng = Path(tempfile.mkdtemp()), random.Random(seed)
    sweep_file = write_sweep_file(root, data=str(write_large_digits(root / "digits")), views="mirror")
    reference = root / "reference"
    require_isolation()
    run_cli("run", sweep_file, "--out", reference, check=True)
    seconds = {stage["name"]: stage["ended"] - stage["started"] for stage in read_stages(reference)}
    assert set(STAGES) - seconds.keys() == {"Publishing"}, f"the sweep has only these stages: {list(seconds)}"

    subprocess.run(["ray", "get-auth-token", "--generate"], check=True, capture_output=True)
    head = NodeProcess("--head", "--include-dashboard=false")
    injector = FaultInjector(head, NodeProcess.join_cluster(), plan_kills(kill_count, rng), seconds, rng)
    for number in range(1, MAX_SWEEPS + 1):
        directory = root / str(number)
        injector.run_sweep(sweep_file, directory)
        run_cli("run", sweep_file, "--out", directory, "--address", ADDRESS, check=True)
        assert count_trained_trials(directory) == 0
        assert_frame_equal(read_predictions(directory), read_predictions(reference), check_exact=True)
        actual_runs, expected_runs = count_mlflow_runs(directory), count_mlflow_runs(reference)
        assert actual_runs == expected_runs, (actual_runs - expected_runs, expected_runs - actual_runs)
        print(f"sweep {number}: same predictions and MLflow runs as the reference, and no trial retrained", flush=True)
        if not injector.kills:
            print(f"recovered from {kill_count} kills")
            return
    sys.exit(f"these kills were never injected: {injector.kills}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
