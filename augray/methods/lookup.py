"""Resolve a method's name or callable, with its parameters, to a `Method`."""

import inspect
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from augray.errors import InputError, suggest_choice
from augray.methods.composition import compose_methods
from augray.methods.custom import UserMethod, as_user_method
from augray.methods.operation import Method
from augray.methods.registry import BUILT_IN_METHODS, BuiltInMethod
from augray.methods.user_files import USER_MODULE_NAME, load_callables


def resolve_method(
    method: str | Callable[..., Any],
    parameters: Mapping[str, Any],
    *,
    copies: int,
    native_size: int | None = None,
    files: Sequence[Path] = (),
) -> Method:
    """Look up a method, validate its parameters and bind them.

    Args:
        method: A built-in name or alias, a name defined in `files`, a composition `a+b` of those, or a callable.
        parameters: One value per parameter. In a composition, it goes to every component with that parameter.
        copies: The number of outputs per image, for methods that do not fix it.
        native_size: The dataset's image size before upscaling, at which the contour methods detect edges.
        files: The user's Python files, which are executed on every call with a name.

    Raises:
        InputError: If the method or a parameter is unknown, or a value is invalid.
    """
    definitions = _find_definitions(method, files, parameters)
    sweep_settings = {"copies": copies, "native_size": native_size}
    components = [
        definition.bind_arguments(
            {name: value for name, value in parameters.items() if name in definition.parameters}, sweep_settings
        )
        for definition in definitions
    ]
    if len(components) == 1:
        return components[0]
    if not all(component.operations for component in components):
        raise InputError(f'method "{method}": "none" produces no images, so it cannot be composed. Remove it.')
    return compose_methods(components)


def expand_parameters(
    method: str | Callable[..., Any], parameters: Mapping[str, Any], files: Sequence[Path] = ()
) -> list[dict[str, Any]]:
    """Return the Cartesian product of the list-valued `parameters`, as arguments for `resolve_method`.

    Args:
        method: As for `resolve_method`.
        parameters: A value or a list of values per parameter. A list that is nested no deeper than the parameter's
            default is one value: `zoom: [1, 2]` is one range, and `zoom: [[1, 2], [1, 3]]` is two.
        files: As for `resolve_method`.
    """
    if not parameters:
        return [{}]
    definitions = _find_definitions(method, files, parameters)
    defaults = _get_defaults(definitions)
    grid = {}
    for name, value in parameters.items():
        is_value_list = isinstance(value, list) and _get_nesting_depth(value) > _get_nesting_depth(defaults[name])
        grid[name] = value if is_value_list else [value]
        if not grid[name]:
            raise InputError(
                f'method "{_join_names(definitions)}": {name} is an empty list. Add a value, or remove it.'
            )
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def get_parameter_names(method: str | Callable[..., Any], files: Sequence[Path] = ()) -> set[str]:
    """Return the names that `resolve_method` accepts in `parameters` for this `method` and these `files`."""
    return set(_get_defaults(_find_definitions(method, files)))


def get_default_methods() -> list[str]:
    """Return the names of the methods that a sweep runs if it lists none."""
    first_paper = {definition.alias: name for name, definition in BUILT_IN_METHODS.items()}
    return [
        "none",
        *(first_paper[f"app{number}"] for number in range(1, 12)),
        *("contour", "contour_mix", "contour_pair"),  # The second paper.
        *("dihedral", "trivialaugment", "randaugment", "resized_crop", "mixup"),  # The best standard methods.
    ]


@dataclass(frozen=True)
class Description:
    name: str
    alias: str
    images: str  # Outputs per original image: a number, or "copies".
    summary: str
    parameters: dict[str, Any]  # The default value of each parameter.
    needs_colour: bool
    is_default: bool


def describe() -> list[Description]:
    """Describe every built-in method, starting with the default ones.

    Example:
        >>> {description.name: description.alias for description in augray.methods.describe()}["dwt"]
        'app10'
    """
    default_names = get_default_methods()
    descriptions = []
    for name in dict.fromkeys([*default_names, *BUILT_IN_METHODS]):
        definition, method = BUILT_IN_METHODS[name], resolve_method(name, {}, copies=1)
        descriptions.append(
            Description(
                name=name,
                alias=definition.alias,
                images="copies" if "copies" in method.identity["parameters"] else str(len(method.operations)),
                summary=(inspect.getdoc(definition.function) or "").partition("\n")[0],
                parameters=method.parameters,
                needs_colour=method.needs_colour,
                is_default=name in default_names,
            )
        )
    return descriptions


def _find_definitions(
    method: str | Callable[..., Any], files: Sequence[Path], parameter_names: Iterable[str] = ()
) -> list[BuiltInMethod | UserMethod]:
    """Return the definition of each component of `method`, and check that they accept `parameter_names`."""
    if isinstance(method, str):
        callables = load_callables(files)
        definitions = [_find_definition(name.strip(), callables) for name in method.split("+")]
    else:
        definitions = [as_user_method(method)]
    defaults = _get_defaults(definitions)
    for name in parameter_names:
        if name not in defaults:
            hint = suggest_choice(str(name), defaults) if defaults else "It has none."
            raise InputError(f'method "{_join_names(definitions)}" has no parameter "{name}". {hint}')
    return definitions


def _find_definition(name: str, callables: Mapping[str, Callable[..., Any]]) -> BuiltInMethod | UserMethod:
    built_ins = {key: method for method in BUILT_IN_METHODS.values() for key in (method.name, method.alias) if key}
    built_in = {_normalize_name(key): method for key, method in built_ins.items()}.get(_normalize_name(name))
    decorated_names = [key for key, function in callables.items() if isinstance(function, UserMethod)]
    if built_in:
        # A function that the user's file only imports, such as SciPy's `dct`, is not a conflict.
        if name in decorated_names or getattr(callables.get(name), "__module__", None) == USER_MODULE_NAME:
            raise InputError(f'your method "{name}" has the name of a built-in one. Rename yours.')
        return built_in
    if name in callables:
        return as_user_method(callables[name], name)
    raise InputError(f'unknown method "{name}". {suggest_choice(name, [*built_ins, *decorated_names])}')


def _normalize_name(name: str) -> str:
    return re.sub("[_-]", "", name.lower()).replace("color", "colour")


def _join_names(definitions: Sequence[BuiltInMethod | UserMethod]) -> str:
    return "+".join(definition.name for definition in definitions)


def _get_defaults(definitions: Sequence[BuiltInMethod | UserMethod]) -> dict[str, Any]:
    return {name: parameter.default for definition in definitions for name, parameter in definition.parameters.items()}


def _get_nesting_depth(value: Any) -> int:
    return 1 + max(map(_get_nesting_depth, value), default=0) if isinstance(value, list | tuple) else 0
