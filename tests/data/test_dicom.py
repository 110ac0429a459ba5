import io

import numpy as np
import pytest
from pydicom import Dataset, uid

from augray.data.formats import open_image
from augray.errors import InputError
from tests.data.directory_fixtures import make_12_bit_array, make_image, make_paths, write_file

VALUES = make_12_bit_array(0)


def encode_dicom(values, photometric="MONOCHROME2", *, has_preamble=True, **elements):
    dataset, content = Dataset(), io.BytesIO()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(values, photometric, 8 if values.dtype == np.uint8 else 12)
    dataset.update(elements)
    if not has_preamble:
        del dataset.file_meta
    dataset.save_as(content, enforce_file_format=has_preamble, implicit_vr=not has_preamble, little_endian=True)
    return content.getvalue()


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (VALUES, {"has_preamble": False}, VALUES),
        (VALUES, {"RescaleSlope": 2, "RescaleIntercept": -1024}, VALUES * 2.0 - 1024),
        (VALUES, {"photometric": "MONOCHROME1"}, 4095 - VALUES),
        (VALUES, {"photometric": "MONOCHROME1", "RescaleSlope": 1, "RescaleIntercept": -5}, 4090.0 - VALUES),
        (np.asarray(make_image(0)), {"photometric": "RGB"}, make_image(0)),
    ],
)
def test_values_are_rescaled_and_bright_is_high(values, options, expected):
    assert np.array_equal(open_image(encode_dicom(values, **options)).values, np.atleast_3d(expected))


def test_multi_frame_file_is_rejected():
    with pytest.raises(InputError, match="stack of 2 frames"):
        open_image(encode_dicom(np.stack([VALUES] * 2)))


@pytest.mark.parametrize(
    ("patient_ids", "settings", "expected"),
    [
        ("ppqr", {}, ["p", "p", "q", "r"]),
        ("ppqr", {"group_column": "none"}, [""] * 4),
        ("ppqr", {"pattern": r"(?P<group>\d)"}, ["0", "1", "0", "1"]),
        ("pppp", {}, [""] * 4),
    ],
)
def test_patient_id_is_the_default_group(root, load_dataset, patient_ids, settings, expected):
    for path, patient_id in zip(make_paths("a", "b", suffix="dcm"), patient_ids, strict=True):
        write_file(root / path, encode_dicom(make_12_bit_array(path), PatientID=patient_id))
    assert load_dataset(root, **settings).groups == expected
