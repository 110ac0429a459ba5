"""Start a fine-tune from the head of a probe, so that its first steps refine a good classifier."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from augray.networks.architectures import Classifier, StandardizedFeatures
from augray.recipes.ridge.head import MAX_VALIDATED_IMAGES, fit_ridge_head, select_sample
from augray.recipes.ridge.standardization import StandardizedRows
from augray.recipes.training import TrainingSet

LOGIT_SCALE = 0.4  # The probe classifies its own training images so confidently that they would give no gradient.
BATCH_SIZE = 32
BATCH_NORM_BATCH_COUNT = 8


@torch.no_grad()
def initialize_from_probe(
    network: Classifier, prepare_images: Callable[[np.ndarray], Tensor], data: TrainingSet, *, balanced: bool
) -> None:
    """Set the standardization and the head of `network` from a probe on a sample of the originals.

    Args:
        network: Its body is a `StandardizedFeatures`. It is left in training mode.
        prepare_images: Maps uint8 images to the network's input.
        data: Images and their targets.
        balanced: Whether each class has the same weight in the probe.
    """
    body = network.body
    assert isinstance(body, StandardizedFeatures)
    sample = select_sample(data.targets[: data.original_count].argmax(axis=1), MAX_VALIDATED_IMAGES)
    sample = np.random.default_rng(0).permutation(sample)  # Each batch then has the statistics of all the classes.
    batches = np.array_split(sample, -(-len(sample) // BATCH_SIZE))
    if any(isinstance(module, nn.BatchNorm2d) for module in body.modules()):
        # Training normalizes by the statistics of these images, and not by those of pretraining.
        pixel_batches = (
            prepare_images(data.inputs[np.resize(rows, BATCH_SIZE)]) for rows in batches[:BATCH_NORM_BATCH_COUNT]
        )
        torch.optim.swa_utils.update_bn(pixel_batches, body)
    network.eval()
    features = torch.cat([body.compute_features(prepare_images(data.inputs[rows])) for rows in batches]).cpu().numpy()
    network.train()

    group_ids = None if data.group_ids is None else data.group_ids[sample]
    probe_data = TrainingSet(features, data.targets[sample], len(sample), body.widths, body.scales, group_ids)
    head = fit_ridge_head(probe_data, balanced=balanced).weights
    rows = StandardizedRows(features, body.widths, body.scales)
    for tensor, values in [
        (body.mean, rows.mean),
        (body.gains, rows.gains),
        (network.head.weight, LOGIT_SCALE * head["weight"] / rows.gains),
        (network.head.bias, LOGIT_SCALE * (head["bias"] + head["weight"].astype(np.float64) @ rows.mean)),
    ]:
        tensor.copy_(torch.from_numpy(values))
