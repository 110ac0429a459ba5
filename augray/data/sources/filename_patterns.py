"""Extract labels, groups and IDs from file names with the regular expression `DataSpec.pattern`."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from augray.data.sources.sample_index import Sample, SampleIndex
from augray.errors import InputError


def has_field(pattern: str | None, name: str) -> bool:
    return pattern is not None and name in re.compile(pattern).groupindex


def match_fields(pattern: str, path: str) -> dict[str, str] | None:
    match = re.search(pattern, path if "/" in pattern else posixpath.basename(path))
    return match.groupdict("") if match else None


def match_samples(
    index: SampleIndex, samples: Iterable[Sample], pattern: str
) -> Iterator[tuple[Sample, dict[str, str]]]:
    """Yield each matching sample with its named groups, and record the rest in `index.ignored_paths`."""
    for sample in samples:
        if fields := match_fields(pattern, sample.path):
            yield sample, fields
        else:
            index.ignored_paths["not matching the pattern"].append(sample.path)


def apply_pattern(index: SampleIndex, pattern: str | None) -> SampleIndex:
    """Replace labels and groups with those that `pattern` captures, and ignore the samples that do not match."""
    if pattern is not None and index.samples:
        samples = [
            sample._replace(label=fields.get("label", sample.label), group=fields.get("group", sample.group))
            for sample, fields in match_samples(index, index.samples, pattern)
        ]
        if not samples:
            raise InputError(f"pattern: '{pattern}' matches no file. An example path is {index.samples[0].path}.")
        index.samples = samples
    return index
