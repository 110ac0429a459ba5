"""Report a run's progress as bars on standard error, and in the status file."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import rich.progress
from rich.console import Console

from augray.common.files import write_atomically
from augray.errors import sanitize_message
from augray.storage.status import StageStatus, State, Status, format_duration
from augray.storage.sweep_directory import SweepDirectory
from augray.storage.tasks import Errors, OnDone, Task

LINE_INTERVAL_SECONDS = 60  # Between progress lines, if there is no terminal to draw a bar on.


@dataclass(frozen=True)
class TaskResult:
    key: str
    seconds: float = 0.0
    node: str = ""
    error: str = ""  # One sentence; empty after a success.
    traceback: str = ""


class Progress:
    def __init__(self, console: Console, status_file: Path | None = None) -> None:
        self.console = console
        self.status = Status(started=time.time(), updated=time.time())
        self._status_file = status_file

    def print_line(self, text: str) -> None:
        self.console.print(sanitize_message(text), markup=False, highlight=False, emoji=False, soft_wrap=True)

    def show_spinner(self, text: str) -> AbstractContextManager[object]:
        return self.console.status(text) if self.console.is_interactive else nullcontext()

    @contextmanager
    def track_stage(
        self, name: str, tasks: Sequence[Task], slot_count: int, on_done: OnDone | None = None
    ) -> Iterator[StageProgress]:
        stage = StageStatus(name=name, task_count=len(tasks), slots=slot_count, started=time.time())
        self.status.stages.append(stage)
        self.save_status()
        bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description:<18}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.fields[count]:>9}"),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.fields[remaining]}"),
            console=self.console,
            disable=not self.console.is_interactive,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        with bar if self.console.is_interactive else nullcontext():
            try:
                yield StageProgress(self, stage, tasks, bar, on_done)
            finally:
                stage.ended = time.time()
                self.save_status()

    def save_status(self, state: State = "running") -> None:
        self.status.state, self.status.updated = state, time.time()
        if self._status_file:
            with suppress(OSError):  # On a full disk, the error to report is that of the task.
                write_atomically(self._status_file, lambda path: path.write_text(self.status.model_dump_json()))


class StageProgress:
    """Counts the tasks of one stage as they start and finish."""

    def __init__(
        self,
        progress: Progress,
        stage: StageStatus,
        tasks: Sequence[Task],
        bar: rich.progress.Progress,
        on_done: OnDone | None,
    ) -> None:
        self.stage = stage
        self.errors: Errors = {}
        self.pending_tasks = {task.key: task for task in tasks}
        self._progress, self._bar, self._on_done = progress, bar, on_done
        self._running_keys: set[str] = set()
        self._total_work, self._completed_work = sum(task.work for task in tasks), 0.0
        self._bar_id = bar.add_task(stage.name, total=self._total_work, count=f"0/{len(tasks)}", remaining="")
        self._last_line_time = time.time()

    def record_start(self, key: str) -> None:
        self._running_keys.add(key)
        self.stage.running = len(self._running_keys)
        self._progress.save_status()

    def record_result(self, result: TaskResult) -> None:
        task, stage = self.pending_tasks.pop(result.key, None), self.stage
        if task is None:  # A retried block reports its tasks again.
            return
        self._running_keys.discard(task.key)
        self._completed_work += task.work
        stage.running = len(self._running_keys)
        stage.busy_seconds += result.seconds
        stage.nodes |= {result.node} - {""}
        if result.error:
            stage.failed += 1
            self.errors[task.key] = self._progress.status.failures[task.name or stage.name] = result.error
            with suppress(OSError):  # The log may be on the disk that is full.
                print(f"{task.name or stage.name} failed:\n{result.traceback or result.error}", file=sys.stderr)
        else:
            stage.done += 1
            if self._on_done:
                self._on_done(task.key)
        self._update_display()

    def _update_display(self) -> None:
        now, stage = time.time(), self.stage
        elapsed, count = now - stage.started, f"{stage.done}/{stage.task_count}"
        # From the finished tasks' own times, since `elapsed` also covers tasks that have yet to report.
        slot_seconds = stage.busy_seconds * (self._total_work / self._completed_work - 1)
        remaining_seconds = slot_seconds / max(1, min(stage.slots, len(self.pending_tasks)))
        remaining = f"{format_duration(remaining_seconds)} left" if self.pending_tasks else ""
        self._bar.update(self._bar_id, completed=self._completed_work, count=count, remaining=remaining)
        if self._bar.disable and (not self.pending_tasks or now - self._last_line_time > LINE_INTERVAL_SECONDS):
            self._last_line_time = now
            self._progress.print_line(f"{stage.name:<18}{count:>9}  {format_duration(elapsed)}  {remaining}".rstrip())
        if not self._running_keys or now - self._progress.status.updated > 0.5:
            self._progress.save_status()


@contextmanager
def report_progress(directory: SweepDirectory, *, quiet: bool) -> Iterator[Progress]:
    """Show progress on standard error, and send whatever else is written there to the sweep's log."""
    with os.fdopen(os.dup(2), "w", errors="replace") as terminal, directory.log_file.open("ab") as log:
        console = Console(file=terminal, width=Console(stderr=True).width, quiet=quiet)
        progress = Progress(console, directory.status_file)
        progress.save_status()
        try:
            _redirect_stderr(log.fileno())
            yield progress
        except BaseException as error:
            progress.save_status("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
            raise
        finally:
            _redirect_stderr(terminal.fileno())
        progress.save_status("finished")


def _redirect_stderr(descriptor: int) -> None:
    """Ray's C++ code and its child processes write to descriptor 2, and not to `sys.stderr`."""
    with suppress(OSError):
        sys.stderr.flush()
    os.dup2(descriptor, 2)
