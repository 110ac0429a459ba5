import json

import pytest

from tests.formats.golden_keys import CASES, GOLDEN_FILE, compute_key_digests, write_inputs


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    write_inputs(directory)
    return directory


@pytest.mark.parametrize("case", CASES)
def test_store_keys_and_seeds_match_the_golden_values(input_directory, case):
    assert compute_key_digests(input_directory, case) == json.loads(GOLDEN_FILE.read_text())[case]
