import numpy as np

from augray.common.hashing import compute_digest


def test_digest_depends_on_value_type_and_shape():
    zeros = np.zeros(4, np.int32)
    values = [zeros, zeros.reshape(2, 2), zeros.astype(np.float32), zeros + 1, [0, 0, 0, 0], "0", 0, None]
    assert len({compute_digest(value) for value in values}) == len(values)


def test_digest_ignores_key_order():
    assert compute_digest({"a": 1, "b": 2}) == compute_digest({"b": 2, "a": 1})
