import pytest

from augray.errors import InputError
from tests.data.directory_fixtures import make_paths


@pytest.mark.parametrize("parent", ["", "unpacked/train/"])
@pytest.mark.parametrize("classes", ["a", "ab"])
def test_class_in_an_unread_format_stops_the_run(build_index, parent, classes):
    paths = make_paths(*(parent + name for name in classes)) + make_paths(f"{parent}oak", suffix="xyz")
    with pytest.raises(InputError, match=r'class "oak".*oak/0\.xyz.*leave_out'):
        build_index(paths)


def test_unread_class_can_be_left_out(build_index):
    index = build_index(make_paths("a", "b") + make_paths("oak", suffix="xyz"), leave_out=["oak"])
    assert (index.paths, index.notes) == (make_paths("a", "b"), [])


@pytest.mark.parametrize("other_paths", [["docs/a.pdf", "docs/b.pdf"], ["extra/data.zip"], ["a/x/0.xyz", "a/x/1.xyz"]])
def test_other_files_are_no_class(build_index, other_paths):
    assert build_index(make_paths("a", "b") + other_paths).paths == make_paths("a", "b")
