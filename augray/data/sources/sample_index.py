"""The input and output of a layout reader: a `DataSource`, and a `SampleIndex` of images that are not yet opened."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from augray.config.data import DataSpec
from augray.data import files

TRAIN, VALIDATION, TEST = ROLES = ("train", "val", "test")
DROPPED = "dropped"  # The fold, in folds.csv, of a copy of a held-out image.
UNLABELLED = "unlabelled"  # The label of an image whose format marks it as having none. Such images are ignored.
COMPANIONS = "masks or other companions of images (see keep_companions)"  # A key of `SampleIndex.ignored_paths`.

_ROLE_NAME = re.compile(
    rf"""(?:seg_)?
    (?: (?P<{TRAIN}>train|training|trn)
      | (?P<{VALIDATION}>val|valid|validation|validate|dev)
      | (?P<{TEST}>test|testing) )
    (?:[ _-]?(?:set|data|dataset|images|imgs|split|list))?""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class DataSource:
    spec: DataSpec
    location: str  # `spec.path` as an absolute path or a URI.
    path_type: str  # The result of `files.get_path_type(location)`.
    paths: list[str]  # The visible files in a directory, at any depth and relative to `location`. Otherwise empty.
    hidden_paths: list[str]

    @cached_property
    def image_paths(self) -> list[str]:
        return list(filter(files.has_image_suffix, self.paths))

    @cached_property
    def other_paths(self) -> list[str]:
        return sorted(set(self.paths).difference(self.image_paths))


class Sample(NamedTuple):
    path: str  # Relative to the root of the index.
    label: str = ""
    group: str = ""
    fold: str = ""  # A role or a fold name, if the data have a predefined split.

    @property
    def role(self) -> str:
        return self.fold if self.fold in ROLES else TRAIN


@dataclass
class SampleIndex:
    root: str
    samples: list[Sample] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # Messages about automatic decisions.
    ignored_paths: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # By reason.
    invalid_files: dict[str, str] = field(default_factory=dict)  # Error messages by path.
    fold_errors: dict[str, str] = field(default_factory=dict)  # Added to `invalid_files` unless the path is ignored.
    detected_settings: dict[str, str] = field(default_factory=dict)  # Values for keys of the DataSpec.
    has_label_cells: bool = False  # The labels are from a table or a list, in which one cell may hold several.

    @property
    def paths(self) -> list[str]:
        return [sample.path for sample in self.samples]

    @property
    def roles(self) -> list[str]:
        return [sample.role for sample in self.samples]

    def ignore_samples(self, reason: str, predicate: Callable[[Sample], bool]) -> None:
        self.ignored_paths[reason] += [sample.path for sample in self.samples if predicate(sample)]
        self.samples = [sample for sample in self.samples if not predicate(sample)]


def parse_role(name: str) -> str | None:
    """Return the role that `name` spells, such as "val" for "Validation_Set", or None."""
    match = _ROLE_NAME.fullmatch(name.strip())
    return match.lastgroup if match else None


def find_role(path: str) -> str:
    """Return the role that a directory in `path` names, or else a word in its file name. Empty if there is none."""
    *directories, name = path.split("/")
    return next(filter(None, map(parse_role, [*directories, *re.split(r"[\W_]+", name)])), "")
