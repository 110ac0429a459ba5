"""Read the size of common files without Pillow, which takes longer to parse a header than to decode a small image."""

import struct

from augray.data.raw_image import check_size

_PNG_PREFIX = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_HEADER = struct.Struct(">16x2I2B7xI4s")  # Width, height, bit depth, color type, and the second chunk's header.
_PNG_OVERHEAD_BYTES = 57
_JPEG_SEGMENT = struct.Struct(">2HB2H")  # Marker and length, then in a frame header bit depth, height and width.
_JPEG_FRAME_MARKERS = (0xFFC0, 0xFFC2)  # Baseline and progressive.
_JPEG_SKIPPED_MARKERS = {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFF0)}
_JPEG_METADATA_MARKERS = (b"\xff\xe1", b"\xff\xe2", b"\xff\xee")  # EXIF or XMP, further frames, Adobe color.
_MAX_MINIMAL_JPEG_SIDE = 224  # A larger JPEG may be downscaled while it is decoded.


def read_minimal_png_size(content: bytes) -> tuple[int, int] | None:
    """Return the size of an 8-bit grey or RGB PNG with one chunk of data and no metadata, or None for other files."""
    if not content.startswith(_PNG_PREFIX) or len(content) < _PNG_OVERHEAD_BYTES:
        return None
    width, height, bit_depth, color_type, chunk_length, chunk_type = _PNG_HEADER.unpack_from(content)
    if (bit_depth, chunk_type, chunk_length) != (8, b"IDAT", len(content) - _PNG_OVERHEAD_BYTES):
        return None
    check_size(width, height)
    return (width, height) if color_type in (0, 2) else None


def read_jpeg_size(content: bytes) -> tuple[int, int] | None:
    """Return the size of a baseline or progressive 8-bit JPEG, or None for other files."""
    if not content.startswith(b"\xff\xd8"):
        return None
    offset = 2
    while offset + _JPEG_SEGMENT.size <= len(content):
        marker, length, bit_depth, height, width = _JPEG_SEGMENT.unpack_from(content, offset)
        if marker in _JPEG_FRAME_MARKERS and bit_depth == 8 and width and height:
            check_size(width, height)
            return width, height
        if marker not in _JPEG_SKIPPED_MARKERS:
            break
        offset += 2 + length
    return None


def is_minimal_jpeg(content: bytes) -> bool:
    """Return whether `content` is a small and complete JFIF file, with no metadata that affects its pixels."""
    size = read_jpeg_size(content)
    if not size or max(size) > _MAX_MINIMAL_JPEG_SIDE or content[6:10] != b"JFIF" or not content.endswith(b"\xff\xd9"):
        return False
    return not any(marker in content for marker in _JPEG_METADATA_MARKERS)
