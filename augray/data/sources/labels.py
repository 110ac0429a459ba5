"""Normalize the labels of a `SampleIndex`, and reject those that are not one class per image."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

from augray.config.data import DataSpec
from augray.data.formatting import format_count, format_list, format_quoted_list, sort_unique_names
from augray.data.sources.sample_index import SampleIndex
from augray.data.sources.text_files import SURROGATE
from augray.data.sources.text_table import LABEL_SEPARATOR
from augray.errors import InputError, suggest_choice

_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))(?:[.,]0{1,2}|\.0+)?")  # Not 007, 1.10 or 1,000.
# "unknown", "none" and "other" are often real classes.
_PLACEHOLDER_LABEL = re.compile(
    r"[\W_]*((un|no|not|non|without|to|tobe)[\W_]?(label(s|l?ed)?|annotat(ed?|ions?))|unsorted|uncategori[sz]ed)"
    r"([\W_]?(images|imgs|data))?[\W_]*",
    re.IGNORECASE,
)
_LIST_OF_LABELS = re.compile(r"""\[\s*['"].*['"]\s*,\s*['"].*['"]\s*]|\[\d+(,? \d+|,\d+)+]""")
_MAX_LABEL_PARTS = 20


def normalize_labels(index: SampleIndex, spec: DataSpec) -> None:
    """Apply `rename` and `leave_out`, merge the spellings of numbers, and remove the samples without one label."""
    labels, ignore_reasons = _map_labels(index, spec)
    conflicts = _find_conflicts(index, labels)
    valid_samples = []
    for sample in index.samples:
        label = labels[sample.label]
        if sample.label in ignore_reasons:
            index.ignored_paths[ignore_reasons[sample.label]].append(sample.path)
        elif not label:
            index.invalid_files[sample.path] = "it has no label"
        elif sample.path in conflicts:
            names = format_quoted_list(sorted(conflicts[sample.path]), 4)
            index.invalid_files[sample.path] = f"its rows disagree on the label: {names}. Keep one"
        elif SURROGATE.search(sample.path):
            index.invalid_files[ascii(sample.path)] = "its name is not UTF-8. Rename it"
        else:
            valid_samples.append(sample if label == sample.label else sample._replace(label=label))
    index.samples = valid_samples
    label_counts = Counter(sample.label for sample in valid_samples)
    _reject_similar_spellings(label_counts)
    if index.has_label_cells and not spec.combined_labels:
        _reject_combined_labels(label_counts, exempt_labels=spec.rename.values())


def merge_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to its shortest equivalent in `names`: "1.0" to "1", and a decomposed "é" to a composed one."""
    spellings: dict[str, str] = {}
    return {
        name: spellings.setdefault(
            match[1] if (match := _WHOLE_NUMBER.fullmatch(name)) else unicodedata.normalize("NFC", name), name
        )
        for name in sorted(set(names), key=lambda name: (len(name), name))
    }


def _map_labels(index: SampleIndex, spec: DataSpec) -> tuple[dict[str, str], dict[str, str]]:
    """Return the class of each label as it is written, and the reasons for ignoring some of those labels."""
    raw_labels = {sample.label for sample in index.samples}
    names = {label: " ".join(unicodedata.normalize("NFC", label).split()) for label in raw_labels}
    classes = sort_unique_names([*names.values(), *spec.rename.values()])
    for name in spec.rename:
        if name not in classes:
            raise InputError(f'rename: there is no class "{name}". {suggest_choice(name, classes)}')
    # Not an error, so that one sweep file works for both a full dataset and a subset.
    if missing_classes := [name for name in spec.leave_out if name not in classes]:
        index.notes.append(f"leave_out lists {format_quoted_list(missing_classes)}, which the data do not have.")

    numbers, labels, ignore_reasons = merge_spellings(names.values()), {}, {}
    if merged_names := [
        f'"{name}" as "{number}"' for name, number in numbers.items() if name not in (number, *spec.rename)
    ]:
        index.notes.append(f"Read the labels {format_list(merged_names)}.")
    for raw_label, name in names.items():
        spelling = name if name in spec.rename else numbers[name]
        labels[raw_label] = spec.rename.get(spelling, spelling)
        if {name, spelling, labels[raw_label]} & set(spec.leave_out):
            ignore_reasons[raw_label] = "in classes that are left out"
        elif name not in spec.rename and _PLACEHOLDER_LABEL.fullmatch(name):
            ignore_reasons[raw_label] = "marked unlabelled (rename makes them a class)"
    return labels, ignore_reasons


def _find_conflicts(index: SampleIndex, labels: Mapping[str, str]) -> dict[str, set[str]]:
    """Return the classes of each path that has several. A row that is marked unlabelled contradicts no other."""
    if len(set(index.paths)) == len(index.samples):
        return {}
    classes_by_path = defaultdict(set)
    for sample in index.samples:
        if not _PLACEHOLDER_LABEL.fullmatch(labels[sample.label]):
            classes_by_path[sample.path].add(labels[sample.label])
    return {path: classes for path, classes in classes_by_path.items() if len(classes) > 1}


def _reject_similar_spellings(labels: Iterable[str]) -> None:
    spellings = defaultdict(list)
    for label in sort_unique_names(labels):
        spellings[re.sub(r"[ _]|(?<=[a-z]{2})-(?=[a-z]{2})", "", label.casefold())].append(label)
    for names in spellings.values():
        if len(names) > 1:
            raise InputError(
                f"The labels {format_quoted_list(names)} differ only in case or spacing. If they are one class, use "
                f'one spelling or set rename: {{"{names[1]}": "{names[0]}"}}. Otherwise give one a distinct name.'
            )


def _reject_combined_labels(label_counts: Mapping[str, int], exempt_labels: Collection[str]) -> None:
    classes = {label.casefold() for label in label_counts}
    has_lists = (
        len({LABEL_SEPARATOR in label for label in classes}) > 1
    )  # In a taxonomy, every label has the separator.
    labels = [
        label
        for label in label_counts
        if label not in exempt_labels
        and ((has_lists and LABEL_SEPARATOR in label) or _is_combined(label.casefold(), classes))
    ]
    if labels:
        raise InputError(
            f"{format_count(sum(label_counts[label] for label in labels), 'image')} may have several labels: "
            f"{format_quoted_list(sort_unique_names(labels), 5)}. A model predicts one class per image. List these in "
            "rename or leave_out, or set combined_labels to true to keep each combination as a class."
        )


def _is_combined(label: str, classes: Collection[str]) -> bool:
    if _LIST_OF_LABELS.search(label):
        return True
    # These delimiters are rare within a name, so one known class among the parts is enough.
    if any(part in classes for part in re.split(r" ?[;|] ?|,(?=[^\d ])", label) if part != label):
        return True
    # Otherwise every part must be a class: "rust scab" is combined, and "leaf rust" beside "rust" is not.
    for delimiter in (r" ?(?:[,+/&]| and ) ?", "[ _]"):
        parts = re.split(delimiter, label, maxsplit=_MAX_LABEL_PARTS)
        if len(set(parts)) > 1 and all(part in classes for part in parts):
            return True
    words = label.split(" ", _MAX_LABEL_PARTS)
    return any(" ".join(words[:end]) in classes and " ".join(words[end:]) in classes for end in range(1, len(words)))
