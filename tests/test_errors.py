import pickle

from hypothesis import given
from hypothesis import strategies as st

from augray.errors import IncompleteError, InputError


@given(st.text(max_size=50), st.integers(0, 5000), st.sampled_from([InputError, IncompleteError]))
def test_message_is_bounded_and_keeps_its_cause_and_fix(text, repeat_count, error_type):
    message = f"error: {error_type(f'the cause\n{text * repeat_count}\nThe fix.')}"
    assert len(message) <= 2000
    assert len(message.splitlines()) <= 30
    assert message.startswith("error: the cause\n")
    assert message.endswith("\nThe fix.")


def test_control_codes_are_escaped_and_other_scripts_are_kept():
    assert str(InputError("дуб\x1b[2J\x9b\r\udcff.png")) == r"дуб\x1b[2J\x9b\r\udcff.png"


def test_error_survives_pickling():
    error = pickle.loads(pickle.dumps(InputError("a\x1b")))
    assert (type(error), str(error)) == (InputError, r"a\x1b")
