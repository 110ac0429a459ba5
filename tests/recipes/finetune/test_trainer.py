import pytest
import timm
import torch

from augray.common.hashing import compute_digest
from augray.networks.architectures import build_classifier, build_scaler
from augray.recipes import create_recipe
from augray.recipes.finetune.trainer import Trainer
from tests.networks.examples import IMAGE_SIZE, make_striped_images, make_training_set

pytestmark = pytest.mark.usefixtures("cpu_only")

DATA, OTHER_DATA = make_training_set(12), make_training_set(18, seed=1)


def build_trainer(backbone, recipe, size=32):
    network = build_classifier(backbone.name, size, 3, backbone.file, has_probe_head=recipe.head == "probe")
    return Trainer(build_scaler(backbone.name, IMAGE_SIZE, size), network, recipe)


def run_trial(trainer, data, seed, state=None):
    """Return a digest of the final weights, optimizer state and losses."""
    trainer.reset_trial(data, seed, state)
    trainer.run_steps(trainer.step_count)
    return compute_digest(trainer.get_state())


@pytest.mark.usefixtures("float32_cpu")
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
def test_step_matches_a_plain_pytorch_loop(optimizer, tiny_backbone):
    images, targets = map(torch.from_numpy, make_striped_images(12))
    recipe = create_recipe("paper", optimizer=optimizer, learning_rate=1e-5, head_factor=1, weight_decay=0)
    trainer = build_trainer(tiny_backbone, recipe, 64)
    reference_network = build_classifier(tiny_backbone.name, 64, 3, tiny_backbone.file).train()
    initial_weight = reference_network.body.layer2[0].conv2.weight.detach().clone()
    optimizer_class, options = (torch.optim.SGD, {"momentum": 0.9}) if optimizer == "sgd" else (torch.optim.Adam, {})
    reference_optimizer = optimizer_class(reference_network.parameters(), lr=1e-5, **options)
    for _ in range(2):
        trainer.train_batch(images, targets)
        reference_optimizer.zero_grad()
        torch.nn.functional.cross_entropy(reference_network(trainer.scaler(images)), targets).backward()
        reference_optimizer.step()
    update, expected_update = (
        network.body.layer2[0].conv2.weight - initial_weight for network in (trainer.network, reference_network)
    )
    assert (update - expected_update).norm() < 0.2 * expected_update.norm()


@pytest.mark.usefixtures("dropout")
@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_reused_trainer_is_bitwise_equal_to_a_new_one(optimizer, tiny_backbone):
    recipe = create_recipe("fast", optimizer=optimizer, steps=4, batch_size=6)
    expected = run_trial(build_trainer(tiny_backbone, recipe), DATA, seed=0)
    trainer = build_trainer(tiny_backbone, recipe)
    assert run_trial(trainer, OTHER_DATA, seed=1) != expected
    assert run_trial(trainer, DATA, seed=0) == expected


@pytest.mark.usefixtures("dropout")
@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_reused_trainer_is_bitwise_equal_to_a_new_one_after_and_during_a_resumed_trial(optimizer, tiny_backbone):
    recipe = create_recipe("fast", optimizer=optimizer, steps=4, batch_size=6)
    expected = run_trial(build_trainer(tiny_backbone, recipe), DATA, seed=0)
    interrupted = build_trainer(tiny_backbone, recipe)
    interrupted.reset_trial(OTHER_DATA, seed=1)
    interrupted.run_steps(2)
    checkpoint = interrupted.get_state()

    trainer = build_trainer(tiny_backbone, recipe)
    expected_resumed = run_trial(trainer, OTHER_DATA, seed=1, state=checkpoint)
    assert run_trial(trainer, DATA, seed=0) == expected
    assert run_trial(trainer, OTHER_DATA, seed=1, state=checkpoint) == expected_resumed


@pytest.mark.usefixtures("dropout")
def test_interleaved_trainers_with_dropout_are_independent(tiny_backbone):
    recipe, datasets = create_recipe("fast", steps=3, batch_size=6), [DATA, OTHER_DATA]
    expected = [run_trial(build_trainer(tiny_backbone, recipe), data, seed) for seed, data in enumerate(datasets)]
    trainers = [build_trainer(tiny_backbone, recipe) for _ in datasets]
    assert all(trainer.network.get_backbone().drop_rate for trainer in trainers)
    for seed, (trainer, data) in enumerate(zip(trainers, datasets, strict=True)):
        trainer.reset_trial(data, seed)
    for trainer in trainers * recipe.steps:
        trainer.run_steps(1)
        torch.rand(1)  # The caller also uses the default generator.
    assert [compute_digest(trainer.get_state()) for trainer in trainers] == expected


def test_frozen_depths_keep_their_weights_and_later_depths_learn_faster(tiny_backbone):
    recipe = create_recipe("fast", steps=1, batch_size=6, frozen_depths=2, depth_decay=0.25, weight_decay=0)
    trainer = build_trainer(tiny_backbone, recipe, 64)
    backbone = trainer.network.get_backbone()
    layers = [backbone.conv1[0], *(getattr(backbone, f"layer{depth}")[0].conv1 for depth in range(1, 5))]
    initial_weights = [layer.weight.detach().clone() for layer in layers]
    run_trial(trainer, DATA, seed=0)
    # Adam's first update has the size of the learning rate.
    updates = [
        (layer.weight - weight).abs().max().item() for layer, weight in zip(layers, initial_weights, strict=True)
    ]
    assert updates == pytest.approx([0, 0, 0, 5e-4 / 4, 5e-4], rel=0.02)


def test_result_is_the_mean_of_the_last_steps(tiny_backbone):
    trainer = build_trainer(tiny_backbone, create_recipe("fast", steps=6, batch_size=6, averaging=0.5))
    trainer.reset_trial(DATA, seed=0)
    weights = []
    for _ in range(6):
        trainer.run_steps(1)
        weights.append(trainer.network.head.weight.detach().clone())
    averaged_weight = torch.from_numpy(trainer.get_weights()["head.weight"])
    assert torch.allclose(averaged_weight, torch.stack(weights[3:]).mean(dim=0), atol=1e-6)
    assert not torch.allclose(averaged_weight, weights[-1], atol=1e-6)


@pytest.mark.parametrize("has_depths", [True, False])
def test_head_of_a_probe_classifies_before_the_first_step(tiny_backbone, monkeypatch, has_depths):
    if not has_depths:
        monkeypatch.delattr(timm.models.ResNet, "forward_intermediates")
    trainer = build_trainer(tiny_backbone, create_recipe("fast"))
    trainer.reset_trial(make_training_set(60), seed=0)
    images, targets = map(torch.from_numpy, make_striped_images(60, seed=1))
    predictions = trainer.network.eval()(trainer.scaler(images)).argmax(dim=1)
    assert (predictions == targets.argmax(dim=1)).float().mean() > 0.8
