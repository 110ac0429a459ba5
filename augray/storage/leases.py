"""Keep `prune` and running sweeps out of each other's way on a shared store, which may have no file locks."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import psutil
from pyarrow import fs

from augray.errors import IncompleteError, InputError
from augray.storage.artifact_store import ARTIFACT_SUFFIX, Artifact, ArtifactStore

RENEWAL_SECONDS = 30
EXPIRY_SECONDS = 300  # For a holder on another host. It also allows for a difference between clocks.


@contextmanager
def hold_lease(store: ArtifactStore, description: str, *, exclusive: bool = False) -> Iterator[bool]:
    """Record that `description` uses `store`, and yield whether nothing else does.

    Each holder writes its lease before it reads the others, so of two that start together at least one sees the other.

    Raises:
        InputError: If another lease is active, and either it or this one is `exclusive`.
    """
    key, stop_event = f"leases/{uuid.uuid4().hex}", threading.Event()
    holder = {"description": description, "exclusive": exclusive, "host": socket.gethostname(), "pid": os.getpid()}

    def write_lease() -> None:
        store.put(key, Artifact(metadata=holder | {"time": time.time(), "pid_namespace": _get_pid_namespace()}))

    def renew_lease() -> None:
        while not stop_event.wait(RENEWAL_SECONDS):
            with suppress(OSError):
                write_lease()

    with suppress(OSError) if exclusive else nullcontext():  # `prune` must work on a full disk.
        write_lease()
    (thread := threading.Thread(target=renew_lease, name="augray-lease", daemon=True)).start()
    try:
        other_leases = list(_read_active_leases(store, own_key=key))
        for lease in other_leases:
            if exclusive or lease.metadata["exclusive"]:
                raise InputError(
                    f"the store {store.location} is in use by {lease.metadata['description']} on "
                    f"{lease.metadata['host']}. Wait until that has finished."
                )
        yield not other_leases
    finally:
        stop_event.set()
        thread.join()
        with suppress(OSError):  # It expires if it cannot be deleted.
            store.delete(key)


def _read_active_leases(store: ArtifactStore, own_key: str) -> Iterator[Artifact]:
    """Also delete the leases of holders that were killed."""
    for file in store.filesystem.get_file_info(fs.FileSelector(f"{store.root}/leases", allow_not_found=True)):
        key = f"leases/{file.base_name.removesuffix(ARTIFACT_SUFFIX)}"
        with suppress(FileNotFoundError, IncompleteError):  # It was released meanwhile.
            if key == own_key or not file.base_name.endswith(ARTIFACT_SUFFIX):
                continue
            if not store.is_local:
                store.get_local_path(key).unlink(missing_ok=True)  # A cached copy has an old time.
            lease = store.get(key)
            is_local = (lease.metadata["host"], lease.metadata["pid_namespace"]) == (
                socket.gethostname(),
                _get_pid_namespace(),
            )
            if time.time() - lease.metadata["time"] > EXPIRY_SECONDS or (
                is_local and not psutil.pid_exists(lease.metadata["pid"])
            ):
                store.delete(key)
            else:
                yield lease


def _get_pid_namespace() -> str:
    """Containers can share a host name, but not their process IDs."""
    return os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
