"""A sweep applied to its dataset and nodes: the splits, the candidates, and so every trial."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import prod

from augray.analysis import check_metric
from augray.analysis.evaluation_data import check_positive_class
from augray.analysis.results import check_unique_names
from augray.common.arrays import Indices
from augray.common.views import VIEWS_SUFFIX, add_views_suffix
from augray.config import format_1
from augray.config.ensembles import ModelId, add_fraction_suffix
from augray.config.resources import Node, ResourceRequest
from augray.config.search import Choices
from augray.config.sweep import Sweep, require_positive_class
from augray.data.dataset import Dataset
from augray.data.dataset_report import format_notes
from augray.data.splits import Split, Splits, has_fixed_split, make_splits, subsample_split
from augray.errors import InputError
from augray.methods.pixels import PAPER_SIZE
from augray.methods.preview import select_preview_indices
from augray.planning.candidates import (
    BackboneLookup,
    Candidate,
    build_candidates,
    format_skipped_methods,
    get_training_entries,
    resolve_training_options,
    to_method_entries,
)
from augray.planning.ensembles import add_required_replicates, resolve_ensembles
from augray.planning.resources import choose_request
from augray.planning.task_graph_builder import TaskGraphBuilder
from augray.planning.trials import Trial

MAX_TRIALS = 20_000
UNUSED_BUDGET_NOTE = "This sweep runs exactly the methods that it names, so time_budget has no effect."


@dataclass(frozen=True)
class Plan:
    sweep: Sweep  # Fully resolved.
    dataset: Dataset
    splits: Splits
    nodes: Sequence[Node]
    candidates: tuple[Candidate, ...]
    ensembles: dict[str, list[ModelId]]
    data_notes: list[str]
    builder: TaskGraphBuilder

    @cached_property
    def comparison_trials(self) -> list[Trial]:
        """In the order of candidate, replicate and split."""
        return self._build_trials(self.splits.comparison, all_replicates=True)

    @cached_property
    def refit_trials(self) -> list[Trial]:
        """For each candidate, the trial whose model would ship."""
        return self._build_trials([self.splits.refit], all_replicates=False)

    @cached_property
    def example_indices(self) -> Indices:
        """A few training images, for the report's samples and for timings."""
        train_indices = self.splits.refit.train_indices
        return train_indices[select_preview_indices(self.dataset.labels[train_indices])]

    def select_refit_trials(self, row_names: Collection[str]) -> list[Trial]:
        names = {name.removesuffix(VIEWS_SUFFIX) for name in row_names}
        return [trial for trial in self.refit_trials if trial.candidate.name in names]

    def choose_trial_request(self, *, can_use_gpu: bool, trials: Sequence[Trial] = ()) -> ResourceRequest:
        """By default it depends on all trials and not on the missing ones, so a resumed run uses the same threads."""
        trials = trials or self.comparison_trials
        memory = max(trial.cost.memory_bytes for trial in trials)
        return choose_request(
            self.sweep.resources, self.nodes, trial_count=len(trials), memory=memory, can_use_gpu=can_use_gpu
        )

    def format_notes(self) -> list[str]:
        names = ", ".join(candidate.name for candidate in self.candidates)
        return [
            *([format_1.NOTE] if self.sweep.format == 1 else []),
            *self.data_notes,
            *([UNUSED_BUDGET_NOTE] if self.sweep.time_budget and not self.sweep.search else []),
            *dict.fromkeys(str(candidate.config) for candidate in self.candidates),
            f"{len(self.comparison_trials)} trials compare {names}.",
        ]

    def _build_trials(self, splits: Sequence[Split], *, all_replicates: bool) -> list[Trial]:
        subsample = cache(
            lambda fraction: [subsample_split(split, self.dataset, fraction, self.sweep.seed) for split in splits]
        )
        is_cross_validated, checkpoint_seconds = (
            len(self.splits.comparison) > 1,
            self.sweep.resources.checkpoint_seconds,
        )
        return [
            Trial(candidate, split, replicate, self.builder, is_cross_validated, checkpoint_seconds)
            for candidate in self.candidates
            for replicate in range(candidate.replicates if all_replicates else 1)
            for split in subsample(candidate.config.train_fraction)
        ]


def check_sweep(sweep: Sweep, nodes: Sequence[Node], get_backbone: BackboneLookup) -> None:
    """Raise for an invalid method, recipe, model or ensemble member, before any image is read."""
    candidate_count = sum(
        prod(len(value) for value in entry.parameters.values() if isinstance(value, list))
        * len({*(entry.training if "train_fraction" in entry.training.model_fields_set else sweep).train_fraction})
        for entry in get_training_entries(sweep)
    )
    _check_trial_count(candidate_count * sweep.replicates * sweep.repeats * (sweep.folds or 1))
    candidates = build_candidates(sweep, get_backbone, has_gpu=sweep.resources.uses_gpu(nodes), native_size=PAPER_SIZE)
    rows = [(candidate, views) for candidate in candidates for views in {"none", candidate.views}]
    fractions = {candidate.config.train_fraction for candidate in candidates}
    default_ensembles = {
        add_views_suffix(add_fraction_suffix("all", candidate.config.train_fraction, fractions), views)
        for candidate, views in rows
    }
    row_names = [add_views_suffix(candidate.name, views) for candidate, views in rows]
    check_unique_names([*row_names, *{*default_ensembles, *resolve_ensembles(sweep, candidates)}])


def build_plan(sweep: Sweep, dataset: Dataset, nodes: Sequence[Node], get_backbone: BackboneLookup) -> Plan:
    check_metric(sweep.metric, len(dataset.classes))
    check_positive_class(sweep.positive, dataset.classes)
    require_positive_class(sweep.metric, sweep.positive, dataset.classes)
    splits, has_gpu = make_splits(dataset, sweep.get_split_spec()), sweep.resources.uses_gpu(nodes)

    all_candidates = build_candidates(sweep, get_backbone, has_gpu=has_gpu, native_size=dataset.native_size)
    colour_names = (candidate.entry.name for candidate in all_candidates if candidate.method.needs_colour)
    skipped_names = list(dict.fromkeys(colour_names)) if dataset.is_grey else []
    candidates = [candidate for candidate in all_candidates if candidate.entry.name not in skipped_names]
    ensembles = resolve_ensembles(sweep, candidates, skipped_names)
    candidates = [add_required_replicates(candidate, ensembles) for candidate in candidates]
    _check_trial_count(sum(candidate.replicates for candidate in candidates) * len(splits.comparison))

    options = resolve_training_options(sweep, has_gpu=has_gpu, native_size=dataset.native_size)
    resolved = dict(options) | {"data": dataset.spec, "methods": to_method_entries(all_candidates, options)}
    resolved["choices"] = Choices()
    if not has_fixed_split(dataset, sweep.get_split_spec()):
        resolved |= {"folds": len(splits.comparison) // sweep.repeats, "validation_folds": None}
    notes = [
        *format_notes(dataset.report),
        *splits.notes,
        *([format_skipped_methods(skipped_names)] if skipped_names else []),
    ]
    builder = TaskGraphBuilder(dataset, sweep.seed, splits)
    return Plan(sweep.model_copy(update=resolved), dataset, splits, nodes, tuple(candidates), ensembles, notes, builder)


def _check_trial_count(trial_count: int) -> None:
    if trial_count > MAX_TRIALS:
        raise InputError(
            f"this sweep has {trial_count:,} trials or more, and the limit is {MAX_TRIALS:,}. "
            "Use fewer methods, values, replicates or repeats, or divide it and join the parts with `augray fuse`."
        )
