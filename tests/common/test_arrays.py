import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from augray.common.arrays import ShardedArray


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.data())
def test_sharded_array_matches_the_concatenated_array(shard_lengths, data):
    array = np.arange(2 * sum(shard_lengths)).reshape(-1, 2)
    row_indices = np.array(data.draw(st.lists(st.integers(0, len(array) - 1), min_size=1)))
    shards = np.split(array, np.cumsum(shard_lengths)[:-1])
    concatenated = ShardedArray.concatenate([ShardedArray(shards, row_indices), ShardedArray(shards)])
    np.testing.assert_array_equal(concatenated[:], np.concatenate([array[row_indices], array]))
