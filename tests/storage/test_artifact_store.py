import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

from augray.common.hashing import make_key
from augray.errors import IncompleteError
from augray.storage.artifact_store import Artifact, ArtifactStore

ANY_ARRAY = numpy_strategies.arrays(
    st.sampled_from(["u1", "i4", "i8", "f2", "f4", "?"]), numpy_strategies.array_shapes(min_dims=0, min_side=0)
)


@given(st.dictionaries(st.sampled_from("abc"), ANY_ARRAY), st.dictionaries(st.text(), st.text() | st.integers()))
def test_artifact_round_trips_through_the_store(tmp_path_factory, arrays, metadata):
    store = ArtifactStore(tmp_path_factory.mktemp("store"))
    store.put("kind/name", Artifact(arrays, metadata))
    artifact = store.get("kind/name")
    assert artifact.metadata == metadata
    assert artifact.arrays.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(artifact.arrays[name], array, strict=True)


def test_truncated_artifact_is_reported_missing(tmp_path):
    store = ArtifactStore(tmp_path)
    store.put("kind/name", Artifact({"numbers": np.arange(5)}, {"count": 1}))
    file = store.fetch_file("kind/name")
    content = file.read_bytes()
    for length in range(len(content)):
        file.write_bytes(content[:length])
        assert store.find_missing(["kind/name"]) == ["kind/name"]
    with pytest.raises(IncompleteError, match="damaged"):
        store.get("kind/name")


def test_delete_kinds_keeps_other_kinds_and_user_files(tmp_path):
    store = ArtifactStore(tmp_path / "a directory, 50% #1")
    deleted_key, kept_key = make_key("pixels", 1), make_key("trials", 1)
    for key in (deleted_key, kept_key):
        store.put(key, Artifact({"numbers": np.arange(5)}))
    user_file = store.fetch_file(deleted_key).with_name("user.safetensors")
    user_file.write_text("user data")
    byte_count = store.fetch_file(deleted_key).stat().st_size
    assert store.delete_kinds(["pixels"]) == byte_count
    assert store.find_missing([deleted_key, kept_key]) == [deleted_key]
    assert user_file.exists()
