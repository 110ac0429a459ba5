"""Calling, seeding and pickling user-defined methods."""

import pickle
import random
import threading
from functools import partial
from textwrap import dedent

import cloudpickle
import numpy as np
import PIL.Image
import pytest
import skimage.filters
import torch
from PIL import ImageOps
from torchvision import transforms
from torchvision.transforms import v2

from augray.errors import InputError
from augray.methods import apply_operation, method
from tests.methods.helpers import (
    Scale,
    apply_method,
    make_method,
    make_photos,
    make_references,
    resolve_from_file,
    run_python,
)


def apply_first_operation(function, images):
    return apply_method(make_method(function, copies=1), make_references(images))[0].images


def mirror_pil_image(image: PIL.Image.Image):
    return image.transpose(PIL.Image.Transpose.FLIP_LEFT_RIGHT)


def mirror_tensor(image: torch.Tensor):
    return image.flip(2)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "mirror",
    [
        lambda image: image[:, ::-1],
        lambda image: image[:, ::-1].astype(int).squeeze(),
        np.fliplr,
        lambda image, blur=skimage.filters.gaussian: blur(image, 0, preserve_range=True).astype(int)[:, ::-1],
        torch.no_grad()(mirror_tensor),
        partial(np.flip, axis=1),
        mirror_pil_image,
        mirror_tensor,
        ImageOps.mirror,
        v2.RandomHorizontalFlip(p=1),
        transforms.RandomHorizontalFlip(p=1),
        transforms.Compose([transforms.RandomHorizontalFlip(p=1), transforms.ToTensor()]),
        transforms.Compose([transforms.ToPILImage(), ImageOps.mirror, transforms.ToTensor()]),
        v2.Compose([v2.ToImage(), v2.RandomHorizontalFlip(p=1), v2.ToDtype(torch.float32, scale=True)]),
        torch.nn.Sequential(v2.RandomHorizontalFlip(p=1)),
        method(v2.functional.horizontal_flip),
    ],
)
def test_callable_receives_its_expected_image_type(mirror, channels):
    images = make_photos(2, 6, 9, channels)
    np.testing.assert_array_equal(apply_first_operation(mirror, images), images[:, :, ::-1])


def test_decorated_function_stays_callable_and_keeps_its_options():
    @method(copies=1, needs_colour=True)
    def invert(image):
        return 255 - image

    resolved = make_method(invert, copies=8)
    assert (invert(5), invert.__name__) == (250, "invert")
    assert (resolved.name, len(resolved.operations), resolved.needs_colour) == ("invert", 1, True)


MODULE_RNG = np.random.default_rng()


@pytest.mark.parametrize(
    "transform",
    [
        lambda image, rng: image ^ np.uint8(rng.integers(256)),
        lambda image: image ^ random.randrange(256),
        lambda image: image ^ np.random.randint(256),
        lambda image: image ^ int(torch.randint(256, ())),
        lambda image: image ^ np.uint8(MODULE_RNG.integers(256)),
        lambda image, draw=np.random.randint: image ^ draw(256),
        v2.RandomErasing(p=1),
    ],
)
def test_every_rng_is_seeded_per_image_and_restored(transform):
    references, resolved = make_references(make_photos(1, 16).repeat(6, axis=0)), make_method(transform)
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    first, second = apply_method(resolved, references)
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    assert len({image.tobytes() for image in (*first.images, *second.images)}) > 9
    np.testing.assert_array_equal(apply_method(resolved, references, [4, 2])[0].images, first.images[[4, 2]])


def test_pickled_method_runs_without_the_user_files(user_file, tmp_path_factory):
    """Cover a file that the sweep names, an imported module, and a function that imports torch during the call."""
    (user_file.parent / "late.py").write_text(
        "def late(image):\n    import torch\n    return image ^ int(torch.randint(256, ()))\n"
    )
    script = """
        import sys, cloudpickle, late, user_code
        from augray.methods import resolve_method
        methods = [resolve_method(function, {}, copies=1) for function in (user_code.speckle, late.late)]
        sys.stdout.buffer.write(cloudpickle.dumps(methods))
    """
    methods = [resolve_from_file(user_file), *pickle.loads(run_python(script, cwd=user_file.parent))]
    context = {"images": make_photos(3, 8), "seed": 0, "replicate": 0, "digests": "abc", "paths": "abc"}
    script = """
        import pickle, sys
        from augray.methods import apply_operation
        methods, context = pickle.load(sys.stdin.buffer)
        sys.stdout.buffer.write(pickle.dumps([apply_operation(method, 0, **context).images for method in methods]))
    """
    remote = run_python(script, cwd=tmp_path_factory.mktemp("worker"), stdin=cloudpickle.dumps((methods, context)))
    np.testing.assert_array_equal(
        pickle.loads(remote), [apply_operation(resolved, 0, **context).images for resolved in methods]
    )


def test_mutating_a_callable_does_not_affect_its_resolved_method():
    scale = Scale(1)
    resolved, images = make_method(scale), make_photos(2, 4)
    scale.factor = 2
    np.testing.assert_array_equal(apply_method(resolved, make_references(images))[0].images, images)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda image: 1 / 0, r"ZeroDivisionError: division by zero \(in <lambda>, line \d+\)"),
        (lambda image: image.rotate(10), "received the image as an array.*PIL.Image.Image"),
        (lambda image: image[:4], r"shape \(4, 8, 3\), not \(8, 8, 3\)"),
        (lambda image: image / 2, "float64.*uint8"),
        (lambda image: image.astype(int) + 300, "Clip them"),
        (lambda image: None, "returned a NoneType"),
        (v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.1])]), "remove Normalize"),
    ],
)
def test_failure_message_names_the_method_and_the_image(function, message):
    with pytest.raises(InputError, match=rf'method "(lambda|Compose)" .*on class/0.png.*{message}'):
        apply_first_operation(function, make_photos(2, 8))


def test_invalid_method_is_rejected_on_resolution():
    lock = threading.Lock()
    with pytest.raises(InputError, match=r"cannot be sent to the workers.*lock"):
        make_method(lambda image: lock and image)
    with pytest.raises(InputError, match="an instance of a transform"):
        make_method(v2.RandomErasing)
    with pytest.raises(InputError, match='needs a value for its parameter "amount"'):
        make_method(lambda image, amount: image)
    with pytest.raises(InputError, match="copies cannot be 0"):
        method(copies=0)


def test_annotation_imported_only_for_type_checking_selects_the_image_type(tmp_path):
    source = """
        from typing import TYPE_CHECKING

        if TYPE_CHECKING:
            from PIL.Image import Image

        def invert(image: Image) -> Image:
            return image.point(lambda value: 255 - value)
    """
    (tmp_path / "user_code.py").write_text(dedent(source))
    images = make_photos(4, 8)
    inverted = apply_method(resolve_from_file(tmp_path / "user_code.py", "invert"), make_references(images))[0].images
    np.testing.assert_array_equal(inverted, 255 - images)
