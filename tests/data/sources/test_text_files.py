import pytest

from augray.config.data import DataSpec
from augray.data.sources.label_table import read_label_table
from augray.errors import InputError

PATHS = ["0.png", "1.png"]


@pytest.mark.parametrize(("encoding", "label"), [("windows-1252", "niño"), ("windows-1251", "ясень"), ("gbk", "锈病")])
@pytest.mark.parametrize(
    ("name", "template"), [("a.csv", "file,label\n0.png,x\n1.png,{}\n"), ("a.txt", "0.png x\n1.png {}")]
)
def test_legacy_encoding_is_never_guessed(build_index, encoding, label, name, template):
    with pytest.raises(InputError, match=rf"(?s){encoding}: 1.png.{label}\n.*Set encoding"):
        build_index(PATHS, {name: template.format(label).encode(encoding)}, name)
    assert build_index(target=name, encoding=encoding).samples[1].label == label


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_byte_order_mark_overrides_the_key(build_index, encoding):
    files = {"a.csv": "file,label\n0.png,x\n1.png,é\n".encode(encoding)}
    assert build_index(PATHS, files, encoding="gbk").samples[1].label == "é"


def test_undecodable_bytes_in_an_unused_column_are_no_obstacle(build_index):
    assert build_index(PATHS, {"a.csv": "file,label,note\n0.png,a,flou é\n1.png,b,\n".encode("cp1252")}).paths == PATHS


@pytest.mark.parametrize("encoding", ["latin-99", "base64", ""])
def test_unknown_encoding_is_rejected(encoding):
    with pytest.raises(ValueError, match="not a text encoding"):
        DataSpec(path="x", encoding=encoding)


@pytest.mark.parametrize("content", [b"file\n\xe9.png\n", b"a,b\n1,2\n", b"file,label,class\n0.png,a,x\n1.png,b,x\n"])
def test_advice_for_prediction_names_no_key(root, content):
    root.mkdir()
    (root / "a.csv").write_bytes(content)
    with pytest.raises(InputError) as error:
        read_label_table(str(root / "a.csv"), DataSpec(path="a.csv"), needs_labels=False)
    assert not any(key in str(error.value).removeprefix(str(root)) for key in ("_column", "encoding"))
