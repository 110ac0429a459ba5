import shutil
import subprocess

import pytest
from pandas.testing import assert_frame_equal

from tests.cluster.nodes import write_sweep_file
from tests.executors.fault_injection import SweepProcess
from tests.sweeps import read_predictions, run_cli

pytestmark = pytest.mark.cluster


def test_full_disk_fails_the_sweep_without_corrupting_the_store(image_directory, reference, tmp_path):
    disk, sweep_file = tmp_path / "disk", write_sweep_file(tmp_path, data=str(image_directory), methods=["pca"])
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=True)
    output_directory = disk / "out"
    # With the reference's features in the store, no worker has to import PyTorch.
    shutil.copytree(reference / "store", disk / "store", ignore=shutil.ignore_patterns("trials", "weights"))

    with SweepProcess(output_directory, sweep_file, "--store", disk / "store") as sweep_process:
        sweep_process.wait_until(lambda: sweep_process.get_stage() == "Training")
        with pytest.raises(OSError, match="No space left"):
            (disk / "filler").write_bytes(bytes(64 * 2**20))
        assert sweep_process.wait_for_exit() == 1
        assert "No space left" in sweep_process.output
        assert "Traceback" not in sweep_process.output
    assert not (output_directory / "results.csv").exists()

    (disk / "filler").unlink()
    process = run_cli("run", sweep_file, "--store", disk / "store", "--out", output_directory)
    assert process.returncode == 0, process.stderr
    actual, expected = (
        read_predictions(directory).query("name == 'pca'").reset_index(drop=True)
        for directory in (output_directory, reference)
    )
    assert_frame_equal(actual, expected, check_exact=True)
