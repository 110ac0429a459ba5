"""augray against the Ray Tune script that a user would write instead, from files to results.

python -m benchmarks.alternatives DATA [--steps N] [--only NAME...]

All train the same backbone at the same size: `none` and random flips and turns, on each fold and once more on all the
images, and log each network to MLflow. Each runs in a process of its own. `same-work` is augray with the scripts' steps
and recipe, and `augray` has its own recipe and a third of the steps. `tuned-script` needs a CPU with bf16.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL, SIZE, BATCH, FOLDS = "resnet18.tv_in1k", 64, 30, 3
METHODS = ["none", "dihedral"]


def train_trial(config, data, steps, out, tuned):
    import mlflow
    import timm
    import torch
    from sklearn.model_selection import StratifiedKFold
    from torch.utils.data import DataLoader, RandomSampler, Subset
    from torchvision import datasets
    from torchvision import transforms as T

    network = timm.create_model(MODEL, pretrained=True, num_classes=len(datasets.ImageFolder(data).classes))
    normalization = [T.ToTensor(), T.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])]
    flips_and_turns = [T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.RandomApply([T.RandomRotation((90, 90))])]
    plain = datasets.ImageFolder(data, T.Compose([T.Resize((SIZE, SIZE)), *normalization]))
    augmented = datasets.ImageFolder(data, T.Compose([T.Resize((SIZE, SIZE)), *flips_and_turns, *normalization]))
    folds = list(StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(plain.samples, plain.targets))
    train_indices, test_indices = [*folds, (range(len(plain)), [])][config["fold"]]
    training = Subset(plain if config["method"] == "none" else augmented, train_indices)
    loader = DataLoader(training, BATCH, sampler=RandomSampler(training, num_samples=steps * BATCH))

    layout = torch.channels_last if tuned else torch.contiguous_format
    network = network.to(memory_format=layout).train()
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=steps, pct_start=0.15)
    mlflow.set_tracking_uri(f"sqlite:///{out}/mlflow.db")
    with mlflow.start_run(experiment_id="1"):
        mlflow.log_params(config)
        for step, (images, labels) in enumerate(loader):
            with torch.autocast("cpu", torch.bfloat16, enabled=tuned):
                logits = network(images.contiguous(memory_format=layout))
                loss = torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            if step % 10 == 0:
                mlflow.log_metric("loss", loss.item(), step)
        network.eval()
        with torch.no_grad():
            batches = DataLoader(Subset(plain, test_indices), BATCH)
            correct_count = sum((network(images).argmax(1) == labels).sum().item() for images, labels in batches)
        mlflow.log_metric("accuracy", correct_count / max(1, len(test_indices)))
        mlflow.pytorch.log_model(network, name="model", serialization_format="pickle", pip_requirements=["timm"])
    return {"correct": correct_count, "scored": len(test_indices)}


def run_script(data, steps, out, tuned):
    from augray.executors.environment import configure_ray_environment

    with configure_ray_environment(embedded=True):
        import mlflow
        from ray import tune

        from augray.config.resources import Node
        from augray.executors import connection

        mlflow.MlflowClient(f"sqlite:///{out}/mlflow.db").create_experiment("sweep", f"{out}/artifacts")
        with connection.start_embedded_ray(Node(os.cpu_count())):  # Only for a Ray that calls no outside address.
            results = tune.Tuner(
                tune.with_parameters(train_trial, data=data, steps=steps, out=out, tuned=tuned),
                param_space={"method": tune.grid_search(METHODS), "fold": tune.grid_search(list(range(FOLDS + 1)))},
                tune_config=tune.TuneConfig(reuse_actors=tuned),
                run_config=tune.RunConfig(storage_path=out, verbose=0),
            ).fit()
    assert not results.errors, results.errors
    totals = {name: [result.metrics[name] for result in results] for name in ("correct", "scored")}
    Path(out, "accuracy").write_text(str(sum(totals["correct"]) / sum(totals["scored"])))


def run_augray(data, steps, out, same_work):
    import augray
    from augray.config import format_1

    fields = format_1.RECIPE_DEFAULTS["fast"] | {"steps": steps} if same_work else {"steps": steps // 3}
    recipe = {"name": "fast", **fields}
    settings = {"model": MODEL, "size": SIZE, "recipe": recipe, "folds": FOLDS, "ship": {"members": METHODS}}
    table = augray.run(data, methods=METHODS, out=Path(out, "sweep"), quiet=True, **settings).table
    Path(out, "accuracy").write_text(str(table.query("kind == 'method'")["accuracy"].mean()))


def main():
    calls = {
        "augray": "run_augray({}, out, same_work=False)",
        "same-work": "run_augray({}, out, same_work=True)",
        "tuned-script": "run_script({}, out, tuned=True)",
        "plain-script": "run_script({}, out, tuned=False)",
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--only", nargs="+", choices=calls, default=calls)
    options = parser.parse_args()
    seconds = {}
    for name in dict.fromkeys(["augray", *options.only]):
        call = calls[name].format(f"{str(options.data.resolve())!r}, {options.steps}")
        with tempfile.TemporaryDirectory() as out:
            start_time = time.perf_counter()
            code = f"from benchmarks.alternatives import *; out = {out!r}; {call}"
            subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)
            seconds[name] = time.perf_counter() - start_time
            accuracy = float(Path(out, "accuracy").read_text())
        print(f"{name:13} {seconds[name]:5.0f} s  {seconds[name] / seconds['augray']:.2f}×  accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()
