from dataclasses import replace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from augray.common.arrays import ShardedArray
from augray.recipes import create_recipe
from augray.recipes.finetune.batches import create_batch_loader, draw_batch_indices, upload_batches
from augray.recipes.training import TrainingSet
from tests.networks.examples import make_training_set


@given(st.integers(1, 100), st.integers(2, 40), st.integers(1, 3))
def test_batches_are_full_and_an_epoch_repeats_rows_only_to_fill_one(row_count, batch_size, epochs):
    recipe = create_recipe("paper", batch_size=batch_size, epochs=epochs)
    data = TrainingSet(np.empty(row_count), np.ones((row_count, 1), np.float32), row_count)
    batch_indices = draw_batch_indices(recipe, data, seed=0)
    assert batch_indices.shape == (epochs * max(1, row_count // batch_size), batch_size)
    assert len(batch_indices) == recipe.count_steps(row_count, row_count)
    for epoch_indices in batch_indices.reshape(epochs, -1):
        assert len(set(epoch_indices)) == min(row_count, len(epoch_indices))


def test_balanced_sampling_draws_classes_equally_often():
    labels = np.repeat([0, 1, 2], [270, 27, 3])
    data = TrainingSet(np.empty(300), np.eye(3, dtype=np.float32)[labels], 300)
    batch_indices = draw_batch_indices(create_recipe("fast", balanced=True, steps=300), data, seed=0)
    assert np.allclose(np.bincount(labels[batch_indices.ravel()]) / batch_indices.size, 1 / 3, atol=0.01)


def test_uploaded_batches_equal_streamed_batches():
    data, device = make_training_set(40), torch.device("cpu")
    batch_indices = draw_batch_indices(create_recipe("fast", steps=3, batch_size=5), data, seed=0)
    load_uploaded = upload_batches(replace(data, inputs=ShardedArray([data.inputs])), batch_indices, device)
    load_streamed = create_batch_loader(data, batch_indices, device)
    for step in range(3):
        assert all(map(torch.equal, load_uploaded(step), load_streamed(step), strict=True))
