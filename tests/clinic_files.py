"""Files in devices' formats, written from their published layouts."""

import io
import struct

import numpy as np
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import ExplicitVRLittleEndian, JPEG2000Lossless, RLELossless, generate_uid

TOMOGRAPHY, PHOTOGRAPHY = "1.2.840.10008.5.1.4.1.1.77.1.5.4", "1.2.840.10008.5.1.4.1.1.77.1.5.1"
HEIGHT_MAP, THICKNESS_MAP = "1.2.840.10008.5.1.4.1.1.66.8", "1.2.840.10008.5.1.4.1.1.81.1"


def group(**sequences):
    """A functional group: each keyword is a sequence of one item with these attributes."""
    made = Dataset()
    for name, attributes in sequences.items():
        item = Dataset()
        item.update(attributes)
        setattr(made, name, [item])
    return made


def jpeg_2000(image):
    content = io.BytesIO()
    Image.fromarray(image).save(content, "JPEG2000", no_jp2=True, num_resolutions=2)
    return content.getvalue()


def write_dicom(path, pixels, frames=None, syntax=None, spacing=(0.004, 0.012), **attributes):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    data.set_pixel_data(pixels.squeeze(), "MONOCHROME2", 8 * pixels.itemsize)
    data.update(
        {
            "SOPClassUID": TOMOGRAPHY,
            "SeriesInstanceUID": "1.2.3",
            "ImageLaterality": "L",
            "PatientName": "Surname^Given",
            "PatientID": "P-9",
            "PatientBirthDate": "19500607",
            "StudyDate": "20200606",
            "SharedFunctionalGroupsSequence": [
                group(PixelMeasuresSequence={"PixelSpacing": list(spacing), "SliceThickness": 0})
            ],
            **({"PerFrameFunctionalGroupsSequence": frames} if frames else {}),
            **attributes,
        }
    )
    if syntax == RLELossless:
        data.compress(RLELossless)
    elif syntax == JPEG2000Lossless:
        data.PixelData = encapsulate([jpeg_2000(frame) for frame in pixels])
        data["PixelData"].VR, data.file_meta.TransferSyntaxUID = "OB", syntax
    data.SOPInstanceUID = attributes.get("SOPInstanceUID", generate_uid())
    data.save_as(path, enforce_file_format=True)
    return data


