"""A model directory: a manifest, a card, weights named by their content, and the digests of the training images."""

import hashlib
import json
import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel, ValidationError

from augray.common.hashing import compute_file_checksum
from augray.errors import InputError
from augray.model.card import Card, render_card
from augray.model.members import EnsembleMember

FORMAT = 1
MANIFEST_FILE, CARD_FILE, TRAINING_DIGESTS_FILE = "model.json", "README.md", "trained_on.txt"
WEIGHTS_PATTERN = re.compile(r"weights/[0-9a-f]{16}\.safetensors")
RESTORE_ADVICE = "Copy the model directory again, or run its sweep again to rebuild it."


class ModelManifest(BaseModel):
    format: int = FORMAT
    classes: tuple[str, ...]
    members: tuple[EnsembleMember, ...]  # Their files are relative to the directory.
    temperature: float
    card: dict[str, Any]
    files: dict[str, str]  # The SHA-256 of each file that prediction reads.


class ModelWriter:
    """A model to be written in place of the one in `directory`."""

    def __init__(
        self,
        directory: Path,
        *,
        classes: Sequence[str],
        members: Sequence[EnsembleMember],
        temperature: float,
        card: Card,
        training_digests: Sequence[str],
    ) -> None:
        is_empty = not directory.exists() or (directory.is_dir() and not any(directory.iterdir()))
        if not (is_empty or (directory / MANIFEST_FILE).is_file() or (directory / TRAINING_DIGESTS_FILE).is_file()):
            raise InputError(f"{directory} exists and is not a model, so it will not be replaced. Move it away.")
        checksums = _compute_checksums({file for member in members for file in member.files})
        self._directory = directory
        self._names = {file: f"weights/{checksum[:16]}.safetensors" for file, checksum in checksums.items()}
        digest_lines = "".join(f"{digest}\n" for digest in sorted(set(training_digests))).encode()
        manifest = ModelManifest(
            classes=tuple(classes),
            members=tuple(member.relocate_files(lambda file: Path(self._names[file])) for member in members),
            temperature=temperature,
            card=dict(card),
            files={self._names[file]: checksum for file, checksum in checksums.items()}
            | {TRAINING_DIGESTS_FILE: hashlib.sha256(digest_lines).hexdigest()},
        )
        fields = manifest.model_dump(mode="json", exclude_none=True)
        self._contents = {
            MANIFEST_FILE: json.dumps(fields | {"checksum": _hash_json(fields)}, indent=2, sort_keys=True).encode(),
            CARD_FILE: _render_card(manifest),
            TRAINING_DIGESTS_FILE: digest_lines,
        }
        self.is_current = (
            _read_optional_file(directory / MANIFEST_FILE) == self._contents[MANIFEST_FILE]
            and (directory / CARD_FILE).is_file()
            and not _find_damaged_files(directory, manifest)
        )

    def needs_backup(self) -> bool:
        """Whether the old model has an export or an edited card, which describe only that model."""
        if self.is_current:
            return False
        card = _read_optional_file(self._directory / CARD_FILE)
        try:
            is_edited = card is not None and _sort_lines(card) != _sort_lines(
                _render_card(read_manifest(self._directory))
            )
        except InputError:  # Without the old manifest, an edit cannot be ruled out.
            is_edited = True
        return is_edited or any(map(_is_export, self._directory.rglob("*")))

    def write_files(self, staging_directory: Path) -> None:
        """Write the model, and copy the user's other files from the old one. Nothing is written if it is current."""
        if self.is_current:
            return
        target = staging_directory / self._directory.name
        (target / "weights").mkdir(parents=True)
        for path in self._directory.rglob("*"):
            name = path.relative_to(self._directory).as_posix()
            if path.is_dir() and not path.is_symlink():
                (target / name).mkdir(parents=True, exist_ok=True)
            elif not (
                name in self._contents or name == "weights" or WEIGHTS_PATTERN.fullmatch(name) or _is_export(path)
            ):
                shutil.copy2(path, target / name, follow_symlinks=False)
        for file, name in self._names.items():
            shutil.copyfile(file, target / name)
        for name, content in self._contents.items():
            (target / name).write_bytes(content)


def read_manifest(directory: Path) -> ModelManifest:
    file = directory / MANIFEST_FILE
    if not file.is_file():
        raise InputError(
            f"{directory} is not a model: it has no {MANIFEST_FILE}. Give the `model/` of a finished sweep."
        )
    try:
        fields = json.loads(file.read_bytes())
        is_newer = fields["format"] > FORMAT
        is_intact = fields.pop("checksum", None) == _hash_json(fields)
    except ValueError, KeyError, TypeError:
        is_newer = is_intact = False
    if is_newer:
        raise InputError(f"{file} has format {fields['format']}, and this augray reads up to {FORMAT}. Upgrade augray.")
    if not is_intact:
        raise InputError(f"{file} is damaged or was edited. {RESTORE_ADVICE}")
    try:
        manifest = ModelManifest.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{file} has a setting that this augray lacks: {error.errors()[0]['msg']} Upgrade.") from None
    for path in {*map(Path, manifest.files), *(file for member in manifest.members for file in member.files)}:
        if path.as_posix() not in manifest.files or path.is_absolute() or ".." in path.parts:
            raise InputError(f"{file} refers to {path}, which is not one of the model's own files. {RESTORE_ADVICE}")
    return manifest


def verify_files(directory: Path, manifest: ModelManifest) -> None:
    if damaged_files := _find_damaged_files(directory, manifest):
        raise InputError(f"missing or damaged: {', '.join(map(str, damaged_files))}. {RESTORE_ADVICE}")


def _hash_json(fields: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _compute_checksums(files: Collection[Path]) -> dict[Path, str]:
    with ThreadPoolExecutor(4) as threads:
        return dict(zip(files, threads.map(compute_file_checksum, files), strict=True))


def _find_damaged_files(directory: Path, manifest: ModelManifest) -> list[Path]:
    actual = _compute_checksums([directory / name for name in manifest.files if (directory / name).is_file()])
    return [directory / name for name, expected in manifest.files.items() if actual.get(directory / name) != expected]


def _render_card(manifest: ModelManifest) -> bytes:
    return render_card(cast(Card, manifest.card), manifest.classes, manifest.members, manifest.temperature).encode()


def _read_optional_file(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _is_export(path: Path) -> bool:
    return path.name.lower().endswith((".onnx", ".onnx.data"))


def _sort_lines(content: bytes) -> list[bytes]:
    """The manifest sorts its keys, so a card rendered from it lists the scores in another order."""
    return sorted(content.splitlines())
