"""The schema of `status.json`, which a run updates and `augray status` prints."""

from datetime import timedelta
from typing import Literal

from pydantic import BaseModel, Field
from rich.console import Group
from rich.table import Table
from rich.text import Text

from augray.errors import sanitize_message

State = Literal["running", "finished", "failed", "interrupted", "killed"]


class StageStatus(BaseModel, validate_by_name=True, serialize_by_alias=True):
    name: str
    task_count: int = Field(alias="jobs")
    slots: int  # How many tasks can run at once.
    started: float
    ended: float | None = None
    done: int = 0
    running: int = 0
    failed: int = 0
    busy_seconds: float = 0  # The sum over the finished tasks.
    nodes: set[str] = set()


class Status(BaseModel):
    state: State = "running"
    started: float
    updated: float
    trials: int = 0  # Planned so far. `stored_trials` of them existed before this run.
    stored_trials: int = 0
    stages: list[StageStatus] = []
    failures: dict[str, str] = {}

    def compute_duration(self, stage: StageStatus) -> float:
        return (stage.ended or self.updated) - stage.started

    def compute_utilization(self, stage: StageStatus) -> float:
        return stage.busy_seconds / max(1e-9, max(1, stage.slots) * self.compute_duration(stage))

    def __rich__(self) -> Group:
        table = Table("stage", box=None, pad_edge=False)
        for heading in ("done", "running", "failed", "of", "time", "slots", "busy", "nodes"):
            table.add_column(heading, justify="right")
        for stage in self.stages:
            counts = (stage.done, stage.running if self.state == "running" else 0, stage.failed, stage.task_count)
            duration, utilization = format_duration(self.compute_duration(stage)), self.compute_utilization(stage)
            table.add_row(
                *map(str, (stage.name, *counts, duration, stage.slots, f"{utilization:.0%}", len(stage.nodes)))
            )
        summary = f"{self.state.capitalize()} after {format_duration(self.updated - self.started)}."
        if self.trials:
            summary += f" {self.trials} trials, of which {self.stored_trials} were already stored."
        failures = [Text(sanitize_message("\n".join(f"{name}: {cause}" for name, cause in self.failures.items())))]
        return Group(Text(summary), *([table] if self.stages else []), *(failures if self.failures else []))


def format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
