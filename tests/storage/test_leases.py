import subprocess
import sys

import pytest
from safetensors import SafetensorError

from augray.errors import InputError
from augray.storage import leases
from augray.storage.artifact_store import ArtifactStore
from augray.storage.leases import hold_lease


@pytest.fixture
def store(tmp_path):
    return ArtifactStore(tmp_path)


def test_sweeps_share_a_store_and_know_whether_they_are_alone(store):
    with hold_lease(store, "first") as is_first_alone, hold_lease(store, "second") as is_second_alone:
        assert (is_first_alone, is_second_alone) == (True, False)


@pytest.mark.parametrize("is_first_exclusive", [True, False])
def test_exclusive_lease_conflicts_with_any_other_until_it_is_released(store, is_first_exclusive):
    with (
        hold_lease(store, "the first", exclusive=is_first_exclusive),
        pytest.raises(InputError, match="in use by the first"),
        hold_lease(store, "the second", exclusive=not is_first_exclusive),
    ):
        pytest.fail("the second lease was granted")
    with hold_lease(store, "the third", exclusive=True) as is_alone:
        assert is_alone


def test_lease_of_a_killed_process_is_removed(store, tmp_path):
    script = f"""
import os
from augray.storage.leases import ArtifactStore, hold_lease
with hold_lease(ArtifactStore({str(tmp_path)!r}), "a sweep"):
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert list(tmp_path.glob("leases/*"))
    with hold_lease(store, "prune", exclusive=True) as is_alone:
        assert is_alone
    assert not list(tmp_path.glob("leases/*"))


def test_lease_that_is_not_renewed_expires(store, monkeypatch):
    with hold_lease(store, "a sweep"):
        monkeypatch.setattr(leases, "EXPIRY_SECONDS", -1)
        with hold_lease(store, "prune", exclusive=True) as is_alone:
            assert is_alone


def test_colleagues_can_read_a_lease(store, tmp_path):
    (reference := tmp_path / "reference").touch()
    with hold_lease(store, "a sweep"):
        assert [path.stat().st_mode for path in tmp_path.glob("leases/*")] == [reference.stat().st_mode]


def test_prune_gets_its_lease_on_a_full_disk(store, monkeypatch):
    def fail_to_save(*_):
        raise SafetensorError("No space left on device")

    monkeypatch.setattr("augray.storage.artifact_store.save_file", fail_to_save)
    with hold_lease(store, "prune", exclusive=True) as is_alone:
        assert is_alone
