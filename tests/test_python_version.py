"""Every file that names a Python version agrees with `.python-version`."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
VERSION = (ROOT / ".python-version").read_text().strip()


def test_project_files_name_the_same_python():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert sys.version.startswith(f"{VERSION}.")
    assert project["project"]["requires-python"] == f"=={VERSION}.*"
    assert project["tool"]["mypy"]["python_version"] == VERSION
    assert project["tool"]["ruff"]["target-version"] == f"py{VERSION.replace('.', '')}"
    assert f"-py{VERSION.replace('.', '')}-" in (ROOT / "cluster.yaml").read_text()
    assert set(re.findall(r"(?i)python ?(3\.\d+)", (ROOT / "README.md").read_text())) == {VERSION}


def test_make_refuses_another_python_and_keeps_the_venv(tmp_path):
    for name in (".python-version", "pyproject.toml", "Makefile"):
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv" / "installed").touch()
    process = subprocess.run(["make", "install", "PYTHON=false"], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode != 0
    assert f"augray needs Python {VERSION}." in process.stderr
    assert (tmp_path / ".venv" / "installed").exists()
