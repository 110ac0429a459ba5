import pytest

from augray.errors import InputError
from tests.data.directory_fixtures import format_csv

PATHS = [f"scans/{number}.png" for number in range(6)]
LABELS = "aabbcc"


def format_table(**columns):
    return {"labels.csv": format_csv([[*columns, "label"], *zip(*columns.values(), LABELS, strict=True)])}


@pytest.mark.parametrize("counter", ["id", "image_id", "file", "index"])
@pytest.mark.parametrize("name", ["image_url", "Foto"])
def test_row_number_never_wins_over_paths(build_index, counter, name):
    index = build_index(PATHS, format_table(**{counter: "123450", name: PATHS}))
    assert [(sample.path, sample.label) for sample in index.samples] == list(zip(PATHS, LABELS, strict=True))


def test_row_number_beside_unresolved_paths_is_ambiguous(build_index):
    files = format_table(id="123450", url=[f"elsewhere/x{number}.jpg" for number in range(6)])
    with pytest.raises(InputError, match=r'"id" or "url".*path_column'):
        build_index(PATHS, files)
    assert len(build_index(path_column="id").samples) == 6


def test_column_that_resolves_wins_over_a_better_name(build_index):
    assert build_index(PATHS, format_table(path=["D:/old"] * 6, filename=PATHS)).paths == PATHS


def test_missing_file_does_not_switch_to_another_column(build_index):
    previews = [f"small/s{number}.png" for number in range(6)]
    assert build_index(PATHS[1:] + previews, format_table(path=PATHS, small=previews), "labels.csv").paths == PATHS


def test_two_unnamed_columns_of_paths_are_ambiguous_unless_one_has_masks(build_index):
    others = [f"other/o{number}.png" for number in range(6)]
    assert build_index(PATHS + others, format_table(mask=others, scan=PATHS), "labels.csv").paths == PATHS
    with pytest.raises(InputError, match='"before" or "after"'):
        build_index(files=format_table(before=others, after=PATHS), target="labels.csv")
