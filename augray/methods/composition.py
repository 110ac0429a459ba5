"""Methods that apply one randomly selected operation to each image: compositions `a+b`, and `max_copies`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from augray.methods.operation import Method, Operation, OperationInput, OperationOutput


def compose_methods(components: Sequence[Method]) -> Method:
    operations = components[0].operations
    for component in components[1:]:
        operations = tuple(_chain_operations(operation, component.operations) for operation in operations)
    # Omit a parameter whose default differs between components, as no single value would reproduce the composition.
    parameters = {
        name: value
        for component in components
        for name, value in component.parameters.items()
        if all(other.parameters.get(name, value) == value for other in components if other is not component)
    }
    return Method(
        name="+".join(component.name for component in components),
        identity=[component.identity for component in components],
        operations=operations,
        parameters=parameters,
        needs_colour=any(component.needs_colour for component in components),
    )


def limit_copies(method: Method, max_copies: int | None) -> Method:
    """Return a method with at most `max_copies` outputs per image, each from a random operation of `method`."""
    if max_copies is None or len(method.operations) <= max_copies:
        return method
    unchanged = Operation("sampled", lambda inputs: OperationOutput(inputs.images, inputs.targets))
    return replace(
        method,
        identity={"sampled": method.identity, "copies": max_copies},
        operations=(_chain_operations(unchanged, method.operations),) * max_copies,
    )


def _chain_operations(first: Operation, choices: Sequence[Operation]) -> Operation:
    def apply(inputs: OperationInput) -> OperationOutput:
        first_output = first.apply(inputs)
        inputs = replace(inputs, images=first_output.images, targets=first_output.targets)
        choice_indices = np.array([rng.integers(len(choices)) for rng in inputs.rngs])
        images = np.empty_like(inputs.images)
        targets = None
        for choice_index in np.unique(choice_indices):
            rows = np.flatnonzero(choice_indices == choice_index)
            output = choices[choice_index].apply(inputs.select_rows(rows))
            images[rows] = output.images
            if output.targets is not None:
                targets = inputs.copy_soft_labels() if targets is None else targets
                targets[rows] = output.targets
        return OperationOutput(images, targets)

    operations = [first, *choices]
    return Operation(
        first.name,
        apply,
        needs_references=any(operation.needs_references for operation in operations),
        # Only PCA has a fit, and a composition's components share their parameters, so all fits are equal.
        fit=next((operation.fit for operation in operations if operation.fit), None),
        is_random=len(choices) > 1 or any(operation.is_random for operation in operations),
    )
