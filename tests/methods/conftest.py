from textwrap import dedent

import pytest

from tests.methods.helpers import HELPER_CODE, USER_CODE


@pytest.fixture
def user_file(tmp_path):
    (tmp_path / "user_helpers.py").write_text(HELPER_CODE)
    (tmp_path / "user_code.py").write_text(dedent(USER_CODE))
    return tmp_path / "user_code.py"
