"""Group the images whose paths name their patient or specimen, such as person12_left.png and slide_3/7.png."""

import re

from augray.config.data import DISABLED
from augray.data.formatting import format_count
from augray.data.sources.sample_index import SampleIndex

# From the coarsest to the finest, as a patient can have several slides.
_GROUP_WORDS = ("patient|person|subject|subj|participant|donor", "specimen|slide|lesion|video")


def group_by_named_ids(index: SampleIndex) -> None:
    """Set the groups of `index` in place, unless it has some or the IDs only name the classes."""
    if any(sample.group for sample in index.samples):
        return
    text = "\n".join(index.paths).lower()
    for words in _GROUP_WORDS:
        if not any(word in text for word in words.split("|")):  # Much faster than the regular expression.
            continue
        pattern = re.compile(rf"(?<![a-z])({words})[-_ ]?(?:id[-_ ]?)?0*(\d+)")
        groups = ["".join(match.groups()) if (match := pattern.search(path.lower())) else "" for path in index.paths]
        labels = [sample.label for sample, group in zip(index.samples, groups, strict=True) if group]
        group_count = len({*groups} - {""})
        # Frames of one video, or one ID per class, leave nothing to hold out; one ID per image is a counter.
        if max(2, len(set(labels))) < group_count < len(labels):
            index.samples = [sample._replace(group=group) for sample, group in zip(index.samples, groups, strict=True)]
            index.notes.append(
                f'The paths name {format_count(group_count, "group")}, such as "{max(groups)}". Each stays in one '
                f"fold. Set group_column to {DISABLED} to ignore them."
            )
            return
