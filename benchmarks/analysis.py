"""Measure the CPU seconds that the analysis, the result files and the report take.

OMP_NUM_THREADS=1 python -m benchmarks.analysis
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import process_time

import numpy as np

from augray.analysis import analyze_predictions
from augray.config.ensembles import ShipRule
from augray.publish.report.html import ReportContext, write_report
from augray.publish.report.tables import write_tables
from tests.analysis.simulation import SimulatedSweep

CASES = [
    (SimulatedSweep(methods=12, images=1_500, classes=15), "accuracy"),
    (SimulatedSweep(methods=25, images=10_000, classes=10), "accuracy"),
    (SimulatedSweep(methods=25, images=10_000, classes=100), "accuracy"),
    (SimulatedSweep(methods=25, images=10_000, classes=100), "auc"),
]
IMPORT_TIMING_SCRIPT = (
    "import time, augray.publish.report.html; print(f'imports, with Python itself: {time.process_time():.2f}')"
)


def main() -> None:
    subprocess.run([sys.executable, "-c", IMPORT_TIMING_SCRIPT], check=True)
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (12, 112, 112, 3), np.uint8)
    print("methods  images  classes  metric    analyze  tables  report  total")
    for sweep, metric in CASES:
        data = sweep.generate_data(seed=0)
        names = [candidate.name for candidate in data.candidates]
        context = ReportContext(
            losses={name: [(np.arange(1, 201), rng.random(200, np.float32))] * sweep.folds for name in names},
            samples=dict.fromkeys(names, images),
            read_images=lambda indices: images[: len(indices)],
        )
        with tempfile.TemporaryDirectory() as directory:
            times = [process_time()]
            members = [(name, 0) for name in names[1:]]
            result = analyze_predictions(data, metric=metric, ensembles={"all": members}, ship=ShipRule())
            times.append(process_time())
            write_tables(Path(directory), result)
            times.append(process_time())
            write_report(Path(directory, "report.html"), result, context)
            times.append(process_time())
        seconds = "".join(f"{duration:8.2f}" for duration in [*np.diff(times), times[-1] - times[0]])
        print(f"{sweep.methods:7} {sweep.images:7} {sweep.classes:8}  {metric:8}{seconds}")


if __name__ == "__main__":
    main()
