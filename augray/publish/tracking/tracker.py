"""Log a sweep from a background thread, so that MLflow can neither delay training nor make it fail."""

import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from augray.analysis import AnalysisResult
from augray.common.hashing import compute_digest
from augray.config.tracking import TrackingSpec, redact_credentials
from augray.publish.tracking.destination import Destination
from augray.publish.tracking.mlflow_settings import (
    format_root_cause,
    import_mlflow,
    logger,
    override_mlflow_environment,
)
from augray.publish.tracking.records import ResultsRecord, TrialRecord, format_params
from augray.storage.artifact_store import ArtifactStore

if TYPE_CHECKING:
    from augray.publish.tracking.run_logger import RunLogger

RETRY_INTERVAL_SECONDS = 30
MAX_FAILURE_SECONDS = 3  # An attempt ends once its failed requests have taken this long.
INTERRUPT_TIMEOUT_SECONDS = 1.5


class Tracker:
    """A context manager for the driver process. It raises no logging errors; `warnings` reports them.

    On exit it waits until everything is logged or has failed, and sets the status of the parent run.
    """

    def __init__(
        self, spec: TrackingSpec, directory: Path, sweep_settings: Mapping[str, Any], store: ArtifactStore
    ) -> None:
        self._destination = Destination(spec, directory)
        self._settings = format_params(sweep_settings)
        self._store = store
        self._synced_keys = self._destination.read_synced_keys(compute_digest(self._settings))
        self._submitted_keys: set[str] = set()
        self._pending_requests: dict[str, Callable[[RunLogger], None]] = {}
        self._run_logger: RunLogger | None = None
        self._logging_error: Exception | None = None
        self._results_error: Exception | None = None
        self._status = "RUNNING"
        self._wakeup = threading.Event()
        self._closing = threading.Event()
        self._exit_stack = ExitStack()  # Closed by the thread, which may outlive the context after an interrupt.
        # A daemon, so that an unresponsive server cannot keep an interrupted process alive.
        self._thread = threading.Thread(target=self._run_thread, name="augray-mlflow", daemon=True)

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(override_mlflow_environment())
        self._thread.start()
        return self

    def __exit__(self, error_type: object, error: BaseException | None, error_traceback: object) -> None:
        try:
            if not isinstance(error, KeyboardInterrupt):
                self._stop_thread("FAILED" if error_type else "FINISHED", timeout=None)
        finally:
            if self._thread.is_alive():  # Interrupted, either within the context or while waiting above.
                self._stop_thread("KILLED", INTERRUPT_TIMEOUT_SECONDS)

    def log_trial(self, key: str, build_record: Callable[[], TrialRecord]) -> None:
        """Queue a trial. `build_record` is called in the background thread, and only if `key` is not yet logged."""
        self._submit_request(key, lambda run_logger: run_logger.log_trial(key, build_record))

    def log_results(self, analysis: AnalysisResult, *, model: Path, report: Path, charts: Mapping[str, str]) -> None:
        """Queue the results. `model` and `report` must not change until the context exits; `charts` holds SVG text."""
        try:
            results = ResultsRecord(analysis, model, report, charts)
            self._submit_request(results.key, lambda run_logger: run_logger.log_results(results))
        except Exception as error:
            logger.exception("The results could not be converted to MLflow runs.")
            self._results_error = error

    @property
    def warnings(self) -> list[str]:
        """Messages for the user, which are final once the context has exited."""
        error = self._logging_error or self._results_error
        if error is None:
            name, default_name = (
                self._run_logger and self._run_logger.registered_name,
                self._destination.default_model_name,
            )
            is_renamed = name not in (None, default_name, self._destination.explicit_model_name)
            return (
                [f'The model is registered as "{name}", as "{default_name}" belongs to another sweep.']
                if is_renamed
                else []
            )
        location = self._destination.database or redact_credentials(self._destination.uri)
        hint = " (delete that file first if it is damaged)" if self._destination.is_embedded else ""
        return [
            f"MLflow at {location} is incomplete ({format_root_cause(error)}), but no result is lost: "
            f"rerun the command to log the rest{hint}."
        ]

    def _submit_request(self, key: str, request: Callable[[RunLogger], None]) -> None:
        self._submitted_keys.add(key)
        if key not in self._synced_keys:
            self._pending_requests[key] = request
            self._wakeup.set()

    def _stop_thread(self, status: str, timeout: float | None) -> None:
        self._status = status
        self._closing.set()
        self._wakeup.set()
        self._thread.join(timeout)

    def _run_thread(self) -> None:
        with self._exit_stack:
            if self._synced_keys:  # A rerun may have nothing to log, and then never imports MLflow.
                self._wakeup.wait()
                if not self._pending_requests and self._status in ("FINISHED", "KILLED"):
                    return
            try:
                self._exit_stack.enter_context(import_mlflow())
                self._log_until_closed()
                if self._run_logger:
                    self._run_logger.terminate_parent(self._status)
                    if self._status == "FINISHED" and not self._pending_requests:
                        self._destination.write_synced_keys(compute_digest(self._settings), self._submitted_keys)
            except Exception as error:
                self._record_error(error)

    def _log_until_closed(self) -> None:
        while True:
            self._wakeup.clear()
            is_last_attempt = self._closing.is_set()
            try:
                self._flush_requests()
            except Exception as error:  # MLflow is unreachable, so a sweep that has ended waits for no other attempt.
                self._record_error(error)
                is_last_attempt = self._closing.is_set()
            if is_last_attempt:
                return
            if self._logging_error:
                self._closing.wait(RETRY_INTERVAL_SECONDS)
            else:
                self._wakeup.wait()

    def _flush_requests(self) -> None:
        run_logger = self._ensure_run_logger()
        keys = list(self._pending_requests)
        failure_seconds = 0.0
        for key in keys * 2:  # A failed request is retried once, after the others.
            if self._status == "KILLED" or failure_seconds > MAX_FAILURE_SECONDS:
                break
            start_time = time.monotonic()
            try:
                if key in self._pending_requests:
                    self._pending_requests[key](run_logger)
                    del self._pending_requests[key]
            except Exception as error:
                self._record_error(error)
                run_logger = self._ensure_run_logger()
                failure_seconds += time.monotonic() - start_time
        if not any(key in self._pending_requests for key in keys):
            self._logging_error = None

    def _ensure_run_logger(self) -> RunLogger:
        from augray.publish.tracking.run_logger import RunLogger  # It imports MLflow.

        self._run_logger = self._run_logger or RunLogger(self._destination, self._settings, self._store)
        return self._run_logger

    def _record_error(self, error: Exception) -> None:
        logger.warning("%s", redact_credentials("".join(traceback.format_exception(error))))
        self._logging_error = error
        self._run_logger = None  # The next one deletes any partially logged run.
