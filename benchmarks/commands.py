"""Time every command on a tenth of a data set and on all of it, from the shell and from Python.

python -m benchmarks.commands DATA

The network is small, so that augray's own work shows. Each figure is the wall time of a new process.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from augray.data.files import find_images

METHOD = {"methods": "contour"}
SWEEP = METHOD | {"model": "resnet18.tv_in1k", "size": 32, "folds": 3}


def list_calls(data: str, out: Path) -> dict[str, tuple[str, list[str], dict[str, object]]]:
    sweep, model = str(out / "sweep"), str(out / "sweep/model")
    return {
        "check": ("check", [data], SWEEP),
        "preview": ("preview", [data], {"out": str(out / "sheet.png")}),
        "augment": ("augment", [data], METHOD | {"out": str(out / "augmented")}),
        "run": ("run", [data], SWEEP | {"out": sweep}),
        "run again": ("run", [data], SWEEP | {"out": sweep}),
        "status": ("status", [sweep], {}),
        "fuse": ("fuse", [sweep], {"members": "none", "out": str(out / "fused")}),
        "predict": ("predict", [model, data], {}),
        "export": ("export", [model], {"out": str(out / "model.onnx")}),
        "prune": ("prune", [sweep], {}),
    }


def to_shell_arguments(command: str, arguments: list[str], options: dict[str, object]) -> list[str]:
    return ["-m", "augray", command, *arguments, *(f"--{name}={value}" for name, value in options.items())]


def to_python_arguments(command: str, arguments: list[str], options: dict[str, object]) -> list[str]:
    stream = "sys.stdout, " if command == "predict" else ""
    return ["-c", f"import augray, sys; augray.{command}(*{arguments!r}, {stream}**{options!r})"]


def main(data: str) -> None:
    images = find_images([str(Path(data).resolve())])
    seconds: dict[tuple[str, int], dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as temp_directory:
        tenth = Path(temp_directory, "tenth")
        for image in map(Path, images[::10]):
            (tenth / image.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(image, tenth / image.parent.name)
        for directory, count in [(str(tenth), len(images[::10])), (data, len(images))]:
            for interface, to_arguments in {"shell": to_shell_arguments, "python": to_python_arguments}.items():
                column = seconds[interface, count] = {}
                for name, call in list_calls(directory, Path(temp_directory, f"{interface}{count}")).items():
                    start_time = time.perf_counter()
                    subprocess.run([sys.executable, *to_arguments(*call)], check=True, stdout=subprocess.DEVNULL)
                    column[name] = time.perf_counter() - start_time
    print(pd.DataFrame(seconds).round(1).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
