"""The sweep file's `mlflow`."""

import re

from pydantic import Field

from augray.config.base import Settings


class TrackingSpec(Settings):
    uri: str | None = None
    experiment: str | None = Field(default=None, pattern=r"\S", max_length=200)
    registered_model: str | None = Field(default=None, pattern=r"^[\w -]+$", max_length=200)
    upload_images: bool = False


def redact_credentials(text: str) -> str:
    """Remove the user name, the password and secret query values from each URI in `text`."""
    text = re.sub(r"(?<=://)(?:[^\s/:@]*:\S*|[^\s/]*)@", "", text)
    return re.sub(r"(?i)([?&][\w.-]*(?:token|password|secret|key|sig|credential)[\w.-]*=)[^\s&\"']+", r"\1***", text)
