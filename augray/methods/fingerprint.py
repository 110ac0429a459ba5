"""Hash a user's callable: its source files, its bytecode, and every value that it references by name.

Hashing a pickle would be unstable, as its bytes depend on paths, set order and string interning. The hash is part of
store keys and seeds, so neither the serialized structure nor its tags ("tuple", "again", "generator") may change.
"""

import copyreg
import dis
import functools
import glob
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from augray.common.hashing import compute_digest, compute_file_checksum
from augray.methods.global_rng import RNG_TYPES

_CACHE_WRAPPER_TYPE: Any = type(functools.cache(int))

# Caches and provenance, which do not affect behaviour.
_IGNORED_ATTRIBUTES = {
    "__annotations__",
    "__builtins__",
    "__cached__",
    "__dataclass_fields__",
    "__dataclass_params__",
    "__dict__",
    "__doc__",
    "__file__",
    "__loader__",
    "__module__",
    "__name__",
    "__package__",
    "__path__",
    "__slotnames__",
    "__spec__",
    "__warningregistry__",
    "__weakref__",
    "_abc_impl",
}


def compute_fingerprint(value: Any) -> tuple[str, list[ModuleType]]:
    """Return the hash of `value`, and the user's imported modules that it references, which a worker may lack."""
    serializer = _Serializer()
    digest = compute_digest(serializer.serialize_value(value))
    return digest, [sys.modules[name] for name in serializer.user_module_names if name in sys.modules]


def is_user_module(module_name: str | None) -> bool:
    """Return whether the module is outside the standard library, augray and installed packages."""
    if module_name is None or module_name == "__main__" or module_name not in sys.modules:
        return True
    if module_name.partition(".")[0] == "augray":
        return False
    attributes = vars(sys.modules[module_name])
    path = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), None)
    return path is not None and not _is_installed(Path(path))


def is_cached_user_function(value: Any) -> bool:
    return isinstance(value, _CACHE_WRAPPER_TYPE) and is_user_module(value.__module__)


@functools.cache
def _is_installed(path: Path) -> bool:
    return (
        path.is_relative_to(sysconfig.get_path("stdlib"))
        or path.suffix in (".so", ".pyd")  # A compiled module cannot be pickled by value.
        or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        # The layout of `pip install --target`.
        or any(any(package.parent.glob(f"{glob.escape(package.name)}-*.dist-info")) for package in path.parents)
    )


class _Serializer:
    def __init__(self) -> None:
        self.user_module_names: set[str] = set()
        self._visited: dict[int, tuple[int, Any]] = {}  # Holding a reference prevents reuse of the value's id.

    def serialize_value(self, value: Any) -> Any:
        """Return an argument for `compute_digest` that differs whenever `value` does."""
        if value is None or type(value) in (bool, int, float, complex, str):
            return repr(value)
        if type(value) is bytes:
            return hashlib.sha256(value).hexdigest()
        if type(value) is tuple:
            return ["tuple", *map(self.serialize_value, value)]
        if type(value) in (set, frozenset):
            return ["set", *sorted(compute_digest(self.serialize_value(item)) for item in sorted(value, key=repr))]
        if id(value) in self._visited:
            return ["again", self._visited[id(value)][0]]
        self._visited[id(value)] = len(self._visited), value
        return self._serialize_object(value)

    def _serialize_object(self, value: Any) -> Any:
        if isinstance(value, RNG_TYPES):
            return "generator"  # Its state is irrelevant, as a global generator replaces it.
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return value
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            data = value.detach().cpu().contiguous().flatten().view(sys.modules["torch"].uint8)
            return [str(value.dtype), list(value.shape), data.numpy()]
        match value:
            case CodeType():
                return self.serialize_value((value.co_code, value.co_consts, value.co_names, value.co_exceptiontable))
            case FunctionType():
                return self._serialize_function(value)
            case ModuleType():
                return self._serialize_namespace(value, value.__name__, "")
            case type():
                namespace = self._serialize_namespace(value, value.__module__, value.__qualname__)
                return [namespace, self.serialize_value(value.__bases__)]
            case staticmethod(__func__=func) | classmethod(__func__=func) | functools.cached_property(func=func):
                return self.serialize_value(func)
            case property():
                return self.serialize_value((value.fget, value.fset))
            case MappingProxyType():
                return self.serialize_value(dict(value))
        if type(value) is dict and all(type(key) is str and type(item) is MethodType for key, item in value.items()):
            # A dispatch table. Albumentations fills them from sets, so their order differs between processes.
            value = dict(sorted(value.items()))
        if is_cached_user_function(value):
            return self.serialize_value(value.__wrapped__)
        return self._serialize_instance(value)

    def _serialize_function(self, function: FunctionType) -> Any:
        module_name = function.__globals__.get("__name__")  # Unlike __module__, functools.wraps does not change this.
        source_hash = _hash_file(function.__code__.co_filename)
        is_user_function = is_user_module(module_name) or is_user_module(function.__module__)
        if not is_user_function and "<" not in function.__qualname__:
            return [source_hash, _get_module_version(function.__module__), function.__qualname__]
        # A function from a library's decorator or factory holds the user's values in its closure.
        closure = self.serialize_value(tuple(cell.cell_contents for cell in function.__closure__ or ()))
        if not is_user_module(module_name):
            return [source_hash, closure, _get_module_version(module_name), function.__code__.co_qualname]
        self.user_module_names.add(str(module_name))
        instructions = list(_iterate_instructions(function.__code__))
        names = {name for opcode, name in instructions if opcode in ("LOAD_GLOBAL", "LOAD_NAME")}
        used_globals = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
        import_hashes = [_hash_imported_package(name) for opcode, name in instructions if opcode == "IMPORT_NAME"]
        state = (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function), used_globals)
        return [source_hash, closure, import_hashes, self.serialize_value(state)]

    def _serialize_namespace(self, namespace: type | ModuleType, module_name: str, name: str) -> Any:
        module = namespace if isinstance(namespace, ModuleType) else sys.modules.get(module_name)
        source_hash = _hash_file(getattr(module, "__file__", None))
        if not is_user_module(module_name):
            return [source_hash, _get_module_version(module_name), name]
        self.user_module_names.add(module_name)
        attributes = {
            key: value
            for key, value in vars(namespace).items()
            if key not in _IGNORED_ATTRIBUTES and not isinstance(value, MemberDescriptorType)
        }
        return [source_hash, name, self.serialize_value(attributes)]

    def _serialize_instance(self, value: Any) -> Any:
        reducer = copyreg.dispatch_table.get(type(value))
        reduction = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduction, str):
            return [_get_module_version(getattr(value, "__module__", None)), reduction]
        return self.serialize_value(tuple(tuple(item) if isinstance(item, Iterator) else item for item in reduction))


def _iterate_instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    yield from ((instruction.opname, instruction.argval) for instruction in dis.get_instructions(code))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_instructions(constant)


def _get_module_version(module_name: str | None) -> list[str]:
    package = sys.modules.get(str(module_name).partition(".")[0])
    return [str(module_name), str(getattr(package, "__version__", ""))]


def _hash_imported_package(module_name: str) -> str | None:
    spec = importlib.util.find_spec(module_name.partition(".")[0]) if module_name else None
    return _hash_file(spec.origin if spec else None)


def _hash_file(file: str | None) -> str | None:
    """Return None for code without a source file, such as a notebook cell."""
    return compute_file_checksum(Path(file)) if file and Path(file).is_file() else None
