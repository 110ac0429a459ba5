"""`augray check`."""

from dataclasses import asdict, dataclass
from functools import cache, partial
from importlib import import_module
from typing import Any

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from augray.common.environment import isolate_process_settings
from augray.common.timing import measure_seconds
from augray.config.sweep_file import serialize_sweep
from augray.data.sweep_source import SweepSource, open_temporary_sweep
from augray.errors import sanitize_message
from augray.executors.calibration import measure_speeds, measure_stored_speeds
from augray.executors.local_node import detect_local_node
from augray.executors.scheduler import find_missing_work
from augray.executors.threads import ThreadExecutor
from augray.networks.backbones import find_backbone
from augray.pipeline import ingest_sweep
from augray.planning.cost_model import estimate_bytes, estimate_seconds
from augray.planning.manifest_builder import build_manifest
from augray.planning.plan import build_plan
from augray.planning.search.rounds import Search
from augray.storage.artifact_store import ArtifactStore
from augray.storage.manifest import Origin
from augray.storage.status import format_duration

MAX_CLASSES_SHOWN = 30
STARTUP_IMPORT_COUNT = 9  # Starting Ray, its workers and MLflow takes as long as this many imports of PyTorch.
DRY_RUN_NOTE = "The rounds after the screening depend on the results, so those above are an example."


@dataclass(frozen=True)
class CheckResult:
    """The JSON of `check --json`."""

    data: dict[str, Any]  # The fields of `DatasetReport`.
    notes: list[str]
    sweep: dict[str, Any]  # The resolved sweep file.
    methods: list[str]
    trials: int
    estimated_seconds: int
    estimated_bytes: int

    def __rich__(self) -> Group:
        table = Table("class", box=None, pad_edge=False)
        table.add_column("images", justify="right")
        class_counts = sorted(self.data["classes"].items(), key=lambda item: item[1])
        for name, count in class_counts[:MAX_CLASSES_SHOWN]:
            table.add_row(Text(sanitize_message(name).replace("\n", r"\n")), f"{count:,}")
        if omitted_count := len(class_counts[MAX_CLASSES_SHOWN:]):
            table.add_row(f"and {omitted_count} larger ones")
        cost = (
            f"On this machine, from a new directory: about {format_duration(self.estimated_seconds)} (h:mm:ss) "
            f"and {self.estimated_bytes / 1e9:.1f} GB of disk."
        )
        return Group(table, "", *(Text(sanitize_message(note)) for note in [*self.notes, cost]))


@isolate_process_settings()
def check(target: SweepSource, *, quiet: bool = True, **settings: Any) -> CheckResult:
    """Validate the arguments of `run`, and estimate its time and disk space. This starts no Ray and writes nothing."""
    with open_temporary_sweep(target, settings) as (sweep, temp_directory):
        executor = ThreadExecutor(ArtifactStore(temp_directory))
        nodes, get_backbone = [detect_local_node(sweep.resources.cpus)], cache(find_backbone)
        dataset = ingest_sweep(sweep, executor, nodes, get_backbone)
        search = None
        if sweep.is_search:
            search = Search(sweep, dataset, nodes, get_backbone, partial(measure_stored_speeds, executor))
        plan = search.initial_plan if search else build_plan(sweep, dataset, nodes, get_backbone)
        build_manifest(plan, Origin(directory="", store=""))  # Validates `ship`.
        Console(stderr=True, quiet=quiet).print(f"Read {len(dataset):,} images. Timing the work...", highlight=False)
        notes = plan.format_notes()
        if search:
            notes = [*plan.data_notes, *(item.format_summary() for item in search.plan_rounds()), DRY_RUN_NOTE]
            plan = search.build_plan()
        trials = [*plan.comparison_trials, *plan.refit_trials]
        work = find_missing_work(trials, ArtifactStore(temp_directory / "empty"))
        if search:
            seconds = search.estimate_seconds()
        else:
            seconds = _estimate_startup_seconds() + estimate_seconds(plan, trials, work, measure_speeds(plan))
        return CheckResult(
            asdict(dataset.report),
            notes,
            serialize_sweep(plan.sweep),
            [candidate.name for candidate in plan.candidates],
            len(plan.comparison_trials),
            round(seconds),
            estimate_bytes(work),
        )


def _estimate_startup_seconds() -> float:
    import_seconds = measure_seconds(partial(import_module, "augray.networks.inference"), call_count=1)
    return STARTUP_IMPORT_COUNT * max(2.0, import_seconds)
