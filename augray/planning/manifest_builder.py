"""Record a plan as a manifest."""

import json
from collections import defaultdict

from augray.common.views import add_views_suffix
from augray.config.sweep_file import serialize_sweep
from augray.planning.plan import Plan
from augray.planning.trials import Trial
from augray.storage.manifest import CandidateRecord, DatasetRecord, Origin, SplitRecord, SweepManifest, SweepSettings


def build_manifest(plan: Plan, origin: Origin) -> SweepManifest:
    dataset = plan.dataset
    baseline_names = {
        candidate.config: candidate.name for candidate in reversed(plan.candidates) if candidate.is_baseline
    }
    trial_keys: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
    for trial in plan.comparison_trials:
        trial_keys[trial.candidate.name, trial.replicate].append(trial.key)

    def build_record(refit_trial: Trial, views: str) -> CandidateRecord:
        candidate, config = refit_trial.candidate, refit_trial.candidate.config
        name = add_views_suffix(candidate.name, views)
        baseline_name = baseline_names.get(config, plan.candidates[0].name)
        assert candidate.entry.training.recipe
        return CandidateRecord(
            name=name,
            baseline=None if name == baseline_name else baseline_name,
            settings=candidate.get_settings(views),
            parameters=json.loads(json.dumps(candidate.method.parameters, default=repr)),
            recipe=candidate.entry.training.recipe,
            backbone=config.backbone.name,
            backbone_digest=config.backbone.digest,
            preprocessing=dataset.get_preprocessing(config.augment_size),
            views=views,
            shippable=views == candidate.views or candidate.is_baseline,  # A plain baseline can ship if views hurt.
            origin=origin,
            trial_keys=[trial_keys[candidate.name, replicate] for replicate in range(candidate.replicates)],
            refit_key=refit_trial.key,
            samples_key=plan.builder.build_samples_node(candidate, plan.example_indices).task.key,
        )

    records = [
        build_record(trial, views)
        for trial in plan.refit_trials
        for views in dict.fromkeys(["none", trial.candidate.views])
    ]
    restrict_shippable(records)
    plan.sweep.ship.check_members([record.name for record in records if record.shippable])
    *splits, refit_split = (
        SplitRecord(
            repeat=split.repeat,
            fold=split.fold,
            validation_indices=split.validation_indices.tolist(),
            test_indices=split.test_indices.tolist(),
        )
        for split in (*plan.splits.comparison, plan.splits.refit)
    )
    return SweepManifest(
        sweep=SweepSettings.model_validate(serialize_sweep(plan.sweep)),
        notes=plan.data_notes,
        dataset_report=dataset.report,
        dataset=DatasetRecord(
            classes=list(dataset.classes),
            root=dataset.root,
            paths=list(dataset.paths),
            labels=dataset.labels.tolist(),
            groups=list(dataset.groups),
            split_group_ids=dataset.split_group_ids.tolist(),
            digests=list(dataset.digests),
            assignment=list(plan.splits.assignment),
        ),
        splits=splits,
        refit_split=refit_split,
        refit_train_indices=max((trial.split.train_indices for trial in plan.refit_trials), key=len).tolist(),
        candidates=records,
        ensembles=plan.ensembles,
    )


def restrict_shippable(records: list[CandidateRecord]) -> None:
    """Let a record ship only if it has the largest training fraction, and is the first name of its model."""
    max_fraction = max(record.settings["train_fraction"] for record in records)
    first_names = {(record.refit_key, record.views): record.name for record in reversed(records)}
    for record in records:
        is_first = first_names[record.refit_key, record.views] == record.name
        record.shippable &= is_first and record.settings["train_fraction"] == max_fraction
