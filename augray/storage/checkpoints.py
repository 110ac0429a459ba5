"""Periodic checkpoints of one trial."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from augray.storage.artifact_store import Artifact, ArtifactStore


@dataclass
class Checkpointer:
    store: ArtifactStore
    key: str
    interval_seconds: float
    _last_save_time: float = field(default_factory=time.monotonic)

    def load_state(self) -> Mapping[str, np.ndarray] | None:
        return self.store.get(self.key).arrays if self.store.has(self.key) else None

    def is_due(self) -> bool:
        return time.monotonic() - self._last_save_time >= self.interval_seconds

    def save_state(self, state: Mapping[str, np.ndarray]) -> None:
        self.store.put(self.key, Artifact(state))
        self._last_save_time = time.monotonic()
