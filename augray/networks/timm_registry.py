"""What timm knows about an architecture: its name, its configuration, its tensors and its weights on the hub."""

import json
import logging
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path

import timm
import torch
from huggingface_hub import constants, errors, hf_hub_download
from timm.models import PretrainedCfg

from augray.errors import InputError

LOCAL_WEIGHTS_ADVICE = "give a safetensors file of its weights as `weights` in the sweep file"
# Users of hub mirrors set HF_HUB_ETAG_TIMEOUT to years, and the HTTP client raises OverflowError above 24 days.
MAX_HUB_TIMEOUT_SECONDS = 86_400


def get_pretrained_config(name: str) -> PretrainedCfg:
    config = timm.get_pretrained_cfg(name)
    if config is None:
        raise InputError(f'timm {timm.__version__} does not describe a model "{name}". Upgrade it, or choose another.')
    return config


def resolve_name(name: str) -> str:
    """Return `name` with its tag, which defaults to timm's."""
    architecture, _, tag = name.partition(".")
    tagged_names = timm.list_models(pretrained=True)
    if not timm.is_model(architecture) or (tag and name not in tagged_names):
        matches = get_close_matches(name.lower(), tagged_names if tag else timm.list_models(), n=1)
        advice = f'Did you mean "{matches[0]}"?' if matches else 'Name a timm model, such as "resnet50.tv_in1k".'
        raise InputError(f'unknown model "{name}". {advice}')
    return _add_tag(architecture, get_pretrained_config(name).tag)


def infer_architecture(file: Path) -> str:
    """Return the model that the name of `file`, or timm's config.json beside it, gives."""
    if timm.is_model(file.stem):
        return file.stem
    try:
        config = json.loads(file.with_name("config.json").read_bytes())
        return _add_tag(str(config["architecture"]), config.get("pretrained_cfg", {}).get("tag"))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"cannot tell which architecture {file} is for. Name the file after it (resnet50.tv_in1k.safetensors), "
            "keep timm's config.json beside it, or set both `model` and `weights` in the sweep file."
        ) from error


def check_weights(name: str, file: Path, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Raise unless the tensor `shapes` of `file` match the architecture. timm would leave missing tensors random."""
    classifier = get_pretrained_config(name).classifier
    classifier_names = (classifier,) if isinstance(classifier, str) else classifier or ()
    with torch.random.fork_rng(devices=[]):
        expected = {
            key: tuple(value.shape) for key, value in timm.create_model(name, num_classes=0).state_dict().items()
        }

    def is_compatible(key: str) -> bool:
        if key.rpartition(".")[0] in classifier_names or key.endswith("num_batches_tracked"):
            return True
        # timm resamples a position embedding to the size in use.
        return key in expected and key in shapes and (expected[key] == shapes[key] or key == "pos_embed")

    if mismatches := sorted(key for key in {*expected, *shapes} if not is_compatible(key)):
        raise InputError(
            f'{file} does not hold the weights of a "{name}": {len(mismatches)} tensors are missing, extra or of '
            f'another shape, such as "{mismatches[0]}". Set `model` to the timm architecture that it was saved from.'
        )


def get_hub_repository(name: str) -> str:
    if repository := get_pretrained_config(name).hf_hub_id:
        return repository
    raise InputError(f'the model "{name}" has no weights on the hub. Choose another, or {LOCAL_WEIGHTS_ADVICE}.')


def download_weights(name: str, repository: str, filename: str) -> Path:
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # It warns of every retry, and of a missing token.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_HUB_TIMEOUT_SECONDS)
    try:
        return Path(hf_hub_download(repository, filename))
    except (errors.EntryNotFoundError, errors.HfHubHTTPError, OSError) as error:
        raise InputError(
            f'the weights of "{name}" are not cached, and {repository}/{filename} could not be downloaded from the '
            f"Hugging Face hub ({type(error).__name__}). Run once with access to the hub, or {LOCAL_WEIGHTS_ADVICE}."
        ) from error


def _add_tag(architecture: str, tag: str | None) -> str:
    return f"{architecture}.{tag}" if tag else architecture
