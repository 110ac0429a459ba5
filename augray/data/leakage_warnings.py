"""Warn of file names that suggest undeclared groups, which would leak across folds."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from augray.data.formatting import format_count
from augray.data.sources.sample_index import Sample, parse_role

_GROUP_PATTERNS = [
    r"(?i)(?<![a-z])(?P<group>(?:patient|person|subject|subj|sub|case|slide|specimen|pat|pt|p|id)[-_ ]?\d+)",
    # A prefix of up to three tokens, of which the last has a digit, as an ID does.
    *(rf"^(?P<group>{'[^-_ ]+[-_ ]' * token_count}[^-_ ]*\d[^-_ ]*)[-_ ]" for token_count in range(3)),
]


def find_leakage_warnings(samples: Sequence[Sample]) -> list[str]:
    paths = {sample.path for sample in samples}  # A group of exported copies is named after one of their paths.
    if any(sample.group and sample.group not in paths for sample in samples):
        return []
    names = [posixpath.basename(sample.path) for sample in samples]
    min_group_count = max(5, 2 * len({sample.label for sample in samples}))  # Rules out class and camera prefixes.
    for noun, pattern, groups in _iterate_candidate_groupings(samples, names):
        photos = dict.fromkeys(zip(groups, (sample.group or sample.path for sample in samples), strict=True))
        group_sizes = Counter(group for group, _ in photos if group)
        shared_groups = [group for group, size in group_sizes.items() if size > 1]
        grouped_count = sum(group_sizes[group] for group in shared_groups)
        if len(shared_groups) >= min_group_count and grouped_count >= len(photos) / 2:
            return [
                f'The images have {format_count(len(group_sizes), noun)}, such as "{shared_groups[0]}", but no groups '
                "are declared. If each identifies a patient, a specimen or similar, scores will be too high. To keep "
                f"each in one fold, set pattern: '{pattern}'."
            ]
    return []


def _iterate_candidate_groupings(
    samples: Sequence[Sample], names: Sequence[str]
) -> Iterator[tuple[str, str, list[str]]]:
    """Yield a noun for the message, the pattern that declares the grouping, and the group of each sample."""
    directories = [posixpath.dirname(sample.path) for sample in samples]
    subdirectories = [
        directory if (name := posixpath.basename(directory)) != sample.label and not parse_role(name) else ""
        for sample, directory in zip(samples, directories, strict=True)
    ]
    yield "directory path", "(?P<group>.+)/", subdirectories
    for pattern in _GROUP_PATTERNS:
        matches = map(re.compile(pattern).search, names)
        yield "shared name", pattern, [match["group"] if match else "" for match in matches]
