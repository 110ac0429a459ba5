"""Servers on the loopback interface, each in a process group that is killed when its context exits."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from augray.common.environment import TELEMETRY_OPT_OUTS

STARTUP_TIMEOUT_SECONDS = 180


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def start_server(command, health_url, *, cwd=None, env=None):
    """Run `command`, and yield its process once `health_url` responds."""
    # MLflow starts some of its servers by name, so this environment's programs must come first.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | TELEMETRY_OPT_OUTS | {"PATH": path} | (env or {})
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, cwd=cwd, env=environment, stdout=log, stderr=log, start_new_session=True) as process,
    ):
        try:
            deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
            while not is_responding(health_url):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command} did not start:\n{log.read()}")
                time.sleep(0.2)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def start_mlflow_server(directory, port=None):
    """Yield the URI of an `mlflow server` that keeps its database and artifacts in `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    port = port or find_free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += [
        "--backend-store-uri",
        f"sqlite:///{directory}/server.db",
        "--artifacts-destination",
        f"{directory}/artifacts",
    ]
    uri = f"http://127.0.0.1:{port}"
    with start_server(command, f"{uri}/health", cwd=directory):
        yield uri


def is_responding(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
            return True
    except OSError:
        return False
