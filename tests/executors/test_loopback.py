"""The overrides of Ray's private API. `test_ray_executor.py` and `test_cli.py` check their effect."""

import os
import subprocess
import sys

import pytest

from augray.executors import loopback


def test_overrides_are_applied_and_restored():
    def get_values():
        return [getattr(owner, name) for owner, name, _ in loopback.OVERRIDES]

    original_values = get_values()
    with loopback.restrict_to_loopback():
        assert get_values() == [value for _, _, value in loopback.OVERRIDES]
    assert get_values() == original_values


def test_attribute_that_ray_renamed_raises_before_ray_starts(monkeypatch):
    monkeypatch.delattr(loopback.Node, "start_api_server")
    with pytest.raises(AttributeError, match="start_api_server"), loopback.restrict_to_loopback():
        pytest.fail("the context was entered")


def test_ray_imported_by_the_caller_still_takes_the_loopback_address():
    script = """
import ray.util
from augray.executors.loopback import restrict_to_loopback
with restrict_to_loopback():
    print(ray.util.get_node_ip_address())
"""
    environment = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip() == "127.0.0.1"
