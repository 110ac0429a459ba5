"""Run commands on several data sets, and compare their test errors and wall times with the first command's.

python -m benchmarks.suite --data SETS... --out DIR NAME=COMMAND...

    python -m benchmarks.suite --data suite/ beans/ --out /tmp/suite \
        probe='augray run {data} --methods none --out {out}' \
        fastai="$PWD/.fastai/bin/python $PWD/benchmarks/peers/run_fastai.py {data} {out}"

Each of SETS is a data set or a directory of them. A data set has `train/` and `test/`, or only class directories, of
which a seeded part becomes the test set. A command leaves `{out}/results.csv`, with the accuracy of the row `shipped`.
Each runs in a directory of its own, so give absolute paths. Finished runs are reused, so delete a
command's directory to repeat it.
"""

import argparse
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from scipy.stats import gmean

from augray.config.data import DataSpec, SplitSpec
from augray.data.ingest import ingest_dataset
from augray.data.splits import sample_test_set
from augray.executors.threads import ThreadExecutor
from augray.storage.artifact_store import ArtifactStore

TEST_FRACTION = 0.4


def find_datasets(path: Path, out: Path) -> Iterator[Path]:
    if (path / "test").is_dir():
        yield path.resolve()
    elif test_directories := sorted(path.glob("*/test")):
        yield from (directory.parent.resolve() for directory in test_directories)
    else:
        yield split_dataset(path, out / "data" / path.resolve().name)


def split_dataset(source: Path, target: Path) -> Path:
    """Copy `source` to `train/` and `test/` in `target`, with all the copies of an image on one side."""
    if not target.exists():
        dataset = ingest_dataset(
            DataSpec(path=source), ThreadExecutor(ArtifactStore(target.with_name("store"))), size=64
        )
        test_indices = set(sample_test_set(dataset, SplitSpec(test_fraction=TEST_FRACTION)))
        for index, path in enumerate(dataset.paths):
            destination = target / ("test" if index in test_indices else "train") / path
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(Path(dataset.root, path), destination)
    return target


def measure_command(command: str, data: Path, directory: Path) -> dict[str, float]:
    """Return the test error in per cent, and the seconds that `command` takes in a new directory."""
    seconds_file, out = directory / "seconds.txt", directory / "out"
    if not seconds_file.exists():
        shutil.rmtree(out, ignore_errors=True)
        directory.mkdir(parents=True, exist_ok=True)
        arguments = [word.replace("{data}", str(data)).replace("{out}", str(out)) for word in shlex.split(command)]
        start_time = time.perf_counter()
        # Ray's workers import from the working directory, which must not hold another version of augray.
        with (directory / "output.log").open("w") as log:
            subprocess.run(arguments, stdout=log, stderr=log, check=True, cwd=directory)
        seconds_file.write_text(str(time.perf_counter() - start_time))
    accuracy = pd.read_csv(out / "results.csv", index_col="name").loc["shipped", "accuracy"]
    return {"error": 100 * (1 - accuracy), "seconds": float(seconds_file.read_text())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commands", nargs="+", metavar="NAME=COMMAND")
    parser.add_argument("--data", nargs="+", type=Path, required=True, metavar="SETS")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    out, commands = options.out.resolve(), dict(item.split("=", 1) for item in options.commands)
    results = pd.DataFrame(
        {"command": name, "data": data.name} | measure_command(command, data, out / name / data.name)
        for path in options.data
        for data in find_datasets(path, out)
        for name, command in commands.items()
    )
    for quantity in ("error", "seconds"):
        table = results.pivot_table(quantity, "command", "data", sort=False)
        table["ratio"] = gmean(table / table.iloc[0], axis=1)
        print(table.rename_axis(columns=quantity).round(2).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
