"""A DICOM file's pixels. imagecodecs decodes every kind of JPEG, so that none needs another install."""

import math
import warnings
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames

from oct_studio.core.errors import UserError, plain
from oct_studio.core.limits import check_size
from oct_studio.formats.scans import jpeg
from oct_studio.formats.scans.colour import bscan_grey
from oct_studio.formats.scans.dicom.headers import Instance, read_file
from oct_studio.formats.scans.images import ToGrey

_JPEG_SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
_PLAIN_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
#: Run lengths and deflate shrink nothing by more than this.
_MAX_PACKING = 1100


def read(instance: Instance, grey: ToGrey = bscan_grey) -> np.ndarray:
    """Grey values `(frame, row, column)`, brighter where there is more signal. `grey` converts colour."""
    header = instance.header
    check_size(instance.shape, max(header.get("BitsAllocated", 8) // 8, 1) * header.get("SamplesPerPixel", 1))
    try:
        with warnings.catch_warnings(action="ignore"):
            pixels = _decode(instance)
    except Exception as error:
        reason = f"The pixels of {instance.path.name} cannot be decoded: {plain(error)[:120].rstrip('.')}."
        if "zeiss" in str(header.get("Manufacturer")).lower():
            reason += " Zeiss scrambles its JPEG 2000; export .img instead."
        raise UserError(reason) from error
    colours = header.get("PhotometricInterpretation")
    if colours == "PALETTE COLOR":
        pixels = pydicom.pixels.apply_color_lut(pixels, header)
    pixels = grey(pixels) if pixels.ndim == 4 else pixels
    return ~pixels if colours == "MONOCHROME1" else pixels


def _decode(instance: Instance) -> np.ndarray:
    header, samples = instance.header, instance.header.get("SamplesPerPixel", 1)
    shape = (*instance.shape, samples) if samples > 1 else instance.shape
    syntax, bits = header.file_meta.TransferSyntaxUID, header.BitsAllocated
    is_unsigned = bits in (8, 16) and not header.get("PixelRepresentation")
    if syntax in _JPEG_SYNTAXES and is_unsigned:
        frames = list(generate_frames(read_file(instance.path).PixelData, number_of_frames=shape[0]))
        if len(frames) != shape[0]:
            raise ValueError(f"it has {len(frames)} of its {shape[0]} frames")
        return jpeg.decode_all(frames, shape[1:]).astype(f"u{bits // 8}", copy=False)
    count, file_bytes = math.prod(shape), instance.path.stat().st_size
    if syntax in _PLAIN_SYNTAXES and is_unsigned and samples == 1 and header.BitsStored == bits:
        # Straight from the file into the array, which saves pydicom's two copies.
        element: Any = read_file(instance.path, defer_size=0).get_item("PixelData", keep_deferred=True)
        if element is None or min(element.length, file_bytes - element.value_tell) < count * bits // 8:
            raise ValueError("the file is cut short")
        return np.fromfile(instance.path, f"<u{bits // 8}", count, offset=element.value_tell).reshape(shape)
    if file_bytes * (_MAX_PACKING if syntax.is_compressed or syntax.is_deflated else 1) < count * bits // 8:
        raise ValueError("the file is cut short")
    return read_file(instance.path).pixel_array.reshape(shape)
