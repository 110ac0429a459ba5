"""A trial is a candidate, a split and a replicate. This module gives its key and its tasks."""

import json
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from augray.common.arrays import Indices
from augray.common.hashing import compute_digest, make_key
from augray.common.views import VIEWS
from augray.data.splits import Split
from augray.planning.candidates import Candidate
from augray.planning.task_functions import predict_views, train_model
from augray.planning.task_graph_builder import TaskGraphBuilder
from augray.recipes.base import TrialCost
from augray.storage.manifest import make_probabilities_key
from augray.storage.task_graph import ShardRef, Stage, TaskNode
from augray.storage.tasks import Task

VERSION = 1  # Of how a split becomes a trial, here and in task_functions.py.


@dataclass(frozen=True, eq=False)
class Trial:
    candidate: Candidate
    split: Split  # Subsampled to the candidate's training fraction.
    replicate: int
    builder: TaskGraphBuilder
    is_cross_validated: bool
    checkpoint_seconds: float

    @property
    def name(self) -> str:
        repeat = f", repeat {self.split.repeat}" if self.split.repeat else ""
        replicate = f", replicate {self.replicate}" if self.replicate else ""
        return f"{self.candidate.name} (fold {self.split.fold}{repeat}{replicate})"

    @cached_property
    def held_out_indices(self) -> Indices:
        """The images that the trial predicts, in the order of its stored probabilities."""
        return np.concatenate([self.split.validation_indices, self.split.test_indices])

    @cached_property
    def seed(self) -> int:
        """The same for every candidate, so that candidates differ only by their method."""
        return int(compute_digest(self.builder.seed, self.split.repeat, self.split.fold, self.replicate)[:8], 16)

    @cached_property
    def group_ids(self) -> Indices | None:
        """For each training image, the row of the first one in its group. Held-out images do not affect the numbers."""
        if not self.candidate.config.recipe.uses_groups:
            return None
        group_ids = self.builder.dataset.split_group_ids[self.split.train_indices]
        _, first_rows, group_indices = np.unique(group_ids, return_index=True, return_inverse=True)
        return first_rows[group_indices]

    @cached_property
    def key(self) -> str:
        config, dataset, train_indices = self.candidate.config, self.builder.dataset, self.split.train_indices
        shard_keys = [shard.key for shard in self.builder.get_original_shards(config.augment_size)]
        labels, class_count = dataset.labels[train_indices], len(dataset.classes)
        return make_key(
            "trials",
            VERSION,
            [shard_keys, train_indices, labels, class_count, self.held_out_indices, self.is_cross_validated],
            [self.candidate.method.identity, self.builder.seed, self.replicate, self.seed],
            [config.recipe.get_identity(), config.backbone.name, config.backbone.digest, config.size],
            *([] if self.group_ids is None else [self.group_ids]),
            *([["folds", self.builder.fold_ids[train_indices]]] if self.candidate.has_fold_references else []),
        )

    @property
    def output_key(self) -> str:
        """The key of `node`. Views are a separate task, so adding them trains nothing again."""
        return make_probabilities_key(self.key, self.candidate.views) if len(self.held_out_indices) else self.key

    @cached_property
    def cost(self) -> TrialCost:
        row_count = len(self.split.train_indices) * (1 + len(self.candidate.method.operations))
        config = self.candidate.config
        return config.recipe.estimate_cost(
            config, len(self.split.train_indices), row_count, len(self.builder.dataset.classes)
        )

    @cached_property
    def node(self) -> TaskNode:
        training_node = self._build_training_node()
        if self.output_key == self.key:
            return training_node
        shards_by_view = {view: self._get_held_out_inputs(view) for view in VIEWS[self.candidate.views] if view}
        inputs = {
            view: self.builder.select_rows(shards, self.held_out_indices) for view, shards in shards_by_view.items()
        }
        function = partial(predict_views, config=self.candidate.config, trial_key=self.key, inputs_by_view=inputs)
        task = Task(self.output_key, function, len(inputs) * len(self.held_out_indices), self.name)
        dependencies = (training_node, *(shard.node for shards in shards_by_view.values() for shard in shards))
        return TaskNode(Stage.VIEW, task, 0, dependencies, training_node.can_use_gpu)

    def _build_training_node(self) -> TaskNode:
        candidate, builder, train_indices = self.candidate, self.builder, self.split.train_indices
        config, originals = candidate.config, builder.find_shards(train_indices, candidate.config.augment_size)
        # Under cross-validation every original is also held out, so its exact input serves both purposes.
        training = [builder.get_inputs(config, originals, exact=self.is_cross_validated)]
        for index, operation in enumerate(candidate.method.operations):
            if operation.view and config.recipe.plans_views:
                training.append(builder.get_inputs(config, originals, exact=True, view=operation.view))
            else:
                shards = builder.get_augmented_shards(candidate, index, self.replicate, train_indices)
                training.append(builder.get_inputs(config, shards, exact=False))
        held_out = self._get_held_out_inputs(view=0)
        function = partial(
            train_model,
            config=config,
            training=[builder.select_rows(shards, train_indices) for shards in training],
            labels=builder.dataset.labels[train_indices],
            group_ids=self.group_ids,
            class_count=len(builder.dataset.classes),
            held_out=builder.select_rows(held_out, self.held_out_indices) if held_out else None,
            seed=self.seed,
            checkpoint_key=make_key("checkpoints", self.key),
            checkpoint_seconds=self.checkpoint_seconds,
        )
        hyperparameters = {
            **config.recipe.model_dump(mode="json", exclude={"name"}, exclude_none=True),
            **candidate.get_settings(candidate.views),
            "parameters": json.dumps(candidate.method.parameters, default=repr),
            "fold": self.split.fold,
            "repeat": self.split.repeat,
            "replicate": self.replicate,
        }
        task = Task(self.key, function, int(self.cost.work), self.name, hyperparameters)
        dependencies = tuple(shard.node for shards in (*training, held_out) for shard in shards)
        return TaskNode(Stage.TRAIN, task, self.cost.artifact_bytes, dependencies, config.recipe.trains_on_gpu)

    def _get_held_out_inputs(self, view: int) -> list[ShardRef]:
        config = self.candidate.config
        shards = self.builder.find_shards(self.held_out_indices, config.augment_size)
        only = None if self.is_cross_validated else np.sort(self.held_out_indices)
        return self.builder.get_inputs(config, shards, exact=True, view=view, only=only)
