"""Which augmentations help on your images, how sure that is, and which model to ship."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from augray.common.environment import isolate_process_settings
from augray.errors import IncompleteError as IncompleteError
from augray.errors import InputError as InputError

if TYPE_CHECKING:
    from augray.commands.augment import augment as augment
    from augray.commands.check import check as check
    from augray.commands.export import export as export
    from augray.commands.fuse import fuse as fuse
    from augray.commands.predict import predict as predict
    from augray.commands.preview import preview as preview
    from augray.commands.prune import prune as prune
    from augray.commands.status import status as status
    from augray.commands.ui import ui as ui
    from augray.methods import method as method
    from augray.model import load as load
    from augray.pipeline import run as run

_COMMANDS = ("augment", "check", "export", "fuse", "predict", "preview", "prune", "status", "ui")
_MODULES = {name: f"commands.{name}" for name in _COMMANDS} | {"load": "model", "method": "methods", "run": "pipeline"}

__all__ = ["IncompleteError", "InputError", *_MODULES]


@isolate_process_settings()
def __getattr__(name: str) -> Any:
    """Import on first use, so that `augray --help` is fast and a saved model needs neither Ray nor MLflow."""
    if name in ("methods", "spreadsheet"):
        return import_module(f"augray.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'augray' has no attribute {name!r}")
    return getattr(import_module(f"augray.{_MODULES[name]}"), name)
