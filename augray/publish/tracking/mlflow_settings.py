"""Configure MLflow's environment variables and loggers while augray uses it, and restore them afterwards."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import ModuleType

from augray.common.environment import TELEMETRY_OPT_OUTS, override_environment
from augray.config.tracking import redact_credentials

logger = logging.getLogger("augray.mlflow")
logger.addHandler(logging.NullHandler())

DEFAULT_VARIABLES = {
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    # A repeated request can create a duplicate run, so `Tracker` retries instead.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # Otherwise the working directory's uv.lock is logged with every model.
    "MLFLOW_UV_AUTO_DETECT": "false",
    # MLflow keeps pooled connections until the process exits, even to a file that has since been replaced.
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",
}


class _RedactingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logger.log(record.levelno, "%s: %s", record.name, redact_credentials(self.format(record)))


def override_mlflow_environment() -> AbstractContextManager[None]:
    """Disable telemetry, and set those of `DEFAULT_VARIABLES` that the user has not set."""
    defaults = {name: value for name, value in DEFAULT_VARIABLES.items() if name not in os.environ}
    return override_environment(TELEMETRY_OPT_OUTS | defaults)


@contextmanager
def import_mlflow() -> Iterator[ModuleType]:
    """Yield the `mlflow` module, with its log records redirected from stderr to `logger`.

    Call it within `override_mlflow_environment`, since the import reads the telemetry settings.
    """
    import mlflow  # It takes seconds, and installs the handlers that are replaced below.

    with ExitStack() as stack:
        for source in map(logging.getLogger, ["mlflow", "alembic", "sqlalchemy.engine"]):
            stack.callback(vars(source).update, handlers=source.handlers, propagate=source.propagate)
            source.handlers, source.propagate = [_RedactingHandler()], False
        yield mlflow


def format_root_cause(error: BaseException) -> str:
    """Return the first line of the innermost exception's message, without credentials."""
    while cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = cause
    return redact_credentials(str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
