"""The base class of every section of a sweep file."""

import re
import reprlib
from os import PathLike, fspath
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from augray.errors import suggest_choice

_SECRET_PATTERN = re.compile(r"://[^/:]*:[^@]*@|://.*[?&]\w*(sig|secret|token|password|key)\w*=", re.IGNORECASE)


def _validate_location(value: Any) -> Any:
    if isinstance(value, str) and _SECRET_PATTERN.search(value):
        raise ValueError("a password or key in the URI would be saved with the results. Put it in the environment.")
    return fspath(value) if isinstance(value, PathLike) else value


Location = Annotated[str, BeforeValidator(_validate_location)]  # A path or a URI.


class Settings(BaseModel):
    """A frozen, validated record. An unknown key is an error, because ignoring it would run another experiment."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, fields: Any) -> Any:
        for key in fields if isinstance(fields, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f'unknown key "{key}". {suggest_choice(str(key), cls.model_fields)}')
        return fields


def format_validation_error(error: ValidationError) -> str:
    """Format the first error as `key: cause`."""
    details = error.errors(include_url=False)[0]
    key = ".".join(str(segment) for segment in details["loc"] if "[" not in str(segment) and segment != "training")
    if details["type"] == "value_error":
        cause = details["msg"].removeprefix("Value error, ")
    elif details["type"] == "missing":
        cause = "this must be set."
    else:
        cause = f"{details['msg'].replace('Input should', 'should', 1)}, not {reprlib.repr(details['input'])}."
    return f"{key}: {cause}" if key else cause
