"""Properties that hold for every registered method, both readings, and compositions."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from augray.common.arrays import ShardedArray
from augray.methods import ReferenceSet, apply_operation, resolve_method
from augray.methods.operation import run_fit
from augray.methods.registry import BUILT_IN_METHODS
from tests.methods.helpers import apply_method, make_method, make_photos, make_references, run_python

CASES = {name: (name, {}) for name in BUILT_IN_METHODS if name != "none"}
CASES |= {
    f"{name}-text": (name, {"reading": "text"})
    for name, definition in BUILT_IN_METHODS.items()
    if "reading" in definition.parameters
}
CASES |= {"dwt-db3": ("dwt", {"wavelet": "db3"})}
CASES |= {name: (name, {}) for name in ("dihedral+dwt", "mixup+cutmix+rotation", "flip_zoom+pca", "cutmix+enhance")}
LABELS = [0, 0, 0, 0, 1, 1, 2]  # The last class has one image.


@pytest.fixture(params=CASES)
def method(request):
    name, parameters = CASES[request.param]
    return make_method(name, **parameters)


def assert_outputs_equal(first, second):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_array_equal(a.images, b.images)
        np.testing.assert_array_equal(a.targets, b.targets)


def assert_well_formed(method, images):
    if method.needs_colour and images.shape[3] == 1:  # Sweeps and commands never pass it grey images.
        images = images.repeat(3, axis=3)
    before = images.copy()
    images.flags.writeable = False
    for output in apply_method(method, make_references(images, LABELS)):
        assert (output.images.shape, output.images.dtype) == (images.shape, np.uint8)
        if output.targets is not None:
            assert (output.targets.shape, output.targets.dtype) == ((len(images), 3), np.float32)
            assert output.targets.min() >= 0
            np.testing.assert_allclose(output.targets.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_array_equal(images, before)  # OpenCV can write even to a read-only array.


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("channels", [1, 3])
def test_output_shape_matches_odd_tiny_and_non_square_inputs(method, channels):
    for height, width in [(41, 41), (1, 1), (2, 3), (3, 1), (9, 20), (16, 7)]:
        assert_well_formed(method, make_photos(len(LABELS), height, width, channels))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("channels", [1, 3])
def test_constant_images_produce_valid_outputs(method, channels):
    for level in (0, 131, 255):
        assert_well_formed(method, np.full((len(LABELS), 12, 12, channels), level, np.uint8))


@settings(max_examples=60)
@given(st.sampled_from(sorted(CASES)), st.integers(1, 48), st.integers(1, 48), st.sampled_from([1, 3]))
def test_random_images_of_any_shape_produce_valid_outputs(case, height, width, channels):
    name, parameters = CASES[case]
    noise = np.random.default_rng(0).integers(256, size=(len(LABELS), height, width, channels), dtype=np.uint8)
    assert_well_formed(make_method(name, **parameters), noise)


def test_single_reference_image_is_sufficient(method):
    assert all(len(output.images) == 1 for output in apply_method(method, make_references(make_photos(1, 16))))


@pytest.mark.parametrize("shape", [(32, 32, 3), (41, 23, 1), (8, 8, 1)])
def test_output_is_independent_of_batches_workers_and_shards(method, shape):
    height, width, channels = shape
    images = make_photos(13, height, width, 3 if method.needs_colour else channels)
    references = make_references(images)
    fitted = run_fit(method, references)
    expected_outputs = apply_method(method, references, fitted=fitted)
    sharded = ReferenceSet(ShardedArray([images[:5], images[5:]]), references.labels, references.class_count)
    unpickled = pickle.loads(cloudpickle.dumps(method))
    batches = [[7], [12, 0, 3], [1, 2, 4, 5, 6, 8, 9, 10, 11]]
    with ThreadPoolExecutor(3) as workers:
        batch_outputs = list(workers.map(lambda rows: apply_method(unpickled, sharded, rows, fitted=fitted), batches))
    for rows, actual_outputs in zip(batches, batch_outputs, strict=True):
        for expected, actual in zip(expected_outputs, actual_outputs, strict=True):
            np.testing.assert_array_equal(actual.images, expected.images[rows])
            if expected.targets is not None:
                np.testing.assert_array_equal(actual.targets, expected.targets[rows])


def test_output_is_independent_of_thread_count(method):
    references, initial_thread_count, results = make_references(make_photos(3, 224)), cv2.getNumThreads(), []
    for thread_count in (1, 2):
        cv2.setNumThreads(thread_count)
        with threadpool_limits(thread_count):
            results.append(apply_method(method, references, [0]))
    cv2.setNumThreads(initial_thread_count)
    assert_outputs_equal(*results)


def test_output_is_independent_of_held_out_images(method):
    images, training = make_photos(10, 16), np.array([0, 1, 2, 4, 5, 7, 8])
    changed = 255 - images
    changed[training] = images[training]
    assert_outputs_equal(
        *(apply_method(method, make_references(ShardedArray([shard], training), LABELS)) for shard in (images, changed))
    )


def test_output_depends_on_references_only_if_declared(method):
    images = make_photos(8, 24)
    modified_images = np.concatenate([images[:4], 255 - images[4:] // 2])
    first, second = (apply_method(method, make_references(batch), range(4)) for batch in (images, modified_images))
    for index, operation in enumerate(method.operations):
        if not operation.needs_references:
            output = apply_operation(method, index, images, seed=0, replicate=0, digests=["a"] * 8, paths=["a"] * 8)
            assert output.targets is None
            assert_outputs_equal([first[index]], [second[index]])
    if any(operation.needs_references for operation in method.operations):
        assert any((a.images != b.images).any() for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("change", [{"seed": 1}, {"replicate": 1}])
def test_output_depends_on_seed_and_replicate_only_if_random(method, change):
    references = make_references(make_photos(12, 24))
    for operation, first, second in zip(
        method.operations, apply_method(method, references), apply_method(method, references, **change), strict=True
    ):
        assert (first.images != second.images).any() == operation.is_random, operation.name


def test_operations_produce_distinct_outputs(method):
    images = make_photos(8, 64)
    batches = [images, *(output.images for output in apply_method(method, make_references(images)))]
    assert len({batch.tobytes() for batch in batches}) == len(batches)


def test_saved_parameters_resolve_to_the_same_identity(method):
    restored = resolve_method(method.name, json.loads(json.dumps(method.parameters)), copies=2)
    assert json.dumps(restored.identity) == json.dumps(method.identity)


def test_resolving_methods_imports_no_slow_library():
    script = (
        "import sys, augray.methods.export, augray.methods.preview; augray.methods.describe();"
        "print(*{'torch', 'torchvision', 'timm', 'sklearn', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""


def test_every_method_unpickles_in_a_new_process():
    methods = [make_method(name, **parameters) for name, parameters in CASES.values()]
    script = "import pickle, sys; print(len(pickle.load(sys.stdin.buffer)))"
    assert int(run_python(script, cwd=None, stdin=cloudpickle.dumps(methods))) == len(CASES)
