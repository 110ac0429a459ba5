"""Load the Python files that define a user's methods."""

import runpy
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from augray.errors import InputError
from augray.methods.custom import UserMethod
from augray.methods.fingerprint import is_user_module

USER_MODULE_NAME = "_augray_user_file"


def load_callables(files: Sequence[Path]) -> dict[str, Callable[..., Any]]:
    """Execute `files` and return their callables by name. Nothing is cached, so that every edit takes effect."""
    callables: dict[str, Callable[..., Any]] = {}
    for file in dict.fromkeys(Path(file).resolve() for file in files):
        for name, value in _execute_file(file).items():
            if isinstance(value, UserMethod) and isinstance(callables.get(name), UserMethod):
                raise InputError(f'{file}: an earlier file also defines the method "{name}". Rename one of them.')
            if callable(value) and not isinstance(callables.get(name), UserMethod):
                callables[name] = value
    return callables


def _execute_file(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise InputError(f"{file}: no such file of methods. Check the path.")
    initial_modules = set(sys.modules)
    sys.path.insert(0, str(file.parent))
    try:
        return runpy.run_path(str(file), run_name=USER_MODULE_NAME)
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        location = f"{file}, line {lines[-1]}" if lines else str(file)
        raise InputError(f"{location}: {type(error).__name__}: {error}. Fix the file and run again.") from error
    finally:
        sys.path.remove(str(file.parent))
        # Unload the modules that the file imported from its directory, so that the next call reloads them too.
        for name in set(sys.modules) - initial_modules:
            source_file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if source_file and Path(source_file).is_relative_to(file.parent) and is_user_module(name):
                del sys.modules[name]
