import json
from functools import partial
from textwrap import dedent

import numpy as np
import pytest
import torch
from torchvision import transforms
from torchvision.transforms import v2

from augray.methods import resolve_method
from augray.methods.fingerprint import compute_fingerprint
from tests.methods.helpers import (
    HELPER_CODE,
    Scale,
    apply_method,
    make_method,
    make_photos,
    make_references,
    resolve_from_file,
    run_python,
)


def resolve_in_notebook(source):
    cell = {"__name__": "__main__"}
    exec(compile(dedent(source), "<cell>", "exec"), cell)
    return make_method(cell["f"])


def test_identity_is_independent_of_process_and_directory(user_file, tmp_path_factory):
    expected = resolve_from_file(user_file).identity
    moved = user_file.parent.rename(tmp_path_factory.mktemp("elsewhere") / "moved")
    script = """
        from augray.methods import resolve_method
        print(resolve_method("speckle", {}, copies=2, files=["user_code.py"]).identity)
    """
    assert {run_python(script, cwd=moved, hash_seed=seed).decode().strip() for seed in "12"} == {str(expected)}


def test_editing_a_file_changes_only_its_methods_identities(user_file):
    other_file = user_file.with_name("other.py")
    other_file.write_text("def invert(image):\n    return 255 - image\n")

    def get_identities():
        return [
            resolve_method(name, {}, copies=1, files=[user_file, other_file]).identity
            for name in ("speckle", "invert", "dwt")
        ]

    first = get_identities()
    user_file.write_text(user_file.read_text() + "# A comment.\n")
    second = get_identities()
    user_file.with_name("user_helpers.py").write_text(HELPER_CODE.replace("100", "7"))
    third = get_identities()
    assert first[0] != second[0] != third[0]
    assert first[1:] == second[1:] == third[1:]
    assert apply_method(resolve_from_file(user_file), make_references(make_photos(2, 4)))[0].images[:, 0, 0].max() < 70


def test_notebook_function_identity_covers_code_and_referenced_values():
    cell = """
        import numpy as np
        TABLE = np.arange(3000) * {}
        def helper(image): return image // {}
        class Shift:
            @staticmethod
            def by(): return {}
        def f(image, k={}): return helper(image) + TABLE[k] + Shift.by()
    """
    values = [(1, 1, 1, 1), (2, 1, 1, 1), (1, 2, 1, 1), (1, 1, 2, 1), (1, 1, 1, 2)]
    assert len({str(resolve_in_notebook(cell.format(*arguments)).identity) for arguments in values}) == len(values)
    assert (
        resolve_in_notebook(cell.format(*values[0])).identity == resolve_in_notebook(cell.format(*values[0])).identity
    )


def make_convolution(weight):
    layer = torch.nn.Conv2d(3, 3, 1, bias=False)
    torch.nn.init.constant_(layer.weight, weight)
    return layer


@pytest.mark.parametrize(
    "make_callable",
    [
        Scale,
        make_convolution,
        lambda n: Scale(n).__call__,
        lambda n: lambda image: image // n,
        lambda n: partial(np.roll, shift=n),
        lambda n: partial(lambda k, image: image // k, n),
        lambda n: v2.Compose([v2.RandomApply([v2.RandomRotation(10, fill=n)])]),
        lambda n: transforms.Lambda(lambda image: image // n),
    ],
)
def test_identity_covers_closures_partials_and_configuration(make_callable):
    assert (
        make_method(make_callable(1)).identity
        == make_method(make_callable(1)).identity
        != make_method(make_callable(2)).identity
    )


def test_order_of_a_dispatch_table_does_not_change_the_fingerprint():
    transform = json.JSONEncoder()
    table = {"image": transform.encode, "mask": transform.iterencode}
    assert compute_fingerprint(table)[0] == compute_fingerprint(dict(reversed(table.items())))[0]
    assert compute_fingerprint({"a": 1, "b": 2})[0] != compute_fingerprint({"b": 2, "a": 1})[0]
