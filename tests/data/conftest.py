import pytest

from augray.config.data import DataSpec
from augray.data.ingest import ingest_dataset
from augray.storage.artifact_store import ArtifactStore
from tests.data.directory_fixtures import RecordingExecutor, format_csv, write_file, write_images


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def executor(tmp_path):
    return RecordingExecutor(ArtifactStore(tmp_path / "store"))


@pytest.fixture
def load_dataset(executor):
    def load_dataset(path, size=64, **settings):
        return ingest_dataset(DataSpec(path=path, **settings), executor, size=size)

    return load_dataset


@pytest.fixture
def write_table(root):
    def write_table(header, *columns):
        """Write one image per row, and a table of the image paths followed by `columns`."""
        paths = [f"{number}.png" for number in range(len(columns[0]))]
        rows = [header.split(","), *zip(paths, *columns, strict=True)]
        return write_file(write_images(root, paths) / "labels.csv", format_csv(rows))

    return write_table
