"""Resolve the sweep file's `ensembles` to models of its candidates."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from augray.common.views import VIEWS_SUFFIX, add_views_suffix
from augray.config.ensembles import ModelId, ReplicateEnsemble, add_fraction_suffix
from augray.config.sweep import Sweep
from augray.errors import InputError, suggest_choice
from augray.planning.candidates import Candidate


def resolve_ensembles(
    sweep: Sweep, candidates: Sequence[Candidate], skipped_names: Collection[str] = ()
) -> dict[str, list[ModelId]]:
    """Return each ensemble once for every training fraction that all its members have."""
    row_names = {
        (add_views_suffix(candidate.entry.name, views), candidate.config.train_fraction): add_views_suffix(
            candidate.name, views
        )
        for candidate in candidates
        for views in ("none", candidate.views)
    }
    valid_names = sorted({name for name, _ in row_names})
    fractions = {fraction for _, fraction in row_names}
    ensembles = {}
    for name, definition in sweep.ensembles.items():
        if isinstance(definition, ReplicateEnsemble):
            members = [(definition.method, replicate) for replicate in range(definition.replicates)]
        else:
            members = [(member, 0) for member in definition]
        members = [member for member in members if member[0].removesuffix(VIEWS_SUFFIX) not in skipped_names]
        for member, _ in members:
            if member not in valid_names:
                suggestion = suggest_choice(member, valid_names)
                raise InputError(f'ensembles.{name}: "{member}" is not among the methods. {suggestion}')
        common_fractions = [value for value in fractions if all((member, value) in row_names for member, _ in members)]
        if not common_fractions:
            raise InputError(f"ensembles.{name}: its members have no train_fraction in common. Give them one.")
        for fraction in sorted(common_fractions, reverse=True):
            model_ids = [(row_names[member, fraction], replicate) for member, replicate in members]
            ensembles[add_fraction_suffix(name, fraction, fractions)] = model_ids
    return ensembles


def add_required_replicates(candidate: Candidate, ensembles: Mapping[str, Sequence[ModelId]]) -> Candidate:
    row_names = (candidate.name, candidate.name + VIEWS_SUFFIX)
    counts = [replicate + 1 for members in ensembles.values() for name, replicate in members if name in row_names]
    return replace(candidate, replicates=max([candidate.replicates, *counts]))
