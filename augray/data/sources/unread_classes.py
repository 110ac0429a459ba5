"""Reject a class directory whose files are all in a format that augray does not read."""

import mimetypes
import posixpath
import re
from collections import Counter

from augray.data import files
from augray.data.formatting import format_count, format_list, format_quoted_list
from augray.data.sources.directory_tree import index_directories
from augray.data.sources.filename_patterns import has_field
from augray.data.sources.sample_index import DataSource, SampleIndex
from augray.data.sources.tables import TABLE_SUFFIXES
from augray.errors import InputError

# Any other suffix may be a format of images, since there are too many of those to list.
_AUXILIARY_SUFFIXES = TABLE_SUFFIXES | {
    *(".txt", ".md", ".rst", ".html", ".doc", ".docx", ".xls", ".json", ".xml", ".yaml", ".yml", ".toml", ".ini"),
    *(".py", ".pyc", ".ipynb", ".m", ".r", ".sh", ".js", ".css", ".log", ".db", ".cfg", ".cache", ".url", ".lnk"),
    *(".pt", ".pth", ".ckpt", ".onnx", ".safetensors", ".keras", ".pkl", ".joblib"),
}
_AUXILIARY_DIRECTORY = re.compile(
    r"[\W_]*(doc|document(ation)?|paper|note|licen[cs]e|annotation|label|mask|meta(data)?|script|src|code|v?env|log"
    r"|model|weight|checkpoint|run|result|output|feature|embedding|cache|archive|download|backup|raw|figure|plot|asset)s?",
    re.IGNORECASE,
)
_MIN_CLASS_SHARE = 0.1  # Of the smallest class.


def check_unread_classes(index: SampleIndex, source: DataSource) -> None:
    """Raise if a sibling of the class directories of `index` has files but no image, unless `leave_out` lists it."""
    candidate_paths = [
        path for path in source.other_paths if "/" in path and files.get_suffix(path) not in _AUXILIARY_SUFFIXES
    ]
    pattern = source.spec.pattern or ""
    has_labels_in_names = has_field(pattern, "label") and "/" not in pattern
    if not candidate_paths or not index.samples or has_labels_in_names:
        return
    # One file per directory is enough to find the labels.
    image_paths = list({posixpath.dirname(path): path for path in index.paths}.values())
    image_directories = set(map(posixpath.dirname, image_paths))
    candidate_paths = [path for path in candidate_paths if posixpath.dirname(path) not in image_directories]
    samples = index_directories(index.root, image_paths + candidate_paths).samples
    image_classes = {(sample.label, sample.fold) for sample in samples[: len(image_paths)]}
    known_classes = {(sample.label, sample.fold) for sample in index.samples}
    if len(known_classes) > 1 and image_classes != known_classes:  # The other files are above the class directories.
        return
    unread_samples = [
        sample
        for sample in samples[len(image_paths) :]
        if sample.label
        and (sample.label, sample.fold) not in image_classes
        and not _AUXILIARY_DIRECTORY.fullmatch(sample.label)
    ]
    left_out_samples = [sample for sample in unread_samples if sample.label in source.spec.leave_out]
    unread_samples = [sample for sample in unread_samples if sample.label not in source.spec.leave_out]
    # A few files of an unknown type, such as misc/data.zip, are no class.
    min_count = max(2, _MIN_CLASS_SHARE * min(Counter(sample.label for sample in index.samples).values()))
    file_counts = Counter(sample.label for sample in unread_samples)
    unread_samples = [
        sample for sample in unread_samples if file_counts[sample.label] >= min_count or _has_image_type(sample.path)
    ]
    if names := sorted({sample.label for sample in unread_samples}):
        raise InputError(
            f"{index.root}: no image can be read in the class {format_quoted_list(names, 5)}. It has "
            f"{format_count(len(unread_samples), 'file')} in other formats "
            f"({format_list((sample.path for sample in unread_samples), 3)}). Convert them to PNG or TIFF, or if the "
            "directory is no class, list it in leave_out."
        )
    index.samples += left_out_samples  # So that they are counted as left out.


def _has_image_type(path: str) -> bool:
    return (mimetypes.guess_file_type(path)[0] or "").startswith("image/")
