import ipaddress
import json
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from PIL import Image

from augray.cli import run_command
from augray.common.environment import TELEMETRY_OPT_OUTS
from augray.networks.backbones import find_backbone
from tests.sweeps import QUICK_SETTINGS, TINY_MODEL, load_digit_images, run_cli, to_flags, write_image_directory


@pytest.fixture
def image_directory(tmp_path):
    return write_image_directory(tmp_path / "images", *load_digit_images())


@pytest.fixture
def invoke_cli(capfd):
    """A function that runs the CLI in this process, and returns its exit status, standard output and error."""

    def invoke_cli(*arguments):
        return run_command([*map(str, arguments)]), *capfd.readouterr()

    return invoke_cli


def list_imported_modules(code):
    output = subprocess.check_output([sys.executable, "-c", f"import sys\n{code}\nprint(*sys.modules)"], text=True)
    return set(output.split())


def test_cli_and_pipeline_import_no_slow_library():
    assert list_imported_modules("import augray.cli").isdisjoint({"numpy", "pydantic"})
    assert list_imported_modules("import augray.pipeline").isdisjoint(
        {"ray", "mlflow", "torch", "sklearn", "matplotlib"}
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--methods", "elastik"], 'unknown method "elastik". Did you mean "elastic"?'),
        (["--recipe", "fats"], 'Did you mean "fast"?'),
        (["--folds", "1"], "folds: should be greater than or equal to 2"),
        (["--data", "nowhere"], "nowhere does not exist"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_status_2(
    invoke_cli, image_directory, tmp_path, arguments, message
):
    status, stdout, stderr = invoke_cli(
        "run", image_directory, "--model", TINY_MODEL, "--out", tmp_path / "sweep", *arguments
    )
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr


def test_check_describes_the_data_and_the_plan(invoke_cli, image_directory):
    status, stdout, _ = invoke_cli(
        "check", image_directory, "--json", *to_flags(**QUICK_SETTINGS, methods="dwt", folds=3)
    )
    result = json.loads(stdout)
    assert (status, result["trials"], result["data"]["classes"]) == (0, 6, {"0": 12, "6": 12, "9": 12})
    assert result["estimated_seconds"] > 0 < result["estimated_bytes"]


def test_preview_draws_a_row_for_each_method(invoke_cli, image_directory, tmp_path):
    heights = []
    for methods in ("dwt", "dwt,elastic,app7"):
        status, _, stderr = invoke_cli(
            "preview", image_directory, "--methods", methods, "--out", tmp_path / "sheet.png"
        )
        heights.append(Image.open(tmp_path / "sheet.png").height)
    assert status == 0
    assert "left out: app7" in stderr
    assert heights[1] / heights[0] == pytest.approx(3 / 2, abs=0.1)


def test_augment_writes_outputs_only_for_training_images(invoke_cli, tmp_path):
    images, labels = load_digit_images(per_class=12)
    write_image_directory(tmp_path / "data" / "train", images, labels)
    write_image_directory(tmp_path / "data" / "test", images[::4], labels[::4])
    arguments = ["augment", tmp_path / "data", "--methods", "app3", "--size", 20]
    assert "within the data" in invoke_cli(*arguments, "--out", tmp_path / "data/x")[2]
    status, *_ = invoke_cli(*arguments, "--out", tmp_path / "new")
    output_files = list((tmp_path / "new").glob("app3/6/*.png"))
    assert (status, len(output_files), Image.open(output_files[0]).size) == (0, 9 * 4, (20, 20))


def test_methods_lists_names_with_their_aliases(invoke_cli):
    assert re.search(r"^elastic +app9 +6 ", invoke_cli("methods")[1], re.MULTILINE)


PYTHON_CALLER = """
import builtins, json, os, sys, threading
from pathlib import Path
import torch
import augray

def get_process_state():
    cudnn = torch.backends.cudnn
    return {
        **os.environ,
        "stdout": sys.stdout,
        "print": builtins.print,
        "thread_count": torch.get_num_threads(),
        "generator": torch.get_rng_state().tolist(),
        "cudnn": (cudnn.enabled, cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32),
    }

def print_counter():
    for index in range(10**6):
        print(index, flush=True)
        if is_finished.wait(0.05):
            return print("end", index)

torch.set_num_threads(3)
initial_state, is_finished = get_process_state(), threading.Event()
threading.Thread(target=print_counter).start()
try:
    augray.run(sys.argv[1], **json.loads(sys.argv[2]))
finally:
    is_finished.set()
state = get_process_state()
changed_names = [name for name in initial_state | state if state.get(name) != initial_state.get(name)]
Path(sys.argv[3]).write_text(json.dumps(changed_names))
"""
shares_traced_run = pytest.mark.xdist_group("traced_run")


@pytest.fixture(scope="module")
def traced_run(tmp_path_factory):
    """`augray.run` with its embedded Ray in a new Python process, under strace if that is installed."""
    directory, log_directory = tmp_path_factory.mktemp("cwd"), tmp_path_factory.mktemp("logs")
    write_image_directory(directory / "images", *load_digit_images())
    find_backbone(TINY_MODEL)  # Caches the weights, whose download would be traced.
    trace_file, changes_file = log_directory / "trace", log_directory / "changes.json"
    strace = ["strace", "--seccomp-bpf", "-f", "-o", trace_file, "-e", "trace=connect,bind,sendto,sendmsg"]
    settings = json.dumps(QUICK_SETTINGS | {"methods": "app1", "folds": 2, "out": "sweep"})
    command = [*(strace if shutil.which("strace") else ()), sys.executable, "-c", PYTHON_CALLER]
    # Without the opt-outs of conftest.py, so that the run must set and restore them itself.
    environment = {name: value for name, value in os.environ.items() if name not in TELEMETRY_OPT_OUTS}
    process = subprocess.run(
        [*command, "images", settings, changes_file],
        capture_output=True,
        text=True,
        cwd=directory,
        env=environment,
        timeout=600,
    )
    assert process.returncode == 0, process.stderr
    return SimpleNamespace(
        directory=directory, process=process, trace_file=trace_file, changed_names=json.loads(changes_file.read_text())
    )


@shares_traced_run
def test_run_from_python_leaves_standard_output_to_the_caller(traced_run):
    lines = traced_run.process.stdout.splitlines()
    assert lines == [*map(str, range(len(lines) - 1)), f"end {len(lines) - 2}"]


@shares_traced_run
def test_run_from_python_restores_the_process_state(traced_run):
    assert traced_run.changed_names == []


@shares_traced_run
def test_run_prints_little_and_writes_only_to_its_output_directory(traced_run):
    assert len(traced_run.process.stderr.splitlines()) < 20
    assert {path.name for path in traced_run.directory.iterdir()} == {"images", "sweep"}
    assert len(pd.read_csv(traced_run.directory / "sweep/folds.csv")) == 36
    process = run_cli("run", "sweep/sweep.yaml", cwd=traced_run.directory)
    assert process.returncode == 0, process.stderr
    assert "augray predict sweep/model" in process.stdout


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@shares_traced_run
def test_run_uses_only_loopback_addresses(traced_run):
    trace = traced_run.trace_file.read_text()
    addresses = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', trace))
    assert addresses
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses), addresses


@shares_traced_run
def test_predict_prints_csv_and_reports_unreadable_and_training_images(invoke_cli, traced_run, image_directory):
    directory = traced_run.directory / "sweep"
    (image_directory / "0" / "broken.png").write_text("not an image")
    status, stdout, stderr = invoke_cli("predict", directory / "model", image_directory)
    assert (status, stdout.splitlines()[0], len(stdout.splitlines())) == (1, "path,label,confidence", 1 + 36)
    assert "broken.png" in stderr
    assert "trained on 36 of these images" in stderr
    process = run_cli("predict", directory / "model", image_directory / "6")
    assert (process.returncode, len(process.stdout.splitlines())) == (0, 1 + 12)
    assert [line.partition(":")[0] for line in process.stderr.splitlines()] == ["Accuracy", "warning"]


@shares_traced_run
def test_status_reports_a_finished_sweep(invoke_cli, traced_run):
    assert invoke_cli("status", traced_run.directory / "sweep")[1].startswith("Finished")


def test_usage_error_is_bounded(invoke_cli):
    status, _, stderr = invoke_cli("status", *(f"\x1b{index}" for index in range(2000)))
    assert (status, "\x1b" in stderr) == (2, False)
    assert 0 < len(stderr) <= 2000
