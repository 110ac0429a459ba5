import weakref
from dataclasses import dataclass, field

import pytest

from augray.common.arrays import ShardedArray
from augray.common.environment import raise_gc_threshold
from augray.common.hashing import compute_digest
from augray.recipes.finetune.network import get_trainer, predict_probabilities
from augray.recipes.training import TrainingSet
from tests.networks.examples import IMAGE_SIZE, make_striped_images, make_training_config


@dataclass
class FakeCheckpointer:
    """Records the state at every opportunity."""

    initial_state: dict | None = None
    saved_states: list = field(default_factory=list)

    def load_state(self):
        return self.initial_state

    def is_due(self):
        return True

    def save_state(self, state):
        self.saved_states.append(state)


def run_trial(backbone, name="fast", *, image_count=24, seed=0, checkpointer=None, batch_size=6, **recipe_fields):
    images, targets = make_striped_images(image_count)
    config = make_training_config(backbone, name, batch_size=batch_size, **recipe_fields)
    return config.recipe.train(config, TrainingSet(ShardedArray([images]), targets, image_count), seed, checkpointer)


def hash_result(result):
    return compute_digest(result.weights, result.losses)


@pytest.mark.parametrize("name", ["fast", "paper"])
def test_fine_tune_learns_to_classify_held_out_images(name, tiny_backbone):
    result = run_trial(tiny_backbone, name, steps=40, batch_size=12)
    images, targets = make_striped_images(30, seed=1)
    probabilities = predict_probabilities(make_training_config(tiny_backbone, name), result.weights, images)
    assert (probabilities.argmax(1) == targets.argmax(1)).mean() > 0.85
    assert result.loss_steps[-1] == 40
    assert result.losses[-5:].mean() < result.losses[0]


@pytest.mark.usefixtures("cpu_only")
def test_seed_determines_the_weights_regardless_of_earlier_trials(tiny_backbone):
    expected = compute_digest(run_trial(tiny_backbone, steps=4).weights)
    assert compute_digest(run_trial(tiny_backbone, steps=4, seed=1).weights) != expected
    assert compute_digest(run_trial(tiny_backbone, steps=4).weights) == expected


@pytest.mark.usefixtures("cpu_only", "dropout")
@pytest.mark.parametrize("name", ["fast", "paper"])
def test_resumed_trial_with_dropout_is_bitwise_equal_to_an_uninterrupted_one(name, tiny_backbone):
    first_checkpointer = FakeCheckpointer()
    uninterrupted = run_trial(tiny_backbone, name, steps=23, checkpointer=first_checkpointer)
    get_trainer.cache_clear()  # As in a new worker process.
    second_checkpointer = FakeCheckpointer(first_checkpointer.saved_states[0])
    resumed = run_trial(tiny_backbone, name, steps=23, checkpointer=second_checkpointer)
    assert (len(first_checkpointer.saved_states), len(second_checkpointer.saved_states)) == (2, 1)
    assert hash_result(resumed) == hash_result(uninterrupted)


def test_training_set_can_be_smaller_than_a_batch(tiny_backbone):
    assert len(run_trial(tiny_backbone, "paper", image_count=2, epochs=2, batch_size=30).losses) == 2


def test_diverged_trial_raises(tiny_backbone):
    with pytest.raises(FloatingPointError, match="learning_rate"):
        run_trial(tiny_backbone, "paper", steps=10, learning_rate=1e30)


def test_evicted_trainer_is_freed_without_garbage_collection(tiny_backbone):
    recipe = make_training_config(tiny_backbone, "fast").recipe
    with raise_gc_threshold():  # As in a worker, where a reference cycle would keep the network in memory.
        reference = weakref.ref(get_trainer(recipe, tiny_backbone, 32, (IMAGE_SIZE, IMAGE_SIZE, 1), 3))
        get_trainer.cache_clear()
        assert reference() is None
