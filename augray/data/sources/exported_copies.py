"""Group the exported copies of one photo by their file names, such as NAME_jpg.rf.HASH.jpg and NAME_rot15.png."""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from augray.data.formatting import format_count, format_list
from augray.data.sources.sample_index import DROPPED, ROLES, Sample, SampleIndex

_GEOMETRIC_WORDS = ("flip", "rot", "mirror", "crop", "zoom", "shift", "shear")
_WORDS = (*_GEOMETRIC_WORDS, "aug", "blur", "nois", "bright", "contrast", "copy")
_TAG = (
    rf"(?:(?:[hv]|horizontal_?|vertical_?)?(?:{'|'.join(_WORDS)})(?:ment(?:ed|ation)?|at(?:ed?|ion)|[pr]?ed|ness|[ey])?"
    r"(?:_?(?:lr|ud|tb|horizontal|vertical|[hvxy]))?|orig(?:inal)?|\d+deg)"
)
_TRAILING_TAG = re.compile(
    rf"(?P<rest>.*(?:[^ _.-](?=[ _.-])|\d(?=[a-z])))[ _.-]*(?:{_TAG})(?:[ _-]{{0,2}}\(?\d+(?:\.\d+)?\)?(?:deg)?)?$"
)
_LEADING_TAG = re.compile(rf"(?:{_TAG})\d*[ _-]+(?P<rest>.+)")
_ROBOFLOW_TAG = re.compile(r"(?:_(?:jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]{8,}$")
_TAG_HINTS = (*_WORDS, "deg", ".rf.")  # Without one of these, a name has no tag but "original".
_TAG_HINT = re.compile("|".join([*_WORDS, "deg", "orig"]))
_MAX_COPIES_WITHOUT_ORIGINAL = 20


def group_exported_copies(index: SampleIndex) -> None:
    """Give the copies of each photo one group, and drop those that the predefined split separates from the others."""
    samples, dropped_paths, families = index.samples, [], list(_find_families(index.samples))
    merged_groups: dict[str, str] = {}  # Maps a group to one that it is part of.

    def find_group(name: str) -> str:
        while name in merged_groups:
            name = merged_groups[name]
        return name

    for rows in families:
        kept_fold = max((samples[row].fold for row in rows), key=_get_fold_priority)
        for row in rows:
            if samples[row].fold not in (kept_fold, DROPPED, ""):  # A fold file's omissions are reported later.
                samples[row] = samples[row]._replace(fold=DROPPED)
                dropped_paths.append(samples[row].path)
        declared_groups = {find_group(samples[row].group) for row in rows if samples[row].fold == kept_fold} - {""}
        group = min(declared_groups, default=samples[rows[0]].path)
        merged_groups |= dict.fromkeys(declared_groups - {group}, group)
        for row in rows:
            path, label, declared_group, fold = samples[row]
            samples[row] = Sample(path, label, declared_group or group, fold)
    if merged_groups:
        index.samples = [sample._replace(group=find_group(sample.group)) for sample in samples]
    if families:
        index.notes.append(
            f"By their names, {sum(map(len, families)):,} files are copies of {format_count(len(families), 'photo')}, "
            f"such as {format_list((samples[row].path for row in families[0]), 2)}. Each photo's copies share a group."
        )
    if dropped_paths:
        index.notes.append(
            f"Dropped {format_count(len(dropped_paths), 'image')} named as a copy of a held-out image: "
            f"{format_list(dropped_paths, 3)}."
        )


def _get_fold_priority(fold: str) -> int:
    """Order the folds so that test images are kept before validation images, and those before training images."""
    return -1 if fold in (DROPPED, "") else ROLES.index(fold) if fold in ROLES else 0


def _find_families(samples: Sequence[Sample]) -> Iterator[list[int]]:
    """Yield the rows of each photo that has several files."""
    names = [sample.path.rpartition("/")[2].lower() for sample in samples]
    text = "\n".join(names)
    if not any(hint in text for hint in _TAG_HINTS):  # Much faster than the regular expressions.
        return
    stems = [name.rpartition(".")[0] or name for name in names]
    rows_by_photo = defaultdict(list)  # Numbering often restarts in each class, so the label is part of the key.
    for row, (sample, stem) in enumerate(zip(samples, stems, strict=True)):
        rows_by_photo[sample.label, _remove_tags(stem)[-1]].append(row)
    class_sizes = Counter(sample.label for sample in samples)
    for (label, photo), rows in rows_by_photo.items():
        if len(rows) < 2:
            continue
        rows_by_stem = {photo: rows}
        if not re.search(r"\d", photo) and _is_counter([stems[row] for row in rows], label, class_sizes[label]):
            rows_by_stem = defaultdict(list)
            for row in rows:
                rows_by_stem[_remove_tags(stems[row])[-2]].append(row)
        for photo_rows in rows_by_stem.values():
            families = _separate_namesakes(
                {row: (samples[row].path.rpartition("/")[0], stems[row]) for row in photo_rows}
            )
            yield from (family for family in families if len({stems[row] for row in family}) > 1)


def _remove_tags(stem: str) -> list[str]:
    """Return `stem` without Roboflow's hash, and then what remains after each of its tags is removed in turn."""
    stems = [stem := _ROBOFLOW_TAG.sub("", stem) if ".rf." in stem else stem]
    while _TAG_HINT.search(stem) and (match := _TRAILING_TAG.match(stem) or _LEADING_TAG.match(stem)):
        stems.append(stem := match["rest"])
    return stems


def _is_counter(stems: Sequence[str], label: str, class_size: int) -> bool:
    """Return whether the innermost tag of `stems` numbers distinct photos, as in leaf_rot_1 to leaf_rot_500."""
    reductions = list(map(_remove_tags, stems))
    if any(len(reduction) == 1 for reduction in reductions):  # The original exists.
        return False
    first_tag = reductions[0][-2].replace(reductions[0][-1], "", 1)
    is_in_label = not set(re.findall("[a-z]+", first_tag)).isdisjoint(re.findall("[a-z]+", label.lower()))
    return is_in_label or len(stems) > min(class_size / 2, _MAX_COPIES_WITHOUT_ORIGINAL)


def _separate_namesakes(files: Mapping[int, tuple[str, str]]) -> list[list[int]]:
    """Split rows, given their directories and stems, if a stem recurs: train/1.png and test/1.png are two photos."""
    if len({stem for _, stem in files.values()}) == len(files):
        return [list(files)]
    stem_counts = Counter(stem for _, stem in set(files.values()))
    recurring_stem = min(stem_counts, key=lambda stem: (-stem_counts[stem], len(stem), stem))
    families: dict[str, list[int]] = {directory: [] for directory, stem in files.values() if stem == recurring_stem}
    for row, (directory, _) in files.items():
        families[directory if directory in families else _find_nearest_directory(directory, families)].append(row)
    return list(families.values())


def _find_nearest_directory(directory: str, candidates: Iterable[str]) -> str:
    components = directory.split("/")
    return max(candidates, key=lambda candidate: sum(map(operator.eq, components, candidate.split("/"), strict=False)))
