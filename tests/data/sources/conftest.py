import pytest

from augray.config.data import DataSpec
from augray.data.sources.discovery import build_sample_index
from tests.data.directory_fixtures import format_csv, write_file


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("AUGRAY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def build_index(root):
    def build_index(paths=(), files=None, target="", **settings):
        """Index `target` after writing `files` and an empty file at each of `paths`, since no image is opened."""
        for path, content in (dict.fromkeys(paths, "") | (files or {})).items():
            write_file(root / path, content)
        return build_sample_index(DataSpec(path=root / target, **settings))

    return build_index


@pytest.fixture
def index_columns(build_index):
    def index_columns(columns, **settings):
        """Index a table of `columns`, by name, with one image per row: 0.png, 1.png and so on."""
        paths = [f"{row}.png" for row in range(len(next(iter(columns.values()))))]
        rows = [["file", *columns], *zip(paths, *columns.values(), strict=True)]
        return build_index(paths, {"labels.csv": format_csv(rows)}, **settings)

    return index_columns
