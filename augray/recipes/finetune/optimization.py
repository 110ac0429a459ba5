"""The optimizer, learning rates and schedule of a fine-tune."""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil
from typing import Any

import torch
from timm.models import group_parameters
from torch import nn

from augray.networks.architectures import Classifier
from augray.networks.backbones import DEPTHS
from augray.recipes.finetune.settings import FineTuneSettings

MOMENTUM = 0.9
WARMUP_FRACTION = 0.15
# The rates of "auto". BatchNorm makes a network invariant to the scale of its weights. A backbone without it needs a
# lower rate to keep its pretrained features, and a transformer a lower one still.
RATE_WITH_BATCH_NORM, RATE_WITHOUT_BATCH_NORM, RATE_WITH_ATTENTION = 1e-3, 1e-4, 2e-5
PROBE_RATE_FACTOR, MAX_PROBE_RATE = 2, 5e-4  # From the head of a probe, the gradients are small from the first step.


@dataclass(frozen=True)
class ParameterGroup:
    parameters: list[nn.Parameter]
    peak_rate: float
    weight_decay: float


def group_trained_parameters(settings: FineTuneSettings, network: Classifier) -> list[ParameterGroup]:
    """Return the parameters that are not frozen, grouped by their learning rate and weight decay."""
    backbone, (body_rate, head_rate) = network.get_backbone(), get_peak_learning_rates(settings, network)
    layers = group_parameters(backbone, backbone.group_matcher(coarse=True), return_values=True)
    parameters_by_rate: dict[float, list[nn.Parameter]] = defaultdict(list)
    for layer, parameters in layers.items():
        depth = ceil(DEPTHS[-1] * layer / max(layers)) if max(layers) else DEPTHS[-1]  # The stem has depth 0.
        if not settings.frozen_depths or depth > settings.frozen_depths:
            parameters_by_rate[body_rate * settings.depth_decay ** (DEPTHS[-1] - depth)] += parameters
    parameters_by_rate[head_rate] += network.head.parameters()
    return [
        ParameterGroup(selected, rate, settings.weight_decay if decays else 0.0)
        for rate, parameters in parameters_by_rate.items()
        for decays in (True, False)  # Biases and normalization layers have no weight decay.
        if (selected := [parameter for parameter in parameters if (parameter.ndim > 1) == decays])
    ]


def build_optimizer(
    settings: FineTuneSettings, groups: list[dict[str, Any]], *, capturable: bool
) -> torch.optim.Optimizer:
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=MOMENTUM, fused=True)
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, fused=True, capturable=capturable)


def compute_one_cycle_factor(step: int, step_count: int) -> float:
    """Return the fraction of the peak rate, which rises and then falls linearly, and is never zero."""
    warmup_steps = max(1, round(WARMUP_FRACTION * step_count))
    return min((step + 1) / warmup_steps, (step_count - step) / (step_count - warmup_steps + 1))


def get_peak_learning_rates(settings: FineTuneSettings, network: nn.Module) -> tuple[float, float]:
    """Return the rates of the body and of the head."""
    if settings.learning_rate != "auto":
        return settings.learning_rate, settings.learning_rate * settings.head_factor
    if any("Attention" in type(module).__name__ for module in network.modules()):
        body_rate = RATE_WITH_ATTENTION
    elif any(isinstance(module, nn.BatchNorm2d) for module in network.modules()):
        body_rate = RATE_WITH_BATCH_NORM
    else:
        body_rate = RATE_WITHOUT_BATCH_NORM
    if settings.head == "probe":
        body_rate = min(PROBE_RATE_FACTOR * body_rate, MAX_PROBE_RATE)
    return body_rate, RATE_WITH_BATCH_NORM * settings.head_factor
