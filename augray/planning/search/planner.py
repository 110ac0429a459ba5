"""The names, candidates and trials of a search's proposals."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from augray.common.views import add_views_suffix
from augray.config.resources import Node
from augray.config.search import Choices
from augray.config.sweep import Sweep
from augray.data.dataset import Dataset
from augray.planning.candidates import BackboneLookup, Candidate, build_candidates
from augray.planning.plan import Plan, build_plan
from augray.planning.search.space import Proposal, SearchSpace
from augray.planning.trials import Trial

MIN_IMAGES_PER_CLASS = 8  # In a fraction of the training images.


class ProposalPlanner:
    """Plans each proposal once, on one task graph, so that shared tasks are counted once."""

    def __init__(
        self, sweep: Sweep, space: SearchSpace, dataset: Dataset, nodes: Sequence[Node], get_backbone: BackboneLookup
    ) -> None:
        self._sweep = sweep.model_copy(update={"choices": Choices()})  # Each proposal is one choice.
        self._space, self._dataset = space, dataset
        self._nodes, self._get_backbone = nodes, get_backbone
        self._get_named_plan = cache(self._build_named_plan)
        self.plain_baseline = Proposal(space.list_base_networks()[0])  # The proposal that is named `none`.
        self.initial_plan = self.build_plan([self.plain_baseline])

    def build_plan(self, proposals: Iterable[Proposal], **settings: Any) -> Plan:
        """Return the plan of a sweep that names `proposals` as its methods, and has `settings`."""
        entries = tuple(self._space.build_entry(proposal, self.get_name(proposal)) for proposal in proposals)
        sweep = self._sweep.model_copy(update={"methods": entries, **settings})
        plan = build_plan(sweep, self._dataset, self._nodes, self._get_backbone)
        return replace(plan, data_notes=[*plan.data_notes, *dict.fromkeys(self._space.notes)])

    def get_name(self, proposal: Proposal) -> str:
        return "none" if proposal == self.plain_baseline else self._space.get_name(proposal)

    def get_row_name(self, proposal: Proposal) -> str:
        """Return the name of the result row that would ship."""
        return add_views_suffix(self.get_name(proposal), self.get_candidate(proposal).views)

    def get_candidate(self, proposal: Proposal) -> Candidate:
        return self._get_plan(proposal).candidates[0]

    def get_trials(self, proposals: Iterable[Proposal]) -> list[Trial]:
        return [trial for proposal in proposals for trial in self._get_plan(proposal).comparison_trials]

    def get_refit_trials(self, proposals: Iterable[Proposal]) -> list[Trial]:
        return [self._get_plan(proposal).refit_trials[0] for proposal in proposals]

    def has_enough_images(self, train_fraction: float) -> bool:
        image_count = train_fraction * len(self.initial_plan.comparison_trials[0].split.train_indices)
        return image_count >= MIN_IMAGES_PER_CLASS * len(self._dataset.classes)

    def _get_plan(self, proposal: Proposal) -> Plan:
        return self._get_named_plan(proposal, self.get_name(proposal))

    def _build_named_plan(self, proposal: Proposal, name: str) -> Plan:
        sweep = self._sweep.model_copy(update={"methods": (self._space.build_entry(proposal, name),)})
        # The entry sets all that a GPU would change. Its baseline, if one is added, comes first.
        *_, candidate = build_candidates(
            sweep, self._get_backbone, has_gpu=False, native_size=self._dataset.native_size
        )
        return replace(self.initial_plan, candidates=(candidate,))
