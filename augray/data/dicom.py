"""Read DICOM files in the units of their modality, such as Hounsfield units."""

import io
from dataclasses import replace

import numpy as np

from augray.data.raw_image import RawImage, check_size, make_raw_image, make_stack_error
from augray.errors import InputError

_FIRST_TAG_PREFIXES = (b"\x02\0\0\0\x55\x4c", b"\x08\0\0\0", b"\x08\0\x05\0", b"\x08\0\x08\0", b"\x08\0\x16\0")


def is_dicom(content: bytes) -> bool:
    return content[128:132] == b"DICM" or content.startswith(_FIRST_TAG_PREFIXES)  # The preamble may be missing.


def read_dicom(content: bytes, bands: tuple[int, ...] | None) -> RawImage:
    from pydicom import dcmread, pixels, uid  # Deferred: 0.2 s.

    dataset = dcmread(io.BytesIO(content), force=True)
    if not any(keyword in dataset for keyword in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise InputError("it is a DICOM file without an image. Remove it")
    if (frame_count := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise make_stack_error(frame_count, "frames")
    check_size(dataset.Columns, dataset.Rows)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        stored_values = dataset.pixel_array
    except RuntimeError:  # Includes NotImplementedError.
        raise InputError(f'pydicom cannot decode its compression, "{syntax.name}". Save it uncompressed') from None

    photometric = dataset.get("PhotometricInterpretation")
    if photometric == "PALETTE COLOR":
        values = pixels.apply_color_lut(stored_values, dataset)
    elif stored_values.ndim == 3:
        values = stored_values
    else:
        # An enhanced image keeps its rescale in a functional group.
        for keyword in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
            for group in dataset.get(keyword) or ():
                for transformation in group.get("PixelValueTransformationSequence") or ():
                    dataset.update(transformation)
        values = pixels.apply_modality_lut(stored_values, dataset)
        if photometric == "MONOCHROME1":  # The lowest value is white.
            minimum = -(2 ** (dataset.BitsStored - 1)) if stored_values.dtype.kind == "i" else 0
            limits = np.array([minimum, minimum + 2**dataset.BitsStored - 1], stored_values.dtype)
            low, high = pixels.apply_modality_lut(limits, dataset)
            values = high - values + low
    return replace(make_raw_image(values, bands=bands), patient_id=str(dataset.get("PatientID") or "").strip())
