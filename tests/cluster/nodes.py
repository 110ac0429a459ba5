"""Ray nodes on this machine, and a sweep that has every stage. All of it needs tests/cluster/isolated."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import yaml

from augray.common.environment import TELEMETRY_OPT_OUTS
from tests.executors.fault_injection import get_descendant_processes, kill_processes
from tests.sweeps import QUICK_SETTINGS

ADDRESS = "127.0.0.1:6379"
START_TIMEOUT_SECONDS = 180
ENVIRONMENT = TELEMETRY_OPT_OUTS | {
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    "RAY_AUTH_MODE": "token",
    "RAY_OVERRIDE_RESOURCES": '{"CPU": 1}',
    "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(2**28),
    # Ray would take half a minute to mark a node as dead.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}

USER_METHOD_SOURCE = """
import augray
from constants import MIN_BRIGHTNESS

@augray.method(copies=1)
def darken(image, rng):
    return (image * rng.uniform(MIN_BRIGHTNESS, 1)).astype("uint8")
"""


def require_isolation():
    if "AUGRAY_ISOLATED" not in os.environ:
        raise RuntimeError("this starts Ray's dashboard and may stop every Ray. Run it under tests/cluster/isolated.")
    os.environ.update(ENVIRONMENT)


def write_sweep_file(directory, **settings):
    """A probe with a fitted method, and a fine-tune with a user-defined method that spans two files."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "user_methods.py").write_text(USER_METHOD_SOURCE)
    (directory / "constants.py").write_text("MIN_BRIGHTNESS = 0.5")
    sweep = QUICK_SETTINGS | {
        "code": "user_methods.py",
        "methods": ["pca", {"darken": {"recipe": "fast", "steps": 20}}],
        "folds": 2,
        "resources": {"cpus_per_trial": 1, "checkpoint_seconds": 0},
    }
    (directory / "leaves.yaml").write_text(yaml.safe_dump(sweep | settings))
    return directory / "leaves.yaml"


class NodeProcess:
    """`ray start`. It has private caches and temporary files, and sees `hidden_directory` as empty."""

    def __init__(self, *options, hidden_directory=None):
        temp_directory = tempfile.mkdtemp()
        variables = {
            "HF_HOME": temp_directory,
            "AUGRAY_CACHE": temp_directory,
            "RAY_idle_worker_killing_time_threshold_ms": "300000",
        }
        command = ["ray", "start", "--block", "--disable-usage-stats", f"--temp-dir={temp_directory}", *options]
        if hidden_directory:
            mount_script = 'mount -t tmpfs tmpfs "$0" && exec "$@"'
            command = ["unshare", "--mount", "sh", "-c", mount_script, hidden_directory, *command]
        log_file = Path(temp_directory, "log")
        with log_file.open("w") as output:
            environment = os.environ | variables | {"PYTHONUNBUFFERED": "1"}
            self.process = psutil.Popen(
                command, cwd=temp_directory, env=environment, stdout=output, stderr=subprocess.STDOUT
            )
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while "Ray runtime started" not in log_file.read_text():
            assert self.process.poll() is None and time.monotonic() < deadline, log_file.read_text()
            time.sleep(0.1)

    @classmethod
    def join_cluster(cls, *options, hidden_directory=None):
        # The default ports would collide with those of the head, on the same machine.
        ports = ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
        return cls(
            f"--address={ADDRESS}", "--node-ip-address=127.0.0.2", *ports, *options, hidden_directory=hidden_directory
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def list_descendants(self):
        return get_descendant_processes(self.process)

    def kill(self):
        kill_processes([self.process, *self.list_descendants()])
        self.process.wait()
