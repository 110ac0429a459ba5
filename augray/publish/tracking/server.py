"""Serve the MLflow UI for the database of a sweep, on the loopback interface only."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from augray.common.environment import TELEMETRY_OPT_OUTS
from augray.errors import IncompleteError, InputError
from augray.publish.tracking.destination import ARTIFACT_DIRECTORY, DATABASE_FILE, format_sqlite_uri
from augray.publish.tracking.mlflow_settings import format_root_cause, import_mlflow, override_mlflow_environment

LOOPBACK_HOST = "127.0.0.1"


def serve_ui(directory: Path, port: int, on_ready: Callable[[str], object] = print) -> None:
    """Serve until interrupted. `on_ready` is called with the URL once the server accepts connections."""
    directory = directory.resolve()
    database = directory / DATABASE_FILE
    if not database.is_file():
        raise InputError(
            f"{directory} has no {DATABASE_FILE}. Give the --out directory of a sweep. "
            "If the sweep was logged to a server, open that server's UI."
        )
    with override_mlflow_environment(), import_mlflow() as mlflow:
        from augray.publish.tracking.database import find_start_page, relocate_database  # It imports MLflow.

        try:
            client = mlflow.MlflowClient(format_sqlite_uri(database))
            relocate_database(client, directory)
            page = find_start_page(client)
        except Exception as error:  # SQLite, SQLAlchemy and MLflow each raise their own type for a damaged file.
            raise InputError(
                f"{database}: {format_root_cause(error)}. Delete it and run the sweep again, which rebuilds it."
            ) from None
    try:
        socket.create_server((LOOPBACK_HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used ({error}). Choose another with --port.") from None

    command = [sys.executable, "-m", "mlflow", "server", "--host", LOOPBACK_HOST, "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", format_sqlite_uri(database)]
    command += ["--no-serve-artifacts", "--default-artifact-root", (directory / ARTIFACT_DIRECTORY).as_uri()]
    # The user's MLFLOW_* variables could select another registry or disable this server's host checks.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    environment |= TELEMETRY_OPT_OUTS | {"MLFLOW_ENABLE_AI_GATEWAY": "false"}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as server,
    ):
        try:
            while server.poll() is None and not _is_listening(port):
                time.sleep(0.2)
            if server.poll() is None:
                on_ready(f"http://{LOOPBACK_HOST}:{port}{page}")
            if server.wait():
                log.seek(0)
                raise IncompleteError(f"the MLflow UI stopped:\n{log.read()[-2000:]}")
        finally:
            server.terminate()


def _is_listening(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex((LOOPBACK_HOST, port)) == 0
