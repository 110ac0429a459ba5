"""`augray ui`."""

from pathlib import Path

from augray.publish.tracking.server import serve_ui
from augray.storage.sweep_directory import SweepDirectory


def ui(directory: str | Path, port: int = 5000) -> None:
    """Serve the MLflow UI for the sweep in `directory` on 127.0.0.1:`port`, until interrupted."""
    sweep_directory = SweepDirectory(directory)
    sweep_directory.read_marker()
    serve_ui(sweep_directory.path, port)
