"""What each round of a search asks for, given the results so far. Nothing here knows the time that is left."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from augray.planning.search.space import VIEWS_METHOD, Network, Proposal, SearchSpace

Alternatives = Sequence[Proposal]  # The first that the budget allows is tried.

SCREENING_FRACTIONS = (0.2, 0.1, 0.05, 0.02, 0.01)  # Above 1 / (folds - 1), a fraction saves no embedding.
LEARNING_CURVE_FRACTIONS = (0.5, 0.25)
# These go first if not all methods fit. They are random, so their replicates measure the variance between seeds.
REPLICATED_METHODS = ("trivialaugment", "resized_crop", "randaugment", "flip_rotate", "flip_zoom", "affine")
SYMMETRY_METHOD = "dihedral"
MAX_SYMMETRY_LOSS = 0.003  # In Brier score. With a larger loss, only the mirror image is tried as a view.
CONFIRMED_METHOD_COUNT = 3
EXTENDED_NETWORK_COUNT = 3
VIEW_FALLBACKS = {"dihedral": ("flips", "mirror"), "flips": ("mirror",)}


@dataclass(frozen=True)
class Evidence:
    """The cross-validated Brier score of each proposal that has run. All are 0 in a dry run."""

    losses: Mapping[Proposal, float]

    def compute_gain(self, proposal: Proposal) -> float:
        """Return the decrease in loss from the same network without augmentation."""
        baseline = Proposal(proposal.network, train_fraction=proposal.train_fraction)
        return self.losses.get(baseline, self.losses[proposal]) - self.losses[proposal]

    def rank_networks(self, space: SearchSpace) -> list[Network]:
        baselines = [item for item in self.losses if item == Proposal(item.network)]
        return [
            item.network
            for item in sorted(baselines, key=self.losses.__getitem__)
            if item.network.recipe == space.recipe
        ]

    def rank_gains(self, *, screened: bool) -> list[Proposal]:
        """Return the augmentations that lowered the loss, best first."""
        proposals = [item for item in self.losses if item.is_screening == screened and self.compute_gain(item) > 0]
        return sorted(proposals, key=self.compute_gain, reverse=True)


def propose_networks(networks: Sequence[Network]) -> Alternatives:
    return [Proposal(network) for network in networks]


def propose_screening(network: Network, train_fraction: float, methods: Sequence[str]) -> list[Proposal]:
    """Return the baseline, and then `methods` in the order of their priority."""
    names = dict.fromkeys([SYMMETRY_METHOD, *REPLICATED_METHODS, *methods])
    baseline = Proposal(network, train_fraction=train_fraction)
    return [
        baseline,
        *(
            replace(baseline, method=name, replicates=1 + (name in REPLICATED_METHODS), is_screening=True)
            for name in names
        ),
    ]


def propose_refinements(space: SearchSpace, base: Network, evidence: Evidence) -> Iterator[Alternatives]:
    """Try views and the larger size of the other backbones, and confirm and combine the screening's best methods."""
    best, *_ = networks = [network for network in evidence.rank_networks(space) if network.size >= base.size]
    larger = [propose_networks(space.list_larger_networks(network)) for network in networks]
    symmetry_gains = [evidence.compute_gain(item) for item in evidence.losses if item.method == SYMMETRY_METHOD]
    views = "dihedral" if symmetry_gains and symmetry_gains[0] > -MAX_SYMMETRY_LOSS else "mirror"
    methods = [item.method for item in evidence.rank_gains(screened=True) if item.method != SYMMETRY_METHOD]
    methods = methods[:CONFIRMED_METHOD_COUNT]
    if len(methods) > 1:
        methods.insert(2, "+".join(methods[:2]))
    confirmations = [[Proposal(base, method, replicates=count) for count in (2, 1)] for method in methods]

    if best.size > base.size or all(network.size == base.size for network in networks):  # It helped, or is untried.
        yield from larger
    yield _propose_views(space, base, views)
    yield from confirmations[:1]
    yield _propose_views(space, base, "zoom")
    yield from confirmations[1:]
    yield from larger


def propose_combinations(space: SearchSpace, evidence: Evidence) -> Iterator[Alternatives]:
    """Give the best networks the views and the method that gained most."""
    networks, gains = evidence.rank_networks(space)[:EXTENDED_NETWORK_COUNT], evidence.rank_gains(screened=False)
    views = list(dict.fromkeys(item.views for item in gains if item.method == VIEWS_METHOD))
    methods = [item.method for item in gains if item.method != VIEWS_METHOD]
    for kind in views[:1]:
        yield from (_propose_views(space, network, kind) for network in networks)
    for kind in views[1:]:
        yield _propose_views(space, networks[0], kind)
    for method in methods[:1]:
        yield [Proposal(networks[0], method, views[0] if views else "none")]


def propose_fine_tunes(space: SearchSpace, base: Network, evidence: Evidence) -> Iterator[Alternatives]:
    """Train with the other recipes, on the best augmentation. A fine-tune zooms by itself."""
    gains = [item for item in evidence.rank_gains(screened=False) if item.views != "zoom"]
    best = gains[0] if gains else Proposal(base)
    sizes = space.list_sizes(evidence.rank_networks(space)[0])
    for recipe in space.other_recipes:
        yield [Proposal(Network(base.model, size, recipe), best.method, best.views) for size in sizes]


def propose_extensions(space: SearchSpace, evidence: Evidence) -> Iterator[Alternatives]:
    yield from map(propose_networks, space.list_extra_networks(evidence.rank_networks(space)[0]))


def _propose_views(space: SearchSpace, network: Network, kind: str) -> Alternatives:
    kinds = () if space.has_fixed_views else (kind, *VIEW_FALLBACKS.get(kind, ()))
    return [Proposal(network, VIEWS_METHOD, kind) for kind in kinds]
