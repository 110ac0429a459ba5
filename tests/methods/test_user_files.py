import numpy as np
import pytest

from augray.errors import InputError
from augray.methods import expand_parameters, resolve_method
from tests.methods.helpers import apply_method, make_references, resolve_from_file


def test_method_from_file_accepts_parameters_and_composes(user_file):
    assert expand_parameters("speckle", {"amount": [1, 2], "corner": [1, 1]}, [user_file]) == [
        {"amount": amount, "corner": [1, 1]} for amount in (1, 2)
    ]
    images = np.zeros((2, 4, 4, 1), np.uint8)
    actual = apply_method(
        resolve_from_file(user_file, "dihedral+speckle", amount=2, corner=[1, 2]), make_references(images)
    )
    assert len(actual) == 7
    assert (actual[0].images[:, 1, 2] >= 204).all() and np.count_nonzero(actual[0].images) == 2
    assert not images.any()


@pytest.mark.parametrize(
    ("addition", "name", "message"),
    [
        ("", "spekle", 'Did you mean "speckle"'),
        ("import missing_module", "speckle", r"user_code.py, line \d+: ModuleNotFoundError"),
        ("def (", "speckle", "user_code.py.*SyntaxError.*line"),
        ("rotation = speckle", "rotation", "has the name of a built-in"),
    ],
)
def test_error_in_user_file_is_reported(user_file, addition, name, message):
    user_file.write_text(user_file.read_text() + addition)
    with pytest.raises(InputError, match=message):
        resolve_from_file(user_file, name)


def test_missing_file_and_duplicate_name_are_rejected(user_file):
    with pytest.raises(InputError, match=r"absent\.py: no such file"):
        resolve_from_file(user_file.with_name("absent.py"))
    duplicate_file = user_file.with_name("duplicate.py")
    duplicate_file.write_text(user_file.read_text())
    with pytest.raises(InputError, match='also defines the method "speckle"'):
        resolve_method("speckle", {}, copies=1, files=[user_file, duplicate_file])
