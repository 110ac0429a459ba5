"""The registry of built-in methods, and the types and validation of method parameters.

A built-in method is a function from keyword parameters to operations. The names of the function and of its parameters
are hashed into store keys and seeds, and `augray methods` prints the first line of its docstring.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from inspect import Parameter, signature
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError

from augray.errors import InputError
from augray.methods.operation import Method, Operation

Bounds = tuple[float, float]


def _validate_bounds(bounds: Bounds) -> Bounds:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound must come first")
    return bounds


Fraction = Annotated[float, Field(ge=0, le=1)]
PositiveFraction = Annotated[float, Field(gt=0, le=1)]
Positive = Annotated[float, Field(gt=0, le=1000)]
_Signed = Annotated[float, Field(ge=-1000, le=1000)]
Range = Annotated[tuple[_Signed, _Signed], AfterValidator(_validate_bounds)]
PositiveRange = Annotated[tuple[Positive, Positive], AfterValidator(_validate_bounds)]
FractionRange = Annotated[tuple[PositiveFraction, PositiveFraction], AfterValidator(_validate_bounds)]
Reading = Literal["code", "text"]  # Whether to follow the first paper's code or its text, where they differ.


def validate_parameters(
    method_name: str, parameters: Mapping[str, Parameter], arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the value of every parameter, including defaults, so that passing a default changes no store key."""
    values = {}
    for name, parameter in parameters.items():
        value = arguments.get(name, parameter.default)
        if value is Parameter.empty:
            raise InputError(
                f'method "{method_name}" needs a value for its parameter "{name}". Set it, or add a default.'
            )
        try:
            values[name] = _get_type_adapter(parameter.annotation).validate_python(value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
            hint = "" if parameter.default is Parameter.empty else f" The default is {parameter.default!r}."
            raise InputError(f'method "{method_name}": {name} cannot be {value!r}: {reason}.{hint}') from None
    return values


@cache
def _get_type_adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))


@dataclass(frozen=True)
class BuiltInMethod:
    name: str
    function: Callable[..., Sequence[Operation]]
    version: int  # Increment it whenever the output changes, to invalidate stored images.
    alias: str = ""  # The name in the first paper.
    needs_colour: bool = False
    text_defaults: Mapping[str, Any] = field(default_factory=dict)  # The defaults that differ for `reading: text`.

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The function's parameters, except those that the sweep sets."""
        parameters = signature(self.function).parameters
        return {name: parameters[name] for name in parameters if name not in ("copies", "native_size")}

    def bind_arguments(self, arguments: Mapping[str, Any], sweep_settings: Mapping[str, Any]) -> Method:
        defaults = self.text_defaults if arguments.get("reading") == "text" else {}
        values = validate_parameters(self.name, self.parameters, {**defaults, **arguments})
        settings = {name: sweep_settings[name] for name in signature(self.function).parameters if name not in values}
        identity = {"method": self.name, "version": self.version, "parameters": values | settings}
        return Method(self.name, identity, tuple(self.function(**values, **settings)), values, self.needs_colour)


BUILT_IN_METHODS: dict[str, BuiltInMethod] = {}


def register_method[Function: Callable[..., Sequence[Operation]]](**fields: Any) -> Callable[[Function], Function]:
    """Return a decorator that registers a function as a `BuiltInMethod` with these `fields`."""

    def register_function(function: Function) -> Function:
        BUILT_IN_METHODS[function.__name__] = BuiltInMethod(function.__name__, function, **fields)
        return function

    return register_function


@register_method(version=1)
def none() -> list[Operation]:
    """The baseline: the original images alone."""
    return []
