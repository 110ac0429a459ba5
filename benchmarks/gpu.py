"""Check that the captured training step learns as the eager one does, then time both, alone and sharing a GPU.

    python -m benchmarks.gpu [--processes 1 2 4] [--model convnext_tiny]
    python -m benchmarks.gpu --dry-run        the same steps at a toy size on any device; proves nothing about a GPU

It downloads nothing, as the weights start random. The exit status is 1 if a check fails.
"""

import argparse
import multiprocessing
import os
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from threading import Barrier

import numpy as np
import torch

from augray.networks.architectures import build_classifier, build_scaler
from augray.recipes.finetune.recipe import FastRecipe
from augray.recipes.finetune.trainer import Trainer
from augray.recipes.training import TrainingSet

CLASS_COUNT, IMAGE_COUNT, WARMUP_STEPS = 10, 600, 5
MAX_RELATIVE_DISTANCE = 0.01
Weights = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Case:
    model: str
    size: int = 224
    batch_size: int = 30
    steps: int = 40
    optimizer: str = "adamw"
    cuda_graph: bool = False

    def build_trainer(self) -> Trainer:
        settings = FastRecipe(
            steps=self.steps, batch_size=self.batch_size, optimizer=self.optimizer, cuda_graph=self.cuda_graph
        )
        torch.manual_seed(0)
        network = build_classifier(self.model, self.size, CLASS_COUNT, has_probe_head=True)
        return Trainer(build_scaler(self.model, self.size, self.size), network, settings)

    def generate_data(self) -> TrainingSet:
        rng = np.random.default_rng(0)
        labels = rng.integers(CLASS_COUNT, size=IMAGE_COUNT)
        images = rng.integers(0, 128, (IMAGE_COUNT, self.size, self.size, 3), np.uint8)
        images += rng.integers(0, 128, (CLASS_COUNT, 1, 1, 3), np.uint8)[labels]
        return TrainingSet(images, np.eye(CLASS_COUNT, dtype=np.float32)[labels], IMAGE_COUNT)


def run_trial(trainer: Trainer, data: TrainingSet, state: Weights | None = None) -> Weights:
    trainer.reset_trial(data, seed=0, state=state)
    trainer.run_steps(trainer.step_count)
    return trainer.get_weights()


def compute_distance(first: Weights, second: Weights) -> float:
    names = [name for name in first if name.endswith(("weight", "bias"))]
    return float(np.sqrt(sum(np.square(first[name] - second[name]).sum() for name in names)))


def check_captured_step(case: Case) -> bool:
    data, eager, captured = case.generate_data(), case.build_trainer(), replace(case, cuda_graph=True).build_trainer()
    expected = run_trial(eager, data)
    eager.reset_trial(data, seed=0)
    initial_weights = {name.removeprefix("network/"): array for name, array in eager.get_state().items()}
    eager.run_steps(case.steps // 2)
    state = eager.get_state()
    variants = {
        "eager, reused": run_trial(eager, data),
        "captured": run_trial(captured, data),
        "captured, reused": run_trial(captured, data),
        "captured, resumed": run_trial(captured, data, state),
    }
    update_size = compute_distance(expected, initial_weights)
    distances = {name: compute_distance(expected, weights) / update_size for name, weights in variants.items()}
    passed = max(distances.values()) < MAX_RELATIVE_DISTANCE
    summary = ", ".join(f"{name} {distance:.1e}" for name, distance in distances.items())
    print(f"{case.optimizer}: distance from eager, relative to the update: {summary}: {'ok' if passed else 'FAILED'}")
    return passed


def time_trial(case: Case, barrier: Barrier) -> tuple[float, float]:
    trainer = case.build_trainer()
    trainer.reset_trial(case.generate_data(), seed=0)
    trainer.run_steps(WARMUP_STEPS)
    barrier.wait(timeout=300)
    start_time = time.time()
    trainer.run_steps(case.steps)
    return start_time, time.time()


def measure_throughput(case: Case, process_count: int) -> float:
    """Return images per second for the whole GPU, with one process for each trial."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(process_count, context) as processes:
        barriers = [manager.Barrier(process_count)] * process_count
        times = list(processes.map(time_trial, [case] * process_count, barriers))
    return process_count * (case.steps - WARMUP_STEPS) * case.batch_size / np.ptp(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--processes", type=int, nargs="*", default=[1, 2, 4], help="trials that share the GPU")
    parser.add_argument("--model", default="resnet50")
    parser.add_argument("--dry-run", action="store_true")
    arguments = parser.parse_args()
    if not (arguments.dry_run or torch.cuda.is_available()):
        sys.exit("PyTorch sees no GPU.")
    case = Case("test_resnet", size=32, batch_size=4, steps=10) if arguments.dry_run else Case(arguments.model)
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU", f"with PyTorch {torch.__version__}")

    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True, warn_only=True)  # Not in the timed processes, which are new.
    checks = [check_captured_step(case), check_captured_step(replace(case, size=case.size // 2, optimizer="sgd"))]
    del os.environ["CUBLAS_WORKSPACE_CONFIG"]

    timed_case = case if arguments.dry_run else replace(case, steps=200)
    for count in arguments.processes:
        eager, captured = (measure_throughput(replace(timed_case, cuda_graph=flag), count) for flag in (False, True))
        print(f"{count} at once: eager {eager:,.0f} images/s, captured {captured:,.0f} ({captured / eager:.2f}x)")
    sys.exit(0 if all(checks) else 1)


if __name__ == "__main__":
    main()
