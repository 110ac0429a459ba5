"""Start an embedded Ray or attach to a cluster, and clean up afterwards."""

import logging
import shutil
import signal
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
import ray
from filelock import FileLock
from ray.exceptions import RayError

from augray.common.environment import override_environment
from augray.config.resources import Node
from augray.errors import InputError
from augray.executors.environment import get_worker_variables
from augray.executors.loopback import restrict_to_loopback

OBJECT_STORE_BYTES = 512 * 2**20  # Only task descriptions pass through it.
CONNECT_TIMEOUT_SECONDS = 10
LOCK_FILE = ".augray-ray.lock"
MIN_ABANDONED_SECONDS = 10  # A new lock file exists briefly before it is locked.
MAX_TEMP_PATH_LENGTH = 16  # Ray's sockets lie below it, and a socket's path is limited to about 100 bytes.
SINGLE_CONNECTION_ATTEMPT = {"RAY_gcs_server_port_wait_time_s": "1"}  # `auto` can resolve to a stopped cluster.


@contextmanager
def start_embedded_ray(node: Node) -> Iterator[Path]:
    """Run a private Ray on loopback, and yield a temporary directory with the same lifetime."""
    parent = None if len(tempfile.gettempdir()) <= MAX_TEMP_PATH_LENGTH else "/tmp"
    _remove_abandoned_directories(Path(parent or tempfile.gettempdir()))
    with (
        tempfile.TemporaryDirectory(prefix="augray", dir=parent, ignore_cleanup_errors=True) as temp_directory,
        FileLock(Path(temp_directory, LOCK_FILE)),
    ):
        try:
            with restrict_to_loopback(), override_environment(get_worker_variables() | {"RAY_TMPDIR": temp_directory}):
                _init_ray(
                    address="local",
                    num_cpus=int(node.cpus),
                    num_gpus=int(node.gpus),
                    object_store_memory=OBJECT_STORE_BYTES,
                    include_dashboard=False,
                )
            yield Path(temp_directory)
        finally:
            _stop_embedded_ray(temp_directory)


@contextmanager
def attach_to_cluster(address: str | None) -> Iterator[None]:
    if ray.is_initialized():  # The caller opened this connection, and closes it.
        yield
        return
    if address and "://" in address:
        raise InputError(
            f"{address} is for Ray's client or its job server, and augray must run on a node of the cluster. "
            "Give auto or HOST:PORT there, or use `ray job submit`."
        )
    try:
        if address not in (None, "auto"):
            _check_connection(address)
        package = str(Path(__file__).parents[1])  # Workers get this code, so that a key means the same on every node.
        with override_environment(SINGLE_CONNECTION_ATTEMPT):
            _init_ray(address=address, runtime_env={"py_modules": [package], "env_vars": get_worker_variables()})
    except (OSError, ValueError, RuntimeError, RayError) as error:
        raise InputError(f"cannot use Ray at {address} ({error}). Check --address, or leave it out.") from error
    try:
        yield
    finally:
        ray.shutdown()


def _remove_abandoned_directories(parent: Path) -> None:
    """Delete the Ray directories of killed drivers, which are those whose lock is free."""
    for lock_file in parent.glob(f"augray*/{LOCK_FILE}"):
        with suppress(OSError):  # It is locked, or it belongs to another user.
            if time.time() - lock_file.stat().st_mtime > MIN_ABANDONED_SECONDS:
                with FileLock(lock_file, timeout=0):
                    shutil.rmtree(lock_file.parent)


def _check_connection(address: str) -> None:
    """Fail at once for an unreachable address. Ray would retry it, and ignore Ctrl-C meanwhile."""
    url = urlsplit(f"//{address}")
    if url.port is None:
        raise ValueError("the address has no port")
    socket.create_connection((url.hostname, url.port), CONNECT_TIMEOUT_SECONDS).close()


def _init_ray(**options: Any) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    ray.init(log_to_driver=False, logging_level=logging.WARNING, **options)
    if handler is not None and signal.getsignal(signal.SIGTERM) is not handler:
        signal.signal(signal.SIGTERM, handler)


def _stop_embedded_ray(temp_directory: str) -> None:
    """`ray.shutdown` leaves busy workers and agents running for up to a minute, so they are killed."""
    processes: list[psutil.Process] = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(temp_directory in argument for argument in child.cmdline()):
                processes += [child, *child.children(recursive=True)]
    try:
        ray.shutdown()
    finally:
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