def at_height(z_mm):
    return group(
        PlanePositionSequence={"ImagePositionPatient": [0, 0, z_mm]},
        PlaneOrientationSequence={"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]},
    )


def on_localizer(rows_and_columns):
    located = {"ReferenceCoordinates": list(map(float, rows_and_columns)), "ReferencedSOPInstanceUID": "1.2.9"}
    return group(OphthalmicFrameLocationSequence=located)


def heyex_series(folder, name, pixels, eye, ys):
    """Writes a series' pictures and returns its XML. B-scan i has its ILM at row 5 and its RNFL floor at 10 + i."""
    _, depth, ascans = pixels.shape

    def image(file, picture, context, more=""):
        Image.fromarray(picture).convert("RGB").save(folder / file)
        address = f"<ImageData><ExamURL>file:///C:\\Export\\{file.upper()}</ExamURL></ImageData>"
        return f"<Image><OphthalmicAcquisitionContext>{context}</OphthalmicAcquisitionContext>{address}{more}</Image>"

    def line(title, row):
        return f"<SegLine><Name>{title}</Name><Array>{' '.join([str(row)] * ascans)}</Array></SegLine>"

    parts = [image(f"{name}.tif", pixels[0].T.copy(), "<ScaleX>0.01</ScaleX><ScaleY>0.01</ScaleY>")]
    for i, y in enumerate(ys):
        ends = "".join(f"<{end}><Coord><X>{x}</X><Y>{y}</Y></Coord></{end}>" for end, x in (("Start", 1), ("End", 3.6)))
        context = f"<Width>{ascans}</Width><Height>{depth}</Height><ScaleY>0.004</ScaleY>{ends}"
        lines = f"<Segmentation>{line('ILM', 5)}{line('RNFL', 10 + i)}</Segmentation>" if i != 2 else ""
        parts.append(image(f"{name}{99 - i:x}.tif", pixels[i], context, lines))
    return f"<Series><Laterality>{eye}</Laterality>{''.join(parts)}</Series>"


def e2e_file(records):
    """`records` are (series, slice, type, content). They are spread over two directories."""
    body, previous = b"", 0
    for part in (records[: len(records) // 2], records[len(records) // 2 :]):
        here, entries, contents = 88 + len(body), b"", b""
        for series, place, kind, content in part:
            start = here + 52 + 44 * len(part) + len(contents)
            ids = struct.pack("<4i2H2I", 1, *((1, series) if series > 0 else (-1, -1)), place, place >= 0, 0, kind, 0)
            entries += struct.pack("<4I", here + 52 + len(entries), start, len(content), 0) + ids
            contents += struct.pack("<12s5I", b"MDbData", 0, 0, start, len(content), 0) + ids + content
        body += struct.pack("<12s24x4I", b"MDbDir", len(part), here, previous, 0) + entries + contents
        previous = here
    return b"CMDb".ljust(36, b"\0") + struct.pack("<12s24x4I", b"MDbMDir", 512, previous, 0, 0) + body


def e2e_bscan(series, index, stored, ends_deg=(0, 0, 0, 0), centre_deg=None, of=0):
    """The records of one B-scan, with the long header that real files have."""
    about = bytearray(428)
    struct.pack_into("<2I4f", about, 4, *stored.shape, *ends_deg)
    struct.pack_into("<f", about, 36, 0.00387)
    struct.pack_into("<I2f4xQ4xf", about, 72, 2 if centre_deg else 1, *centre_deg or (0, 0), 132235632000000000, 0.84)
    struct.pack_into("<3I", about, 60, stored.shape[1], of, index)
    struct.pack_into("<f", about, 156, 27)
    image = struct.pack("<5I", stored.nbytes, 35652097, stored.size, *stored.shape) + stored.tobytes()
    return [(series, 2 * index, 10004, bytes(about)), (series, 2 * index, 2**30, image)]


def e2e_bytes(series):
    """`series` holds (uint16 pixels, eye or None) for each scan. They have no positions."""
    records = []
    for number, (pixels, eye) in enumerate(series, 1):
        records += [(number, -1, 11, bytes(14) + eye.encode() + bytes(5))] if eye else []
        records.append((number, -1, 3, bytes(4) + b"L" + bytes(60)))  # OCT-Converter takes this for the eye.
        for index, bscan in enumerate(pixels):
            records += e2e_bscan(number, index, bscan)
    return e2e_file(records)


def vol_as_e2e(content):
    """The scan in the bytes of a `.vol`, with its localizer and lines, as HEYEX would keep it in an `.e2e`."""
    ascans, bscans, depth, _, _, _, side, _, mm_per_pixel = struct.unpack_from("<3i3d2id", content, 12)
    pattern, header_bytes = struct.unpack_from("<2i", content, 96)
    patient = bytes(93) + struct.pack("<d", 18264) + b"F" + b"P-7".ljust(29, b"\0")
    localizer = struct.pack("<5I", side**2, 33620481, side**2, side, side) + content[2048 : 2048 + side**2]
    records = [(-1, -1, 9, patient), (1, -1, 11, bytes(14) + b"R" + bytes(12)), (1, -1, 2**30, localizer)]
    names = b"".join(name.encode("utf-16-le").ljust(256, b"\0") for name in ("Infra-Red", "IR"))
    records.append((1, -1, 9007, struct.pack("<2I", 2, 256) + names))
    for index in range(bscans):
        start = 2048 + side**2 + index * (header_bytes + 4 * depth * ascans)
        *ends_mm, count = struct.unpack_from("<4di", content, start + 16)
        ends = ((np.array(ends_mm) - side * mm_per_pixel / 2) * 15 / 4.4).tolist()
        values = np.frombuffer(content, "<f4", depth * ascans, start + header_bytes).reshape(depth, ascans)
        mantissa, exponent = np.frexp(values.clip(1e-12, 1))
        stored = np.where(values > 1e30, 65535, (exponent + 62) * 1024 + (mantissa * 2048 - 1024).round()).astype("<u2")
        is_circle = pattern == 2 or (pattern == 6 and index >= bscans - 3)
        records += e2e_bscan(1, index, stored, *((ends[:2] * 2, ends[2:]) if is_circle else (ends,)), of=bscans)
        for number in range(count):
            line = content[start + 256 + 4 * ascans * number :][: 4 * ascans]
            records.append((1, 2 * index, 10019, struct.pack("<4I20x", 0, number, 0, ascans) + line))
    return e2e_file(records)


def topcon_bytes(kind, pixels, eye, mode=2, more=()):
    """`more` are other chunks, as (name, content)."""
    bscans, depth, ascans = pixels.shape
    if kind == "FDS":
        header = struct.pack("<B4IBI", mode, ascans, depth, 16, bscans, 0, 0)
        image = b"@IMG_SCAN_03", header + pixels.astype("<u2").tobytes()
    else:
        frames = b"".join(struct.pack("<i", len(frame)) + frame for frame in map(jpeg_2000, pixels))
        image = b"@IMG_JPEG", struct.pack("<B6I", mode, 0, 0, ascans, depth, bscans, 0) + frames
    chunks = [
        image,
        (b"@PARAM_SCAN_04", struct.pack("<3I5d2B", 0, 0, 0, 5.2, 3.0, 2.6, 0, 0, 0, 0)),
        (b"@CAPTURE_INFO_02", struct.pack("<2BI100s6H", eye, 2, 0, b"", 2021, 3, 4, 5, 6, 7)),
        *more,
    ]
    body = b"".join(bytes([len(name)]) + name + struct.pack("<I", len(content)) + content for name, content in chunks)
    return b"FOCT" + kind.encode() + np.array([2, 1000], "<u4").tobytes() + body + b"\0"


def topcon_line(name, heights):
    """`heights` are `(bscan, ascan)`, from the bottom of the picture."""
    header = struct.pack("<20sH3I", name, 0, *heights.shape[::-1], 2 * heights.size)
    return b"@CONTOUR_INFO", header + heights.astype("<u2").tobytes() + bytes(32)


def topcon_photograph(picture, box):
    """A colour photograph `(rows, columns, 3)` and the scan's place on it."""
    content = jpeg_2000(picture)
    header = struct.pack("<6I", picture.shape[1], picture.shape[0], 24, 1, 0xA02, len(content))
    return (b"@IMG_FUNDUS", header + content), (b"@REGIST_INFO", struct.pack("<9x4I32x16x32x", *box))


def write_height_map(path, scan_uid, lines, frame_numbers=None):
    """`lines` has rows `(bscan, ascan)` for each code of CID 4273."""
    source = {
        "ReferencedSOPInstanceUID": scan_uid,
        **({"ReferencedFrameNumber": frame_numbers} if frame_numbers else {}),
    }
    shared = group(DerivationImageSequence={})
    shared.DerivationImageSequence[0] = group(SourceImageSequence=source)
    segments = [group(SegmentedPropertyTypeCodeSequence={"CodeValue": code}) for code in lines]
    for number, segment in enumerate(segments, 1):
        segment.SegmentNumber = number
    heights = np.array(list(lines.values()), "<f4")[::-1]
    frames = [group(SegmentIdentificationSequence={"ReferencedSegmentNumber": n}) for n in range(len(lines), 0, -1)]
    data = write_dicom(path, heights.astype(np.uint8), frames, SOPClassUID=HEIGHT_MAP, Modality="SEG")
    for name in ("PixelData", "BitsStored", "HighBit", "PixelRepresentation"):
        delattr(data, name)
    data.update({"BitsAllocated": 32, "FloatPixelData": heights.tobytes(), "SegmentSequence": segments})
    data.SharedFunctionalGroupsSequence = [shared]
    data.save_as(path, enforce_file_format=True)


def write_thickness_map(path, stored, definition="111925", **attributes):
    """A map of 0.5 µm a level, with pixels 0.1 mm tall and 0.2 mm wide. 255 is not mapped."""
    coded = group(
        OphthalmicThicknessMapTypeCodeSequence={"CodeValue": "111930"},
        RetinalThicknessDefinitionCodeSequence={"CodeValue": definition, "CodeMeaning": "another layer"},
        RealWorldValueMappingSequence={"RealWorldValueSlope": 0.5, "RealWorldValueIntercept": 0.0},
        OphthalmicThicknessMapQualityRatingSequence={"NumericValue": 8},
    )
    mapping = coded.RealWorldValueMappingSequence[0]
    mapping.update(group(MeasurementUnitsCodeSequence={"CodeValue": "um"}))
    mapping.add_new("RealWorldValueFirstValueMapped", "US", 0)
    mapping.add_new("RealWorldValueLastValueMapped", "US", 254)
    own = {element.keyword: element.value for element in coded}
    write_dicom(path, stored, SOPClassUID=THICKNESS_MAP, Modality="OPM", PixelSpacing=[0.1, 0.2], **own, **attributes)
