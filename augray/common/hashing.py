"""Hashes that are the same in every process, for store keys and checksums."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np


def compute_digest(*values: Any) -> str:
    """Return 32 hexadecimal digits of the SHA-256 of JSON values and NumPy arrays."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=_encode_numpy).encode()).hexdigest()[:32]


def make_key(kind: str, *inputs: Any) -> str:
    """Return the store key, `kind/digest`, of the artifact that `inputs` produce."""
    return f"{kind}/{compute_digest(*inputs)}"


def compute_file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _encode_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype != object:
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    raise TypeError(f"a {type(value).__name__} cannot be part of a key")
