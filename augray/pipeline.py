"""The stages of a sweep, in order."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from augray.common.environment import isolate_process_settings
from augray.config.resources import Node
from augray.config.sweep import Sweep
from augray.config.sweep_file import serialize_sweep
from augray.config.yaml_io import write_yaml
from augray.data.dataset import Dataset
from augray.data.ingest import ingest_dataset
from augray.data.sweep_source import SweepSource, open_sweep
from augray.executors.calibration import measure_stored_speeds
from augray.executors.progress import Progress, report_progress
from augray.executors.ray_executor import RayExecutor
from augray.executors.scheduler import check_disk_space, complete_trials, run_report_tasks
from augray.networks.backbones import find_backbone
from augray.planning.candidates import BackboneLookup, resolve_training_options
from augray.planning.manifest_builder import build_manifest
from augray.planning.plan import Plan, build_plan, check_sweep
from augray.planning.search.rounds import Search
from augray.publish.inference_costs import build_timing_tasks
from augray.publish.previous_results import check_same_dataset, inherit_settings, read_previous_manifest
from augray.publish.results import SweepResult, publish_results
from augray.publish.sweep_analysis import analyze_sweep, load_evaluation_data
from augray.publish.sweep_tracking import create_trial_logger, track_sweep
from augray.publish.tracking.tracker import Tracker
from augray.storage.artifact_store import ArtifactStore
from augray.storage.leases import hold_lease
from augray.storage.manifest import Origin
from augray.storage.tasks import Executor


@isolate_process_settings()
def run(
    target: SweepSource,
    *,
    out: str | Path | None = None,
    address: str | None = None,
    quiet: bool = False,
    **settings: Any,
) -> SweepResult:
    """Compare networks and augmentations, and ship the best model. A second call runs only the missing tasks.

    Without `methods`, it searches within `time_budget`.

    Args:
        target: A sweep file, a directory of images or a table of labels; or, with `labels=`, images in memory shaped
            (images, height, width[, channels]).
        out: The output directory. The default is `runs/NAME`.
        address: A Ray cluster to attach to, such as "auto". The default is an embedded Ray.
        quiet: Whether to hide the progress.
        settings: Keys of a sweep file, which override it.

    Example:
        >>> result = augray.run("leaves/", time_budget="5m")
        >>> result = augray.run("leaves/", methods=["dwt", "elastic"], folds=5)
        >>> result.table[["name", "accuracy", "verdict"]]
    """
    with (
        open_sweep(target, out, settings) as (sweep, directory),
        report_progress(directory, quiet=quiet) as progress,
        create_executor(sweep, ArtifactStore(sweep.store or directory.store_directory), progress, address) as executor,
    ):
        previous_manifest = read_previous_manifest(directory)
        sweep, get_backbone = inherit_settings(sweep, previous_manifest), cache(find_backbone)
        dataset = ingest_sweep(sweep, executor, executor.nodes, get_backbone)
        search = None
        if sweep.is_search:
            search = Search(sweep, dataset, executor.nodes, get_backbone, partial(measure_stored_speeds, executor))
        plan = search.initial_plan if search else build_plan(sweep, dataset, executor.nodes, get_backbone)
        for note in plan.data_notes if search else plan.format_notes():
            progress.print_line(note)
        check_disk_space(plan, executor.store)
        origin = Origin(directory=str(directory.path), store=executor.store.location)
        manifest = build_manifest(plan, origin)
        check_same_dataset(previous_manifest, manifest, directory)
        settings = serialize_sweep(search.sweep if search else plan.sweep)
        if not directory.manifest_file.exists():  # Otherwise the file describes the existing results until the end.
            write_yaml(directory.sweep_file, settings)

        with track_sweep(settings, sweep.mlflow, directory.path, executor.store, progress.print_line) as tracker:
            if search:
                plan = run_search(search, origin, executor, tracker)
                manifest = build_manifest(plan, origin)
            log_trial = create_trial_logger(manifest, tracker)
            # Before training, since a Tune round ends its workers and new ones would import PyTorch only for this.
            run_report_tasks(plan, executor, build_timing_tasks(manifest))
            if not search:
                complete_trials(plan.comparison_trials, plan, executor, progress.status, log_trial, "Training")
            analysis = analyze_sweep(manifest)
            refit_trials = plan.select_refit_trials([name for name, _ in analysis.shipped.model_ids])
            complete_trials(refit_trials, plan, executor, progress.status, log_trial, "Training to ship")
            return publish_results(manifest, analysis, directory, executor.store, tracker, plan.sweep)


def run_search(search: Search, origin: Origin, executor: RayExecutor, tracker: Tracker) -> Plan:
    """Run the comparison trials of every round, and return the plan that holds them all."""
    progress = executor.progress
    for search_round in search.plan_rounds():
        progress.print_line(search_round.format_summary())
        check_disk_space(search_round.plan, executor.store)
        manifest = build_manifest(search.build_plan(), origin)
        trials, log_trial = search_round.plan.comparison_trials, create_trial_logger(manifest, tracker)
        complete_trials(trials, search_round.plan, executor, progress.status, log_trial, "Training")
        search.record_results(load_evaluation_data(manifest))
    return search.build_plan()


@contextmanager
def create_executor(
    sweep: Sweep, store: ArtifactStore, progress: Progress, address: str | None
) -> Iterator[RayExecutor]:
    with hold_lease(store, f"a sweep on {sweep.data.path}") as is_only_user:
        if is_only_user:
            store.remove_leftovers()
        with RayExecutor(store, progress, sweep.resources, address, sweep.data.images or sweep.data.path) as executor:
            yield executor


def ingest_and_plan(sweep: Sweep, executor: Executor, nodes: Sequence[Node]) -> Plan:
    get_backbone = cache(find_backbone)
    return build_plan(sweep, ingest_sweep(sweep, executor, nodes, get_backbone), nodes, get_backbone)


def ingest_sweep(sweep: Sweep, executor: Executor, nodes: Sequence[Node], get_backbone: BackboneLookup) -> Dataset:
    check_sweep(sweep, nodes, get_backbone)
    options = resolve_training_options(sweep, has_gpu=sweep.resources.uses_gpu(nodes))
    assert options.size
    return ingest_dataset(
        sweep.get_data_spec(),
        executor,
        size=options.size,
        augment_size=options.augment_size,
        split_spec=sweep.get_split_spec(),
    )
