"""Compare RandAugment on the stored copies of `fast` with a new draw for every image of every step.

python -m benchmarks.copies DATA [FOLDS_OF_FIVE]
"""

import sys
import tempfile
from math import ceil

import numpy as np
import torch

from augray.config.data import DataSpec, SplitSpec
from augray.data.ingest import ingest_dataset
from augray.data.splits import make_splits
from augray.executors.threads import ThreadExecutor
from augray.methods import apply_operation, resolve_method
from augray.networks.backbones import find_backbone
from augray.recipes import TrainingConfig
from augray.recipes.finetune.recipe import FastRecipe
from augray.recipes.training import TrainingSet
from augray.storage.artifact_store import ArtifactStore

SIZE = 64
RECIPE = FastRecipe(steps=300, head="new", jitter=0)  # Nothing else then depends on which rows are originals.


def main(data: str, fold_count: str = "5") -> None:
    torch.set_num_threads(1)
    config = TrainingConfig(RECIPE, find_backbone("resnet18.tv_in1k"), SIZE, SIZE)
    with tempfile.TemporaryDirectory() as directory:
        dataset = ingest_dataset(DataSpec(path=data), ThreadExecutor(ArtifactStore(directory)), size=SIZE)
    images = dataset.read_images(np.arange(len(dataset)), dataset.preprocessing.size)
    is_correct = {"stored": [], "fresh": []}
    for split in make_splits(dataset, SplitSpec(folds=5)).comparison[: int(fold_count)]:
        indices = split.train_indices
        digests, paths = [dataset.digests[index] for index in indices], [dataset.paths[index] for index in indices]
        # With one copy for every epoch and no originals, each image that the network sees is a new draw.
        epoch_count = ceil(RECIPE.steps * RECIPE.batch_size / len(indices))
        variants = (("stored", RECIPE.default_copies, [images[indices]]), ("fresh", epoch_count, []))
        for name, copy_count, originals in variants:
            method = resolve_method("randaugment", {}, copies=copy_count)
            copies = [
                apply_operation(method, copy, images[indices], seed=0, replicate=0, digests=digests, paths=paths).images
                for copy in range(copy_count)
            ]
            inputs = np.concatenate([*originals, *copies])
            targets = np.eye(len(dataset.classes), dtype=np.float32)[np.resize(dataset.labels[indices], len(inputs))]
            weights = RECIPE.train(config, TrainingSet(inputs, targets, len(indices)), seed=int(split.fold)).weights
            predictions = RECIPE.predict(config, weights, images[split.test_indices]).argmax(axis=1)
            is_correct[name] += (predictions == dataset.labels[split.test_indices]).tolist()
    stored, fresh = (np.array(values, dtype=float) for values in is_correct.values())
    standard_error = (stored - fresh).std() / len(stored) ** 0.5
    print(
        f"{len(stored)} images: stored {stored.mean():.1%}, fresh {fresh.mean():.1%}, "
        f"difference {100 * (stored - fresh).mean():+.1f} ± {100 * standard_error:.1f} points"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
