import os

from filelock import FileLock

from augray.executors.environment import configure_ray_environment


def test_only_ray_directories_of_dead_drivers_are_removed(tmp_path):
    with configure_ray_environment(embedded=True):
        from augray.executors import connection  # It imports Ray.

    for name in ("augray-dead", "augray-live", "augray-unrelated"):
        (tmp_path / name).mkdir()
    dead_lock, live_lock = (tmp_path / name / connection.LOCK_FILE for name in ("augray-dead", "augray-live"))
    dead_lock.touch()
    with FileLock(live_lock):
        for lock_file in (dead_lock, live_lock):
            os.utime(lock_file, (0, 0))
        connection._remove_abandoned_directories(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"augray-live", "augray-unrelated"}
