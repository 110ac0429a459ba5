import pytest

from augray.errors import InputError


def test_coarsest_nested_grouping_is_selected(load_dataset, write_table):
    path = write_table(
        "image,label,Slide ID,patient", "abababab", "01234567", ["p", "P ", "q", "q", "r", "r", "s", "s"]
    )
    assert load_dataset(path).split_group_ids.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert load_dataset(path, group_column="slide_id").report.groups == 8
    assert load_dataset(path, group_column="none").report.groups == 0


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        ("path,label,patient,slide", ["abab", "1122", "1221"], 'the group, "patient" or "slide"'),
        ("path,label,class", ["abab", "xxyy"], 'the label, "label" or "class"'),
        ("path,label,fold,split", ["abab", "0011", ["train", "test"] * 2], 'the fold, "fold" or "split"'),
        ("path,label,group", ["abab", "AABB"], '"group" a treatment arm'),
        ("path,label,group,patient", ["abcdef", "uvwxyz", "123456"], 'set group_column to "patient"'),
        ("path,stain", ["abab"], "which column contains the label"),
        ("path,label,label", ["abab", "abba"], "two columns named"),
        ("path,label", ["abab", "xxxx"], "line 2: there are 3 cells"),
        ("path,label,split", ["abab", ["train", "tset"] * 2], '"train", "tset"'),
    ],
)
def test_ambiguous_table_is_rejected(load_dataset, write_table, header, columns, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_table(header, *columns))


def test_class_name_column_is_preferred_to_class_number_column(load_dataset, write_table):
    assert load_dataset(write_table("path,class_id,class_name", "0101", "abab")).classes == ("a", "b")


def test_misspelled_column_name_gets_a_suggestion(load_dataset, write_table):
    with pytest.raises(InputError, match='Did you mean "stain"'):
        load_dataset(write_table("path,stain", "abab"), label_column="stian")
