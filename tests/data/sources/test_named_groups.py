import pytest


def make_paths(name, group_count=8):
    return [name.format(label="ab"[i % 2], id=i, view=view) for i in range(group_count) for view in "xyz"]


@pytest.mark.parametrize(
    "name",
    [
        "{label}/person{id}_{view}.png",
        "{label}/Patient ID 0{id}/{view}.png",
        "{label}/{view}-video_{id}.png",
        "{label}/slide{view}{id}_subject-{id}.png",
    ],
)
def test_paths_that_name_an_id_are_grouped(build_index, name):
    index = build_index(make_paths(name))
    assert sorted(sum(other.group == sample.group for other in index.samples) for sample in index.samples) == [3] * 24
    assert "name 8 groups" in index.notes[-1]


def test_patient_is_preferred_to_slide(build_index):
    paths = [f"{'ab'[slide % 2]}/patient{slide // 2}_slide{slide}_{tile}.png" for slide in range(12) for tile in "xy"]
    assert len({sample.group for sample in build_index(paths).samples}) == 6


@pytest.mark.parametrize(
    ("paths", "settings"),
    [
        (make_paths("subject{id}/{view}.png"), {}),
        (make_paths("{label}/{view}/patient{id}.png")[::3], {}),
        (make_paths("{label}/landslide{id}_{view}.png"), {}),
        (make_paths("{label}/patient{id}_{view}.png"), {"group_column": "none"}),
    ],
    ids=["the classes", "a counter", "part of a word", "disabled"],
)
def test_ids_that_are_not_groups_are_ignored(build_index, paths, settings):
    assert {sample.group for sample in build_index(paths, **settings).samples} == {""}
