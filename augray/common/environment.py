"""Process-wide settings: the garbage collector, and the environment variables that Ray, MLflow and the hub read."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

TELEMETRY_OPT_OUTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def get_cache_directory() -> Path:
    return Path(os.environ.get("AUGRAY_CACHE", "~/.cache/augray")).expanduser().absolute()


@contextmanager
def raise_gc_threshold() -> Iterator[None]:
    """Collect garbage rarely. Importing PyTorch creates a million long-lived objects, which take a second to scan."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def override_environment(variables: Mapping[str, str], *, restore_all: bool = False) -> Iterator[None]:
    """Set `variables` within the context. `restore_all` also reverts the variables that other code sets in it."""
    original = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in {*os.environ, *original} if restore_all else variables:
            if name in original:
                os.environ[name] = original[name]
            else:
                os.environ.pop(name, None)


@contextmanager
def isolate_process_settings() -> Iterator[None]:
    """Run a command without telemetry, and restore the environment variables that it or a library changes."""
    with raise_gc_threshold(), override_environment(TELEMETRY_OPT_OUTS, restore_all=True):
        yield
