"""The estimated time that a search has spent, and what further proposals would add.

No estimate depends on a clock or on the store's contents, so a resumed search makes the same decisions.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from augray.config.resources import ONE_CPU
from augray.planning.cost_model import Speeds, estimate_ingest_seconds, estimate_seconds, scale_speed
from augray.planning.plan import Plan
from augray.planning.search.planner import ProposalPlanner
from augray.planning.search.space import Proposal
from augray.planning.trials import Trial
from augray.recipes.base import FORWARD_PASSES_PER_WORK, TrainingConfig, TrialSpeed
from augray.storage.task_graph import find_missing_nodes

SpeedMeasurer = Callable[[Plan, Sequence[TrainingConfig]], Sequence[TrialSpeed]]  # On one thread.

FIXED_SECONDS = 35  # Starting Ray and MLflow, and publishing the results.
# A Tune round ends its workers, and new ones import PyTorch, read the backbones and on a GPU create a context.
CPU_ROUND_SECONDS, GPU_ROUND_SECONDS = 12, 24
MEASUREMENT_SECONDS = 14
MIN_MEASUREMENT_SHARE = 0.1  # With less of the budget left, no further backbone or recipe is timed.
THREAD_SCALING = 0.7  # A trial on n threads is taken to be n ** THREAD_SCALING times as fast as on one.


class Budget:
    """`members` are the proposals that are expected to ship, whose last training and test are still to be paid."""

    def __init__(self, planner: ProposalPlanner, seconds: float, measure_speeds: SpeedMeasurer) -> None:
        self._planner, self._plan, self._measure_speeds = planner, planner.initial_plan, measure_speeds
        self.seconds = seconds
        self.spent_seconds = FIXED_SECONDS + estimate_ingest_seconds(self._plan)
        self.members: list[Proposal] = []
        has_gpu = self._plan.sweep.resources.uses_gpu(self._plan.nodes)
        self._round_seconds = GPU_ROUND_SECONDS if has_gpu else CPU_ROUND_SECONDS
        self._base_config = self._plan.candidates[0].config
        self._timed_speeds: dict[TrainingConfig, TrialSpeed] = {}
        self._charged_keys: set[str] = set()

    def measure_proposals(self, proposals: Iterable[Proposal]) -> None:
        """Time each recipe and backbone once, at the first network's size. Other sizes are extrapolated."""
        configs = dict.fromkeys(self._get_timed_config(self._planner.get_candidate(item).config) for item in proposals)
        if new_configs := [config for config in configs if config not in self._timed_speeds]:
            self._timed_speeds |= zip(new_configs, self._measure_speeds(self._plan, new_configs), strict=True)
            self.spent_seconds += MEASUREMENT_SECONDS

    def can_add(self, proposals: Sequence[Proposal], proposal: Proposal, limit: float) -> bool:
        """Whether the search ends within `limit` seconds if `proposal` joins a last round of `proposals`."""
        if self._get_timed_config(self._planner.get_candidate(proposal).config) not in self._timed_speeds:
            seconds = max(self._estimate_untimed(proposal), MIN_MEASUREMENT_SHARE * self.seconds)
            if self.estimate_total(proposals) + seconds > limit:
                return False
            self.measure_proposals([proposal])
        return self.estimate_total([*proposals, proposal]) <= limit

    def estimate_total(self, proposals: Sequence[Proposal], members: Sequence[Proposal] | None = None) -> float:
        """Estimate the whole search, if it ends with a round of `proposals`. By default those join the members."""
        members = [*self.members, *_select_likely_members(proposals)] if members is None else members
        round_seconds, keys = self._estimate_round(self._planner.get_trials(proposals), self._charged_keys)
        refit_seconds, _ = self._estimate_round(self._planner.get_refit_trials(members), self._charged_keys | keys)
        return self.spent_seconds + round_seconds + refit_seconds

    def estimate_next_round(self, proposals: Sequence[Proposal], next_proposals: Sequence[Proposal]) -> float:
        """Estimate a round of `next_proposals` that follows a round of `proposals`."""
        _, keys = self._estimate_round(self._planner.get_trials(proposals), self._charged_keys)
        return self._estimate_round(self._planner.get_trials(next_proposals), self._charged_keys | keys)[0]

    def charge_round(self, proposals: Sequence[Proposal]) -> None:
        seconds, keys = self._estimate_round(self._planner.get_trials(proposals), self._charged_keys)
        self.spent_seconds += seconds
        self._charged_keys |= keys
        self.members += _select_likely_members(proposals)

    def _estimate_round(self, trials: Sequence[Trial], done_keys: set[str]) -> tuple[float, set[str]]:
        """Also return the keys of the round's tasks."""
        if not (trials := [trial for trial in trials if trial.output_key not in done_keys]):
            return 0, set()
        roots = [trial.node for trial in trials]
        work = find_missing_nodes(roots, lambda keys: [key for key in keys if key not in done_keys])
        seconds = self._round_seconds + estimate_seconds(self._plan, trials, work, Speeds(self._get_speed))
        return seconds, {node.task.key for nodes in work.values() for node in nodes}

    def _estimate_untimed(self, proposal: Proposal) -> float:
        """Estimate the training of a proposal that was not timed, from the first network's forward pass."""
        speed = self._get_speed(replace(self._base_config, size=proposal.network.size), threads=1)
        pass_count = FORWARD_PASSES_PER_WORK * sum(trial.cost.work for trial in self._planner.get_trials([proposal]))
        return pass_count * speed.per_input.get(False, 0) / ONE_CPU.count_slots(self._plan.nodes)

    def _get_timed_config(self, config: TrainingConfig) -> TrainingConfig:
        return replace(self._base_config, recipe=config.recipe, backbone=config.backbone)

    def _get_speed(self, config: TrainingConfig, threads: int) -> TrialSpeed:
        speed = scale_speed(self._timed_speeds[self._get_timed_config(config)], config, self._base_config.size)
        return replace(speed, per_work=speed.per_work / threads**THREAD_SCALING)


def _select_likely_members(proposals: Iterable[Proposal]) -> list[Proposal]:
    return [proposal for proposal in proposals if proposal.train_fraction == 1 and not proposal.is_screening]
