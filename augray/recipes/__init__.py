"""Recipes turn images into classifiers. Importing this package registers the built-in ones, without PyTorch."""

from augray.recipes.base import Recipe, StoredRecipe, TrainingConfig, create_recipe, load_stored_recipe, register_recipe
from augray.recipes.finetune import recipe as _finetune  # noqa: F401
from augray.recipes.probe import recipe as _probe  # noqa: F401

__all__ = ["Recipe", "StoredRecipe", "TrainingConfig", "create_recipe", "load_stored_recipe", "register_recipe"]
