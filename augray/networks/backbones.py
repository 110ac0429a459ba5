"""Resolve a model name to pretrained weights on this machine."""

from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from augray.common.hashing import compute_file_checksum
from augray.errors import InputError

DEFAULT_MODEL = "convnext_tiny.fb_in22k"
PAPER_MODEL = "resnet50.tv_in1k"
DEPTHS = (1, 2, 3, 4)  # The last four stages, or the quarters of a transformer.
HUB_FILE = "model.safetensors"
PICKLE_SUFFIXES = {".pt", ".pth", ".bin", ".ckpt", ".pkl", ".pickle", ".tar"}


@dataclass(frozen=True)
class Backbone:
    name: str  # timm's name, with the tag that determines the normalization.
    digest: str  # The SHA-256 of `file`.
    file: Path


@dataclass(frozen=True)
class FeatureSpec:
    """The features that a head reads from a backbone."""

    depths: tuple[int, ...] = DEPTHS
    is_rich: bool = True  # Whether each depth's mean is followed by its spread, its centre and its layout.


def find_backbone(model: str, weights: Path | None = None) -> Backbone:
    """Resolve `model`, a timm name or a safetensors file, with the weights of the hub or of the file `weights`.

    A tagged name such as "resnet50.tv_in1k" whose weights are cached needs neither PyTorch nor the network.
    """
    is_file = weights is None and Path(model).suffix.lower() in {".safetensors", *PICKLE_SUFFIXES}
    if weights or is_file:
        file = Path(weights or model).expanduser().absolute()
        shapes = _read_user_weight_shapes(file)
        from augray.networks import timm_registry  # It imports PyTorch.

        name = timm_registry.resolve_name(timm_registry.infer_architecture(file) if is_file else model)
        timm_registry.check_weights(name, file, shapes)
    elif cached_file := _find_cached_weights(f"timm/{(name := model.removeprefix('timm/'))}"):
        file = cached_file
    else:
        from augray.networks import timm_registry

        name = timm_registry.resolve_name(name)
        repository = timm_registry.get_hub_repository(name)
        file = _find_cached_weights(repository) or timm_registry.download_weights(name, repository, HUB_FILE)
    return Backbone(name, compute_file_checksum(file), file)


def _find_cached_weights(repository: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache  # Slow to import, and a saved model does not need it.

    try:
        file = try_to_load_from_cache(repository, HUB_FILE)
    except ValueError:  # The name is not a valid repository ID.
        return None
    if not isinstance(file, str):
        return None
    _read_shapes(Path(file), advice=f"Delete {Path(file).parents[2]}, and it will be downloaded again.")
    return Path(file)


def _read_user_weight_shapes(file: Path) -> dict[str, tuple[int, ...]]:
    if file.suffix.lower() in PICKLE_SUFFIXES:
        raise InputError(
            f"{file} is a pickle, and loading one can run any code. If you trust it, convert it with "
            '`safetensors.torch.save_file(torch.load(FILE, weights_only=True), "weights.safetensors")`.'
        )
    if not file.is_file():
        raise InputError(f"the weights file {file} does not exist. Give the path of a safetensors file.")
    return _read_shapes(file, advice="Give weights saved by `safetensors.torch.save_file`.")


def _read_shapes(file: Path, *, advice: str) -> dict[str, tuple[int, ...]]:
    try:
        with safe_open(file, "numpy") as tensors:
            return {name: tuple(tensors.get_slice(name).get_shape()) for name in tensors.offset_keys()}
    except (SafetensorError, OSError) as error:
        raise InputError(f"{file} is not a complete safetensors file ({error}). {advice}") from error
