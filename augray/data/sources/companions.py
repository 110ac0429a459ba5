"""Find the masks, depth maps and thumbnails that accompany images. A name counts only if its image exists too."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

_MASK_WORDS = ("mask", "seg", "segmentation", "gt", "groundtruth", "truth", "label", "annotation", "trimap", "matte")
_WORDS = (*_MASK_WORDS, "depth", "overlay", "superpixel", "thumb", "thumbnail")
_INITIALS = "".join(word[0] for word in (*_WORDS, "binary"))  # A lookahead for these speeds up the search.
_COMPANION_WORD = re.compile(
    rf"(?<![a-z])(?=[{_INITIALS}])(?:ground[ _-]|binary[ _-]?|seg[ _-]?)?(?:{'|'.join(_WORDS)})s?(?![a-z])"
)
_IMAGE_WORD = re.compile(r"(?<![a-z])(?:jpeg)?(?:image|img|photo|rgb|raw|original|orig)s?(?![a-z])")
_MASK_NUMBER = re.compile(rf"(?<=.)({_COMPANION_WORD.pattern})[ _-]?\d+$")  # The second mask of 7.png is 7_mask_1.png.
_MIN_PAIRED_SHARE = 0.8  # Of the files in a directory of companions. Some of their images may have been deleted.

ImageKey = tuple[tuple[str, ...], tuple[str, ...]]  # The tokens of a directory and of a stem.


def has_companion_word(name: str) -> bool:
    return _COMPANION_WORD.search(name.lower()) is not None


def find_companions(paths: Sequence[str]) -> set[str]:
    """Return those of the image `paths` that are beside their image, or in a directory such as masks/."""
    if not _may_have_companion_word(paths):
        return set()
    stems_by_directory: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for path in paths:
        directory, _, name = path.rpartition("/")
        stems_by_directory[directory][path] = name.rpartition(".")[0].lower()
    companions = set().union(*map(_find_adjacent_companions, stems_by_directory.values()))
    return companions | _find_directory_companions(stems_by_directory)


def _may_have_companion_word(names: Iterable[str]) -> bool:
    text = "\n".join(names).lower()
    return any(word in text for word in _WORDS)  # Much faster than the regular expression.


def _find_adjacent_companions(stems: Mapping[str, str]) -> set[str]:
    if not _may_have_companion_word(stems.values()):
        return set()
    marked_paths = {path for path, stem in stems.items() if _COMPANION_WORD.search(stem)}
    if len(marked_paths) in (0, len(stems)):
        return set()
    image_stems = {_tokenize(stem) for path, stem in stems.items() if path not in marked_paths}
    return {path for path in marked_paths if not image_stems.isdisjoint(_list_image_stems(stems[path]))}


def _find_directory_companions(stems_by_directory: Mapping[str, Mapping[str, str]]) -> set[str]:
    # A directory that contains every image, such as mask_dataset/, says nothing about any of them.
    prefix_length = len(posixpath.commonpath(list(stems_by_directory)))
    names = {directory: directory[prefix_length:].lower() for directory in stems_by_directory}
    marked_directories = [directory for directory, name in names.items() if _COMPANION_WORD.search(name)]
    if len(marked_directories) in (0, len(names)):
        return set()
    image_keys: set[ImageKey] = set()
    for directory in names.keys() - marked_directories:
        directory_tokens = _tokenize(names[directory])
        image_keys.update((directory_tokens, _tokenize(stem)) for stem in stems_by_directory[directory].values())
    stem_counts = Counter(stem for _, stem in image_keys)
    unique_directories = {stem: directory for directory, stem in image_keys if stem_counts[stem] == 1}

    companions: set[str] = set()
    class_names = _find_class_names(names[directory] for directory in marked_directories)
    for directory in marked_directories:
        if not class_names.isdisjoint(names[directory].split("/")):
            continue
        directory_tokens = _tokenize(names[directory])
        stems = [_list_image_stems(stem) for stem in stems_by_directory[directory].values()]
        paired_count = sum(any((directory_tokens, stem) in image_keys for stem in options) for options in stems)
        # One directory may hold the masks of every class. Classes whose files are numbered alike have no unique stems.
        image_directories = [unique_directories[options[0]] for options in stems if options[0] in unique_directories]
        if len(set(image_directories)) > 1:
            paired_count = max(paired_count, len(image_directories))
        if paired_count >= _MIN_PAIRED_SHARE * len(stems):
            companions.update(stems_by_directory[directory])
    return companions


def _find_class_names(directories: Iterable[str]) -> set[str]:
    """Return face_mask, which may be a class beside face, unless it is one of several, as cat_mask and dog_mask are."""
    components = {name for directory in directories for name in directory.split("/")}
    names = {name for name in components if name.endswith("mask") and _tokenize(name)}
    return names if len(names) == 1 else set()


def _list_image_stems(companion_stem: str) -> Sequence[tuple[str, ...]]:
    return _tokenize(companion_stem), _tokenize(_MASK_NUMBER.sub(r"\1", companion_stem))


def _tokenize(name: str) -> tuple[str, ...]:
    """Return the words and numbers that an image's name shares with its companion's: "7" for img_7 and 7_mask."""
    return tuple(re.findall(r"\d+|[^\W\d_]+", _IMAGE_WORD.sub(" ", _COMPANION_WORD.sub(" ", name))))
