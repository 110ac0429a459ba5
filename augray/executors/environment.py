"""The settings that Ray and its workers read only from environment variables, some of them at startup."""

import os
from contextlib import AbstractContextManager

from augray.common.environment import TELEMETRY_OPT_OUTS, override_environment

DRIVER_VARIABLES = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would upload the working directory.
    "RAY_AIR_NEW_OUTPUT": "0",  # Tune's newer reporter prints to standard output even with `verbose=0`.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's handler makes an interrupted run look like a finished one.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # Runs resume from the store, so Tune's snapshots are never read.
}
EMBEDDED_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this is what keeps Ray on loopback under Linux.
    "RAY_idle_worker_killing_time_threshold_ms": "600000",  # A new worker spends seconds importing PyTorch.
}
# glibc would return a step's gradients and activations to the system, and fault them in again at the next step.
# Keeping them, in huge pages, makes training on a CPU about a tenth faster. Other C libraries ignore these.
MALLOC_TUNABLES = {"arena_max": 1, "mmap_threshold": 2**30, "trim_threshold": 2**30, "hugetlb": 1}


def get_worker_variables() -> dict[str, str]:
    tunables = [f"glibc.malloc.{name}={value}" for name, value in MALLOC_TUNABLES.items()]
    return {"GLIBC_TUNABLES": ":".join(filter(None, [*tunables, os.environ.get("GLIBC_TUNABLES")]))}  # The last wins.


def configure_ray_environment(*, embedded: bool) -> AbstractContextManager[None]:
    """Enter this before importing Ray."""
    return override_environment(TELEMETRY_OPT_OUTS | DRIVER_VARIABLES | (EMBEDDED_VARIABLES if embedded else {}))
