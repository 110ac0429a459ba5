"""The only use of Ray's private API: two overrides without which an embedded Ray contacts other hosts.

If a release of Ray renames either attribute, `getattr` raises before any process starts.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ray._private import ray_constants
from ray._private.node import Node

OVERRIDES = (
    # The dashboard process queries cloud metadata addresses, even with `include_dashboard=False`.
    (Node, "start_api_server", lambda *_, **__: None),
    # Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER on import, and the caller may have imported it already.
    (ray_constants, "ENABLE_RAY_CLUSTER", False),
)


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Make a `ray.init` within this context listen on loopback only and start no dashboard."""
    with ExitStack() as stack:
        for owner, name, value in OVERRIDES:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield
