"""Build a `Sweep` from a target and flags, and serialize it for `sweep.yaml`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from augray.common.files import SWEEP_MARKER_FILE
from augray.config.base import format_validation_error
from augray.config.data import CIFAR_NAMES, DataSpec
from augray.config.sweep import Sweep
from augray.config.tracking import redact_credentials
from augray.config.training import merge_overrides, parse_list
from augray.config.yaml_io import read_yaml
from augray.errors import InputError

STORED_IMAGES_DIRECTORY = "images"
SWEEP_FILE_SUFFIXES = {".yaml", ".yml"}


def read_sweep(target: str | Path, flags: Mapping[str, Any]) -> Sweep:
    """Return the sweep of `target`, a sweep file or a data location. Each flag that is not None overrides its key."""
    is_sweep_file = Path(target).suffix.lower() in SWEEP_FILE_SUFFIXES
    if is_sweep_file:
        path = Path(target).expanduser()
        settings = _resolve_paths(read_yaml(path), path.parent)
        _relocate_stored_images(settings, path.parent)
    else:
        settings = _resolve_paths({"data": str(target)}, Path())
    overrides = {key: value for key, value in flags.items() if value is not None}
    data_flags = {key: overrides.pop(key) for key in DataSpec.model_fields if key in overrides}
    overrides = _resolve_paths(overrides | {"data": _to_mapping(overrides.get("data")) | data_flags}, Path())
    overrides["data"] = settings.get("data", {}) | overrides["data"]
    if not overrides["data"].get("path"):
        raise InputError(f"{target} does not say where the images are. Add --data PATH.")
    file_recipe = settings.get("recipe")
    if overrides.get("recipe") == (file_recipe.get("name") if isinstance(file_recipe, dict) else file_recipe):
        overrides.pop("recipe", None)  # A flag that repeats the recipe's name keeps the fields in the file.
    if "methods" in overrides:  # The file's ensembles and search refer to the file's methods.
        settings.pop("ensembles", None)
        settings.pop("search", None)
    elif "time_budget" in overrides and "search" in settings and "methods" in settings:
        raise InputError(
            f"time_budget: {target} repeats a finished search exactly. To search for longer, run the first command "
            "again, with the same --out and a larger --time-budget."
        )
    return validate_sweep(merge_overrides(settings, overrides), error_prefix=f"{target}: " if is_sweep_file else "")


def validate_sweep(settings: Mapping[str, Any], error_prefix: str = "") -> Sweep:
    try:
        return Sweep.model_validate(settings)
    except ValidationError as error:
        raise InputError(error_prefix + format_validation_error(error)) from None


def read_store_location(path: Path) -> str | None:
    """Return the `store` of the sweep file `path`, or None if the file or the key is missing."""
    return _resolve_paths(read_yaml(path), path.parent).get("store") if path.exists() else None


def serialize_sweep(sweep: Sweep) -> dict[str, Any]:
    """Return the JSON values of a sweep file that repeats `sweep`, without credentials.

    A search that has yet to run omits its unset keys, as it would take their values to be fixed.
    """
    settings = sweep.model_dump(mode="json", exclude_none=True, exclude_unset=sweep.is_search, fallback=repr)
    settings["format"] = sweep.format
    settings |= sweep.choices.model_dump(mode="json", exclude_defaults=True)
    if sweep.mlflow.uri:
        settings["mlflow"]["uri"] = redact_credentials(sweep.mlflow.uri)
    return {key: settings[key] for key in ("format", "data", "methods") if key in settings} | settings


def _relocate_stored_images(settings: dict[str, Any], directory: Path) -> None:
    """A sweep directory keeps images from memory as `images/DIGEST/labels.csv`, and they move with it."""
    relative_path = Path(*Path(str(settings.get("data", {}).get("path"))).parts[-3:])
    is_stored_path = relative_path.match(f"{STORED_IMAGES_DIRECTORY}/*/labels.csv")
    if is_stored_path and (directory / SWEEP_MARKER_FILE).is_file() and (directory / relative_path).is_file():
        settings["data"]["path"] = str((directory / relative_path).resolve())
        settings["data"].pop("images", None)


def _to_mapping(data: Any) -> dict[str, Any]:
    if isinstance(data, DataSpec):
        return data.model_dump(exclude_unset=True)
    if isinstance(data, dict):
        return dict(data)
    return {} if data is None else {"path": str(data)}


def _resolve_paths(settings: dict[str, Any], base_directory: Path) -> dict[str, Any]:
    """Make the paths in `settings` absolute, as workers have another working directory."""

    def resolve_path(path: Any) -> Any:
        if isinstance(path, list | tuple):
            return [resolve_path(item) for item in path]
        if not isinstance(path, str | Path) or "://" in str(path):
            return path
        return str((base_directory / Path(path).expanduser()).resolve())

    def resolve_weights(options: Any) -> Any:
        if not isinstance(options, dict):
            return options
        is_file = str(options.get("model")).lower().endswith(".safetensors")
        keys = options.keys() & ({"weights", "model"} if is_file else {"weights"})
        return options | {key: resolve_path(options[key]) for key in keys}

    def resolve_entry(entry: Any) -> Any:
        if isinstance(entry, dict) and "method" not in entry:
            return {method: resolve_weights(options) for method, options in entry.items()}
        return resolve_weights(entry)

    resolved = resolve_weights(settings)
    if isinstance(methods := settings.get("methods"), list | tuple | dict):
        resolved["methods"] = [resolve_entry(entry) for entry in parse_list(methods)]
    if "store" in settings:
        resolved["store"] = resolve_path(settings["store"])
    if "code" in settings:
        resolved["code"] = resolve_path(parse_list(settings["code"]))
    if "data" in settings:
        data = _to_mapping(settings["data"])
        is_dataset_name = str(data.get("path")).lower() in CIFAR_NAMES and not (base_directory / data["path"]).exists()
        path_keys = {"images", "fold_file"} if is_dataset_name else {"images", "fold_file", "path"}
        resolved["data"] = {key: resolve_path(value) if key in path_keys else value for key, value in data.items()}
    return resolved
