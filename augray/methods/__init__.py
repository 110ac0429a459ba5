"""Augmentation methods: those of the two papers, standard ones, and user-defined ones."""

# Importing a module registers its methods.
from augray.methods import colour, contour, cqt, dct, dwt, elastic, geometry, mixing, pca, standard_augmentations  # noqa: F401
from augray.methods.custom import method
from augray.methods.lookup import (
    Description,
    describe,
    expand_parameters,
    get_default_methods,
    get_parameter_names,
    resolve_method,
)
from augray.methods.operation import Fit, Method, Operation, ReferenceSet, apply_operation

__all__ = [
    "Description",
    "Fit",
    "Method",
    "Operation",
    "ReferenceSet",
    "apply_operation",
    "describe",
    "expand_parameters",
    "get_default_methods",
    "get_parameter_names",
    "method",
    "resolve_method",
]
