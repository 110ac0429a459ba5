"""Run a sweep as a subprocess, inject faults into it, and check its invariants."""

import json
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress

import psutil

from tests.sweeps import build_command

SWEEP_TIMEOUT_SECONDS = 600
BUSY_TITLE_PREFIXES = ("ray::Map", "ray::ImplicitFunc.train")  # Process titles under Ray Data and Ray Tune.


class SweepProcess:
    """`augray run --out directory`. Leaving the context kills it, and every descendant that was observed."""

    def __init__(self, directory, *arguments, **options):
        self.directory, self._start_time, self._descendants = directory, time.time(), set()
        self._output = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = build_command("run", *arguments, "--out", directory)
        self.process = psutil.Popen(command, stdout=self._output, stderr=subprocess.STDOUT, process_group=0, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kill_processes([*self.list_descendants(), self.process])
        self.process.wait()
        self._output.close()

    @property
    def output(self):
        self._output.seek(0)
        return self._output.read()

    def get_stage(self):
        """Return the name of the current stage, or None."""
        last_stage = (read_stages(self.directory, since=self._start_time) or [None])[-1]
        if last_stage and last_stage["ended"]:
            return "Publishing" if last_stage["name"] == "Training to ship" else None
        return last_stage and last_stage["name"]

    def wait_until(self, condition):
        """Return the first truthy result of `condition`. Fail if the sweep exits before that."""
        while not (result := condition()):
            assert self.process.poll() is None, self.output
            assert time.time() < self._start_time + SWEEP_TIMEOUT_SECONDS, self.output
            time.sleep(0.01)
        return result

    def wait_for_workers(self, stage):
        """Return the busy workers of the sweep's embedded Ray, once `stage` has any."""
        return self.wait_until(lambda: self.get_stage() == stage and find_busy_workers(self.list_descendants()))

    def list_descendants(self):
        """Return the live descendants, including orphans that an earlier call observed."""
        self._descendants |= set(get_descendant_processes(self.process))
        return [process for process in self._descendants if is_alive(process)]

    def wait_for_exit(self, timeout=SWEEP_TIMEOUT_SECONDS):
        return self.process.wait(timeout)


class TrialMonitor:
    """Detects a trial whose artifact is written a second time."""

    def __init__(self, store_directory):
        self._store_directory, self._modification_times = store_directory, {}

    def check_trials(self):
        """Return the number of trials that have been stored so far."""
        for file in self._store_directory.glob("trials/*.safetensors"):
            mtime = file.stat().st_mtime_ns
            assert self._modification_times.setdefault(file.name, mtime) == mtime, f"{file.name} was trained again"
        return len(self._modification_times)


def read_stages(directory, since=0):
    with suppress(FileNotFoundError):
        status = json.loads((directory / "status.json").read_bytes())
        return status["stages"] if status["started"] >= since else []
    return []


def count_mlflow_runs(directory, tracking_uri=None):
    """Count the MLflow runs of the sweep in `directory` by kind, name, fold and status."""
    from mlflow import MlflowClient

    client = MlflowClient(tracking_uri or f"sqlite:///{directory}/mlflow.db")
    experiment_id = client.get_experiment_by_name("augray").experiment_id
    return Counter(
        (*(run.data.params.get(name) for name in ("kind", "name", "fold")), run.info.status)
        for run in client.search_runs([experiment_id])
    )


def get_descendant_processes(process):
    with suppress(psutil.NoSuchProcess):
        return process.children(recursive=True)
    return []


def find_busy_workers(processes):
    workers = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if " ".join(process.cmdline()).startswith(BUSY_TITLE_PREFIXES):
                workers.append(process)
    return workers


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_processes(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
