"""Write files and directories whole or not at all, and remove what a killed process left."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from augray.errors import InputError

SWEEP_MARKER_FILE = "augray.json"  # Marks a sweep directory, which is skipped if it lies within the data.
TEMPORARY_SUFFIX = ".unfinished"
REPLACED_SUFFIX = ".old"
_LEFTOVER_PATTERN = re.compile(rf"(\.(?P<name>.+))?\.[0-9a-f]{{32}}(\{TEMPORARY_SUFFIX}|\{REPLACED_SUFFIX})")


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """Call `write` on a temporary file, fsync it, and rename it to `path`. For augray's own state."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = _make_temporary_path(path.parent)
    try:
        temporary_path.touch()
        default_mode = temporary_path.stat().st_mode
        write(temporary_path)
        temporary_path.chmod(default_mode)  # safetensors writes mode 0600, which locks colleagues out of a store.
        _sync_file(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def stage_outputs(directory: Path, *, backup_directory: Path | None = None, sync: bool = True) -> Iterator[Path]:
    """Yield an empty directory whose entries then replace those of `directory`: all of them, or after an error none.

    Every result that users see is written through this. A target that is a symbolic link is replaced where it points.

    Args:
        directory: The directory of the outputs. It is created if it is missing.
        backup_directory: Where the replaced entries go. By default they are deleted.
        sync: Whether to fsync each file first.
    """
    with ExitStack() as cleanup:
        try:
            (staging_directory := _make_temporary_path(directory)).mkdir(parents=True)
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(f"cannot write to {directory}: {error.strerror}. Choose another --out.") from None
        cleanup.callback(_remove_path, staging_directory)
        yield staging_directory

        moves = []
        for source in sorted(staging_directory.iterdir(), reverse=True):  # So `x.onnx.data` precedes `x.onnx`.
            target = (directory / source.name).resolve()
            if target.exists() and target.is_dir() != source.is_dir():
                raise InputError(f"{directory / source.name} is in the way of an output of that name. Move it away.")
            # This copies if a link points to another disk. After it, only renames remain, which need no space.
            cleanup.callback(_remove_path, sibling := _make_temporary_path(target.parent))
            shutil.move(source, sibling)
            for file in [sibling, *sibling.rglob("*")] if sync else ():
                if file.is_file() and not file.is_symlink():
                    _sync_file(file)
            moves.append((sibling, target))
        _replace_targets(moves, directory.resolve(), backup_directory)


def _replace_targets(moves: Sequence[tuple[Path, Path]], directory: Path, backup_directory: Path | None) -> None:
    """Rename each source to its target. After an error or an interrupt, undo the renames."""
    if backup_directory:
        backup_directory.mkdir(exist_ok=True)
    replaced_paths = []
    with ExitStack() as rollback:
        for source, target in moves:
            if target.exists():
                if backup_directory is None:
                    replaced_paths.append(
                        old := target.with_name(f".{target.name}.{uuid.uuid4().hex}{REPLACED_SUFFIX}")
                    )
                elif target.parent == directory:
                    old = backup_directory / target.name
                else:  # The target of a link stays on its own disk.
                    old = target.with_name(f"{target.name}.{backup_directory.name}")
                rollback.callback(target.rename(old).rename, target)
            rollback.callback(source.rename(target).rename, source)
        rollback.pop_all()
    for path in replaced_paths:
        _remove_path(path)


def remove_leftovers(directory: Path) -> None:
    """Delete the temporary entries of killed writers, and restore an output that one had not yet replaced."""
    for path in directory.glob(".*"):
        if match := _LEFTOVER_PATTERN.fullmatch(path.name):
            if path.suffix == REPLACED_SUFFIX and not (directory / match["name"]).exists():
                path.rename(directory / match["name"])
            else:
                _remove_path(path)


def _make_temporary_path(directory: Path) -> Path:
    return directory / f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}"


def _sync_file(path: Path) -> None:
    """Without this, a power failure can leave a zero-filled file of the right length."""
    with path.open("rb+" if os.name == "nt" else "rb") as file:
        os.fsync(file.fileno())


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
