"""User-defined methods: decorated functions, other callables and torchvision transforms."""

import inspect
import io
import pickle
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import cloudpickle
from numpy.random import Generator

from augray.common.arrays import Image
from augray.errors import InputError
from augray.methods.fingerprint import compute_fingerprint, is_cached_user_function
from augray.methods.global_rng import GLOBAL_RNGS, RNG_TYPES, lock_global_rngs, seed_global_rngs
from augray.methods.image_conversion import ImageType, convert_input, convert_output, infer_image_type
from augray.methods.operation import Method, Operation, OperationInput, OperationOutput
from augray.methods.registry import validate_parameters

_VERSION = 1  # Increment it whenever a user's function is called or seeded differently.


@dataclass(frozen=True)
class UserMethod:
    function: Callable[..., Any]
    name: str
    copies: int | None = None
    needs_colour: bool = False

    @property
    def __name__(self) -> str:
        return self.name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The parameters that a sweep can set. YAML has no tuples, so a list is converted if the default is a tuple."""
        return {
            parameter.name: parameter.replace(annotation=tuple if isinstance(parameter.default, tuple) else Any)
            for parameter in _get_named_parameters(self.function)[1:]
            if parameter.name != "rng"
        }

    def bind_arguments(self, arguments: Mapping[str, Any], sweep_settings: Mapping[str, Any]) -> Method:
        values = validate_parameters(self.name, self.parameters, arguments)
        # Only these are written to the resolved sweep file, so that editing a default in the user's file takes effect.
        explicit_values = {name: values[name] for name in arguments}
        try:
            fingerprint, modules = compute_fingerprint((self.function, values))
            pickled_function = _pickle_by_value(partial(self.function, **explicit_values), modules)
        except Exception as error:
            raise InputError(
                f'method "{self.name}" cannot be sent to the workers: {error}. '
                "Open files, locks and connections inside the function, not outside it."
            ) from error
        parameters = _get_named_parameters(self.function)
        image_type = infer_image_type(self.function, parameters[0].annotation if parameters else None)
        accepts_rng = any(parameter.name == "rng" for parameter in parameters)
        operation = Operation(self.name, partial(_apply_function, self.name, pickled_function, image_type, accepts_rng))
        copies = self.copies or sweep_settings["copies"]
        identity = {"code": fingerprint, "form": image_type, "copies": copies, "version": _VERSION}
        return Method(self.name, identity, (operation,) * copies, explicit_values, self.needs_colour)


def method(function: Callable[..., Any] | None = None, *, copies: int | None = None, needs_colour: bool = False) -> Any:
    """Declare a function as an augmentation method. Use it as `@augray.method` or `@augray.method(copies=1)`.

    Args:
        function: Maps an image to an image of the same shape. Its first argument is a (height, width, channels) uint8
            array, unless that parameter is annotated as `PIL.Image.Image`, or as `torch.Tensor` for (channels, height,
            width) uint8. An optional `rng` parameter receives a NumPy generator that is seeded per image and copy. A
            sweep can set the other parameters.
        copies: The number of calls per image. The default is the sweep's `copies`; use 1 for a deterministic function.
        needs_colour: Whether to skip the method on greyscale datasets.

    Example:
        >>> @augray.method
        ... def darken(image, rng, minimum=0.5):
        ...     return (image * rng.uniform(minimum, 1)).astype("uint8")
        >>> augray.run("images", out="runs/darken", methods=["none", darken])
    """
    if copies is not None and (not isinstance(copies, int) or copies < 1):
        raise InputError(f"augray.method: copies cannot be {copies!r}. Pass a positive integer.")
    if function is None:
        return partial(method, copies=copies, needs_colour=needs_colour)
    return replace(as_user_method(function), copies=copies, needs_colour=needs_colour)


def as_user_method(function: Any, name: str | None = None) -> UserMethod:
    if not callable(function) or isinstance(function, type):
        raise InputError(
            f"{function!r} is not a method. Pass a name, a function of an image, or an instance of a transform."
        )
    if isinstance(function, UserMethod):
        return replace(function, name=name or function.name)
    unwrapped = function.func if isinstance(function, partial) else function
    return UserMethod(function, name or getattr(unwrapped, "__name__", type(unwrapped).__name__).strip("<>"))


def _get_named_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        signature = _read_annotations(inspect.signature, getattr(function, "forward", function), "annotation_format")
    except ValueError:  # Some compiled functions have no signature.
        return []
    return [
        parameter
        for parameter in signature.parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def _read_annotations(inspector: Callable[..., Any], function: Any, format_keyword: str) -> Any:
    """Call `inspector`, with the annotations as strings if one names a type that is imported only for type checking."""
    try:
        return inspector(function)
    except NameError:
        from annotationlib import Format

        return inspector(function, **{format_keyword: Format.STRING})


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if is_cached_user_function(value):  # By default it is pickled by reference.
            return cache, (value.__wrapped__,)
        if inspect.isfunction(value) and getattr(value, "__annotate__", None):  # cloudpickle would evaluate them.
            value.__annotations__ = _read_annotations(inspect.get_annotations, value, "format")
        return super().reducer_override(value)

    def persistent_id(self, value: Any) -> int | None:
        return next((index for index, rng_type in enumerate(RNG_TYPES) if isinstance(value, rng_type)), None)


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, index: int) -> Any:
        return GLOBAL_RNGS[index]


def _pickle_by_value(function: Callable[..., Any], modules: list[Any]) -> bytes:
    """Pickle `function` with the code that it uses from `modules`, so that a worker needs none of the user's files."""
    unregistered = [module for module in modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in unregistered:
        cloudpickle.register_pickle_by_value(module)
    try:
        buffer = io.BytesIO()
        _Pickler(buffer).dump(function)
        return buffer.getvalue()
    finally:
        for module in unregistered:
            cloudpickle.unregister_pickle_by_value(module)


def _apply_function(
    name: str, pickled_function: bytes, image_type: ImageType, accepts_rng: bool, inputs: OperationInput
) -> OperationOutput:
    try:
        function = _Unpickler(io.BytesIO(pickled_function)).load()
    except ImportError as error:
        raise InputError(f'method "{name}" cannot run on this worker: {error}. Install the module there.') from error

    def transform_image(image: Image, rng: Generator, path: str) -> Image:
        was_torch_imported = "torch" in sys.modules
        initial_rng_state = rng.bit_generator.state
        try:
            argument = convert_input(image, image_type)
            seed_global_rngs(rng)
            result = function(argument, rng=rng) if accepts_rng else function(argument)
        except Exception as error:
            _, *frames = traceback.extract_tb(error.__traceback__)
            location = f" (in {frames[0].name}, line {frames[0].lineno})" if frames else ""
            raise InputError(
                f'method "{name}" failed on {path}: {type(error).__name__}: {error}{location}. It received the image '
                f"as {image_type}. Fix the method; to receive another type, annotate its first parameter as "
                "numpy.ndarray, PIL.Image.Image or torch.Tensor."
            ) from error
        if not was_torch_imported and "torch" in sys.modules:  # The function imported torch after seeding, so retry.
            rng.bit_generator.state = initial_rng_state
            return transform_image(image, rng, path)
        try:
            return convert_output(result, image.shape)
        except ValueError as error:
            raise InputError(f'method "{name}" on {path} returned {error}') from None

    with lock_global_rngs():
        return inputs.map_images(transform_image, inputs.paths)
