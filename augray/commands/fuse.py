"""`augray fuse`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from augray.common.environment import isolate_process_settings
from augray.config.sweep import require_positive_class
from augray.config.sweep_file import read_sweep, validate_sweep
from augray.config.training import parse_list
from augray.errors import InputError
from augray.executors.progress import Progress, report_progress
from augray.executors.scheduler import complete_trials, invalidate_incomplete_trials
from augray.pipeline import create_executor, ingest_and_plan
from augray.planning.manifest_merging import merge_manifests
from augray.publish.inference_costs import build_timing_tasks
from augray.publish.previous_results import check_same_dataset, read_previous_manifest
from augray.publish.results import SweepResult, publish_results
from augray.publish.sweep_analysis import analyze_sweep
from augray.publish.sweep_tracking import track_sweep
from augray.publish.tracking.lookup import find_sweep_directory
from augray.storage.artifact_store import ArtifactStore
from augray.storage.manifest import CandidateRecord, Origin, SweepManifest
from augray.storage.sweep_directory import SweepDirectory

RUN_PREFIXES = ("runs:/", "http://", "https://")


@isolate_process_settings()
def fuse(
    sweeps: str | Path | Sequence[str | Path],
    *,
    out: str | Path,
    members: str | Sequence[str] | None = None,
    rule: str | None = None,
    max_members: int | None = None,
    metric: str | None = None,
    positive: str | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> SweepResult:
    """Analyze finished sweeps with the same folds together, and ship an ensemble of their candidates.

    Args:
        sweeps: Sweep directories, or MLflow runs as `runs:/ID`.
        out: The output directory.
        members: The result rows to ship. Otherwise `rule` selects up to `max_members` by `metric`.
        positive: The class whose recall is the sensitivity.
        address: A Ray cluster, for members that have no refit trial yet.
        quiet: Whether to hide the progress.

    Example:
        >>> augray.fuse(["runs/probe", "runs/tuned"], out="runs/both", rule="greedy")
    """
    sources = [sweeps] if isinstance(sweeps, str | Path) else sweeps
    paths = [
        find_sweep_directory(str(source)) if str(source).startswith(RUN_PREFIXES) else source for source in sources
    ]
    manifests = {source.path: SweepManifest.load(source) for source in map(SweepDirectory, paths)}
    directory = SweepDirectory(out)
    if directory.path in manifests or directory.sweep_file.exists():
        raise InputError(f"{directory.path} holds a sweep, whose results would be replaced. Choose another --out.")
    manifest = merge_manifests(manifests)
    ship = {"members": parse_list(members), "rule": rule, "max_members": max_members}
    ship = {key: value for key, value in ship.items() if value is not None}
    overrides = validate_sweep(
        {"data": ".", "metric": metric or manifest.sweep.metric, "ship": ship or manifest.sweep.ship}
    )
    manifest.sweep.positive = str(positive) if positive is not None else manifest.sweep.positive
    if overrides.metric != manifest.sweep.metric:
        require_positive_class(overrides.metric, manifest.sweep.positive, manifest.dataset.classes)
    manifest.sweep.metric, manifest.sweep.ship = overrides.metric, overrides.ship
    analysis = analyze_sweep(manifest)

    with directory.acquire_lock(), report_progress(directory, quiet=quiet) as progress:
        check_same_dataset(read_previous_manifest(directory), manifest, directory)
        candidates_by_origin = defaultdict(list)
        for candidate in (manifest.get_candidate(name) for name, _ in analysis.shipped.model_ids):
            if invalidate_incomplete_trials([candidate.refit_key], candidate.store):
                candidates_by_origin[candidate.origin].append(candidate)
        for origin, candidates in candidates_by_origin.items():
            _run_refit_trials(origin, candidates, progress, address)
        store = ArtifactStore(directory.store_directory)
        for task in build_timing_tasks(manifest):
            task.run(store)
        with track_sweep(
            manifest.sweep.to_json(), manifest.sweep.mlflow, directory.path, store, progress.print_line
        ) as tracker:
            return publish_results(manifest, analysis, directory, store, tracker)


def _run_refit_trials(
    origin: Origin, candidates: Sequence[CandidateRecord], progress: Progress, address: str | None
) -> None:
    """Train the members that their own sweep did not ship, and so did not refit."""
    sweep_file = SweepDirectory(origin.directory).sweep_file
    sweep = read_sweep(sweep_file, {"metric": "accuracy"})  # No trial depends on the metric.
    with create_executor(sweep, ArtifactStore(origin.store), progress, address) as executor:
        plan = ingest_and_plan(sweep, executor, executor.nodes)
        trials_by_key = {trial.key: trial for trial in plan.refit_trials}
        for candidate in candidates:
            if candidate.refit_key not in trials_by_key:
                raise InputError(
                    f'"{candidate.name}" has no network trained on all the images, and its images or code have changed '
                    f"since it was scored. Run `augray run {sweep_file}`, then fuse."
                )
        trials = [trials_by_key[candidate.refit_key] for candidate in candidates]
        complete_trials(trials, plan, executor, progress.status, lambda key: None, "Training to ship")
