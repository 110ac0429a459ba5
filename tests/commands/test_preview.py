import pytest
from PIL import Image

import augray
from tests.sweeps import load_digit_images, write_image_directory


@pytest.fixture
def image_directory(tmp_path):
    return write_image_directory(tmp_path / "images", *load_digit_images(per_class=3))


@pytest.mark.parametrize("name", ["0/000.png", "0/sheet.png", "new_class/sheet.png"])
def test_sheet_is_not_written_into_the_data(image_directory, tmp_path, name):
    (tmp_path / "link").symlink_to(image_directory)
    expected = {path: path.read_bytes() for path in image_directory.rglob("*.png")}
    with pytest.raises(augray.InputError, match="within the data"):
        augray.preview(image_directory, out=tmp_path / "link" / name, methods="none")
    assert {path: path.read_bytes() for path in image_directory.rglob("*.png")} == expected


def test_sheet_does_not_replace_an_image_that_a_table_names(image_directory, tmp_path):
    table = tmp_path / "labels.csv"
    table.write_text("path,label\n" + "".join(f"{path},{path.parent.name}\n" for path in image_directory.glob("*/*")))
    with pytest.raises(augray.InputError, match="within the data"):
        augray.preview(table, out=image_directory / "0/000.png", methods="none")
    for _ in range(2):  # An earlier sheet beside the table is replaced.
        assert augray.preview(table, out=tmp_path / "sheet.png", methods="none").is_file()


def test_failed_write_keeps_the_previous_sheet(image_directory, tmp_path, monkeypatch):
    def write_half(self, path):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    (tmp_path / "sheet.png").write_bytes(b"previous")
    monkeypatch.setattr(Image.Image, "save", write_half)
    with pytest.raises(OSError, match="No space"):
        augray.preview(image_directory, out=tmp_path / "sheet.png", methods="none")
    assert (tmp_path / "sheet.png").read_bytes() == b"previous"


def test_sheet_is_not_written_into_a_linked_class_directory(image_directory, tmp_path):
    (image_directory / "0").symlink_to((image_directory / "0").rename(tmp_path / "elsewhere"))
    with pytest.raises(augray.InputError, match="within the data"):
        augray.preview(image_directory, out=image_directory / "0/sheet.png", methods="none")
