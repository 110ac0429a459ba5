"""Tasks, each of which produces one artifact, and the interface of the executors that run them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from augray.config.resources import ONE_CPU, ResourceRequest
from augray.errors import IncompleteError
from augray.storage.artifact_store import Artifact, ArtifactStore

Errors = dict[str, str]  # The cause of each failed task, by key.
OnDone = Callable[[str], object]  # Receives the key of each task as soon as its artifact is stored.

# A running task passes its training metrics to this callback, which the executor sets.
METRIC_REPORTER: ContextVar[Callable[[dict[str, float]], None]] = ContextVar("metric_reporter", default=lambda _: None)


@dataclass(frozen=True)
class Task:
    """A function that produces the artifact `key`. It is pickled for a worker, so it holds keys and not pixels."""

    key: str
    function: Callable[[ArtifactStore], Artifact]
    image_count: int
    name: str = ""  # For messages.
    config: Mapping[str, object] = field(default_factory=dict)  # The hyperparameters of a trial, as scalars.
    image_cost: float = 1  # Relative to the other tasks of its stage.

    @property
    def work(self) -> float:
        """For progress and load balancing."""
        return max(1, self.image_count) * self.image_cost

    def run(self, store: ArtifactStore) -> None:
        if not store.has(self.key):  # A retry, or another run on the same store, may have produced it.
            store.put(self.key, self.function(store))


class Executor(ABC):
    """Runs the tasks whose artifacts are missing from `store`. `stage` names the tasks in progress messages."""

    store: ArtifactStore

    @abstractmethod
    def run_tasks(self, stage: str, tasks: Sequence[Task], request: ResourceRequest = ONE_CPU) -> Errors:
        """Run data-processing tasks, each with the resources of `request`."""

    def run_trials(self, stage: str, tasks: Sequence[Task], request: ResourceRequest, on_done: OnDone) -> Errors:
        """Run training tasks, and call `on_done` for each that succeeds. A process trains one at a time."""
        errors: Errors = {}
        for task in tasks:
            errors |= self.run_tasks(stage, [task], request)
            if task.key not in errors:
                on_done(task.key)
        return errors

    def complete_tasks(self, stage: str, tasks: Sequence[Task]) -> None:
        """Run data-processing tasks, and raise if one fails."""
        if errors := self.run_tasks(stage, tasks):
            raise IncompleteError(f"{stage} failed: {next(iter(errors.values()))}")
