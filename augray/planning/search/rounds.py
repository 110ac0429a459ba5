"""Turn the policy's proposals into rounds that fit the budget, and the rounds into a sweep that names its methods."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import ceil

from augray.analysis import METRICS, EvaluationData
from augray.analysis.ensemble_selection import EnsembleSelector
from augray.analysis.metrics import score_replicates
from augray.config.ensembles import ShipRule
from augray.config.resources import Node
from augray.config.search import DEFAULT_BUDGET_SECONDS, SearchRecord, format_budget
from augray.config.sweep import Sweep
from augray.data.dataset import Dataset
from augray.data.splits import DEFAULT_FOLD_COUNT
from augray.errors import InputError
from augray.methods import describe
from augray.planning.candidates import BackboneLookup
from augray.planning.plan import Plan
from augray.planning.search import policy
from augray.planning.search.budget import Budget, SpeedMeasurer
from augray.planning.search.planner import ProposalPlanner
from augray.planning.search.policy import Alternatives, Evidence
from augray.planning.search.space import Network, Proposal, SearchSpace
from augray.storage.status import format_duration

PROPER_METRIC = "brier"
DEFAULT_SHIP_RULE = ShipRule(rule="greedy", max_members=6, max_passes=12)
# Shares of the budget.
MAX_SCREENING_SHARE = 0.3
MAX_BASE_SCREENING_SHARE = 0.2  # On the base network, where the smallest would do.
MAX_SAMPLED_SCREENING_SHARE = 0.15  # On a fraction of the images, where a smaller one would do.
MAX_LEARNING_CURVE_SHARE = 0.02
REFINEMENT_SHARE = 0.1  # What the first round leaves for the third.


@dataclass(frozen=True)
class Round:
    name: str
    plan: Plan  # Only this round's candidates.
    remaining_seconds: float  # Of the budget, as the round starts.

    def format_summary(self) -> str:
        names = ", ".join(candidate.name for candidate in self.plan.candidates)
        return f"Round {self.name}, with at most {format_duration(self.remaining_seconds)} left: {names}."


class Search:
    """Iterate over `plan_rounds`, run each, and pass the predictions of `build_plan` to `record_results`.

    The rounds depend only on the measured speeds and on cross-validation within the training images. Without
    `record_results` all candidates tie, which gives a dry run.
    """

    def __init__(
        self,
        sweep: Sweep,
        dataset: Dataset,
        nodes: Sequence[Node],
        get_backbone: BackboneLookup,
        measure_speeds: SpeedMeasurer,
    ) -> None:
        self.sweep = _add_search_defaults(sweep)
        self._has_default_budget = sweep.time_budget is None
        self._space = SearchSpace(sweep, dataset, get_backbone)
        self._planner = ProposalPlanner(self.sweep, self._space, dataset, nodes, get_backbone)
        self.initial_plan = self._planner.initial_plan
        self._budget = Budget(self._planner, sweep.time_budget or DEFAULT_BUDGET_SECONDS, measure_speeds)
        self._rounds: dict[str, Sequence[Proposal]] = {}
        self._unaffordable: list[Proposal] = []
        self._evidence = Evidence({})
        self._ship = self.sweep.ship

    def plan_rounds(self) -> Iterator[Round]:
        space, base = self._space, self._choose_base_network()
        screening = self._choose_screening(base)
        self._planner.plain_baseline = screening[0] if screening else Proposal(base)
        yield from self._start_round("networks", self._choose_networks(base, screening))
        yield from self._start_round("screening", screening)
        yield from self._plan_round("refining", policy.propose_refinements(space, base, self._evidence))
        requests = chain(
            policy.propose_combinations(space, self._evidence),
            policy.propose_fine_tunes(space, base, self._evidence),
            policy.propose_extensions(space, self._evidence),
        )
        yield from self._plan_round("combining", requests)
        yield from self._plan_round("extending", policy.propose_combinations(space, self._evidence))

    def record_results(self, data: EvaluationData) -> None:
        def compute_loss(proposal: Proposal) -> float:
            probabilities = data.get_candidate(self._planner.get_row_name(proposal)).probabilities
            return -float(score_replicates(METRICS[PROPER_METRIC], probabilities, data).values.mean())

        self._evidence = Evidence({proposal: compute_loss(proposal) for proposal in self._evidence.losses})
        self._ship, self._budget.members = self._choose_members(data)

    def build_plan(self) -> Plan:
        """Return the plan of all the rounds so far. Its sweep repeats them on any machine."""
        tried, get_name = self._evidence.losses, self._planner.get_name
        untried_names = dict.fromkeys(get_name(item) for item in self._unaffordable if item.train_fraction == 1)
        record = SearchRecord(
            rounds={name: tuple(map(get_name, proposals)) for name, proposals in self._rounds.items()},
            untried=tuple(name for name in untried_names if name not in map(get_name, tried)),
        )
        return self._planner.build_plan(tried, search=record, ship=self._ship, time_budget=self._budget.seconds)

    def estimate_seconds(self) -> float:
        """Estimate the whole search, if it ended now."""
        return self._budget.estimate_total([])

    def _choose_base_network(self) -> Network:
        budget, networks = self._budget, self._space.list_base_networks()
        budget.measure_proposals(map(Proposal, chain(networks, *self._space.list_other_networks(networks[0]))))
        totals = {network: budget.estimate_total([Proposal(network)]) for network in networks}
        if min(totals.values()) > budget.seconds:
            least = 10 * ceil(min(totals.values()) / 10)
            if not self._has_default_budget:
                raise InputError(
                    f"time_budget: {format_budget(budget.seconds)} is too short for these images on this machine. "
                    f"The least is {format_budget(least)}."
                )
            budget.seconds = least
        return next(network for network in networks if totals[network] <= budget.seconds)

    def _choose_screening(self, base: Network) -> list[Proposal]:
        """Screen all the methods on the best network and the most images that fit, or else as many as fit."""
        budget, first_round, is_grey = self._budget, [Proposal(base)], self.initial_plan.dataset.is_grey
        methods = [item.name for item in describe()[1:] if item.is_default and not (is_grey and item.needs_colour)]
        smallest = self._space.list_base_networks()[-1]
        fractions = [1.0, *filter(self._planner.has_enough_images, policy.SCREENING_FRACTIONS)]
        options = [(base, 1.0, MAX_BASE_SCREENING_SHARE), (smallest, 1.0, MAX_SCREENING_SHARE)]
        options += [(smallest, fraction, MAX_SAMPLED_SCREENING_SHARE) for fraction in fractions[1:]]
        options.append((smallest, fractions[-1], MAX_SCREENING_SHARE))
        spare_seconds = budget.seconds - budget.estimate_total(first_round)
        for network, fraction, share in options:
            proposals = policy.propose_screening(network, fraction, methods)
            limit = min(spare_seconds / 2, share * budget.seconds)
            if budget.estimate_next_round(first_round, proposals) <= limit:
                return proposals
        while len(proposals) > 1 and budget.estimate_next_round(first_round, proposals) > limit:
            self._unaffordable.insert(0, replace(proposals.pop(), train_fraction=1))
        return proposals if len(proposals) > 1 else []

    def _choose_networks(self, base: Network, screening: Sequence[Proposal]) -> list[Proposal]:
        budget, proposals = self._budget, [Proposal(base)]
        limit = budget.seconds - budget.estimate_next_round(proposals, screening)
        requests = map(policy.propose_networks, self._space.list_other_networks(base))
        proposals = self._fill_round(proposals, requests, limit - REFINEMENT_SHARE * budget.seconds)
        fractions = filter(self._planner.has_enough_images, policy.LEARNING_CURVE_FRACTIONS)
        curve = [[Proposal(base, train_fraction=fraction)] for fraction in fractions]
        limit = min(limit, budget.estimate_total(proposals) + MAX_LEARNING_CURVE_SHARE * budget.seconds)
        return self._fill_round(proposals, curve, limit)

    def _choose_members(self, data: EvaluationData) -> tuple[ShipRule, list[Proposal]]:
        """Lower `max_passes` until there is time to train and test the members that the rule selects."""
        ship, planner = self.sweep.ship, self._planner
        while True:
            weights = EnsembleSelector(data, METRICS[self.sweep.metric], ship).select_ensembles()["shipped"]
            names = {name for name, _ in weights.model_ids}
            members = [
                item for item in self._evidence.losses if {planner.get_name(item), planner.get_row_name(item)} & names
            ]
            passes = data.count_passes(names)
            exceeds_max_passes = passes > (ship.max_passes or passes)
            if exceeds_max_passes or self._budget.estimate_total([], members) <= self._budget.seconds:
                return ship, members
            ship = ship.model_copy(update={"max_passes": round(0.99 * passes, 6)})

    def _plan_round(self, name: str, requests: Iterable[Alternatives]) -> Iterator[Round]:
        return self._start_round(name, self._fill_round([], requests, self._budget.seconds))

    def _fill_round(self, proposals: list[Proposal], requests: Iterable[Alternatives], limit: float) -> list[Proposal]:
        """Add the first alternative of each request with which the search would end within `limit` seconds."""
        for alternatives in filter(None, requests):
            names = {self._planner.get_name(item) for item in (*self._evidence.losses, *proposals)}
            for proposal in alternatives:
                if self._planner.get_name(proposal) in names:
                    break
                if self._budget.can_add(proposals, proposal, limit):
                    proposals = [*proposals, proposal]
                    break
                if proposal is alternatives[0]:
                    self._unaffordable.append(proposal)
        return proposals

    def _start_round(self, name: str, proposals: Sequence[Proposal]) -> Iterator[Round]:
        if proposals := [proposal for proposal in proposals if proposal not in self._evidence.losses]:
            plan = replace(self.initial_plan, candidates=tuple(map(self._planner.get_candidate, proposals)))
            search_round = Round(name, plan, self._budget.seconds - self._budget.spent_seconds)
            self._budget.charge_round(proposals)
            self._rounds[name] = proposals
            self._evidence = Evidence({**self._evidence.losses, **dict.fromkeys(proposals, 0.0)})
            yield search_round


def _add_search_defaults(sweep: Sweep) -> Sweep:
    # The default cap must not exclude the views that the user asked for.
    ship = ({"max_passes": None} if sweep.views != "none" else {}) | sweep.ship.model_dump(exclude_unset=True)
    return sweep.model_copy(
        update={
            "time_budget": sweep.time_budget or DEFAULT_BUDGET_SECONDS,
            "metric": sweep.metric if "metric" in sweep.model_fields_set else PROPER_METRIC,
            "validation_folds": sweep.validation_folds or DEFAULT_FOLD_COUNT,
            "ship": DEFAULT_SHIP_RULE.model_copy(update=ship),
            "search": SearchRecord(),
        }
    )
