"""Files in devices' formats, written from their published layouts."""

import io
import struct

import numpy as np
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import ExplicitVRLittleEndian, JPEG2000Lossless, RLELossless, generate_uid

TOMOGRAPHY, PHOTOGRAPHY = "1.2.840.10008.5.1.4.1.1.77.1.5.4", "1.2.840.10008.5.1.4.1.1.77.1.5.1"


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


def e2e_bytes(series):
    """`series` holds (uint16 pixels, eye or None) for each scan."""
    chunks = []
    for number, (pixels, eye) in enumerate(series, 1):
        chunks += [(number, -1, 11, bytes(14) + eye.encode() + bytes(5))] if eye else []
        chunks.append((number, -1, 3, bytes(4) + b"L" + bytes(60)))  # OCT-Converter takes this for the eye.
        for i, bscan in enumerate(pixels):
            about = bytearray(104)
            struct.pack_into("<f", about, 36, 0.00387)
            struct.pack_into("<Q", about, 88, 132235632000000000)
            image = struct.pack("<5I", bscan.nbytes, 35652097, 0, *bscan.shape) + bscan.tobytes()
            chunks += [(number, 2 * i, 10004, bytes(about)), (number, 2 * i, 2**30, image)]
    entries, body, start = b"", b"", 36 + 52 + 52 + 44 * len(chunks)
    for number, place, kind, content in chunks:
        ids = struct.pack("<3Ii2H2I", 1, 1, number, place, 1, 0, kind, 0)
        entries += struct.pack("<4I", 140 + len(entries), start + len(body), len(content), 0) + ids
        body += struct.pack("<12s5I", b"MDbData", 0, 0, start + len(body), len(content), 0) + ids + content
    directories = [struct.pack("<12s24x4I", name, len(chunks), 88, 0, 0) for name in (b"MDbMDir", b"MDbDir")]
    return b"CMDb".ljust(36, b"\0") + b"".join(directories) + entries + body


def topcon_bytes(kind, pixels, eye):
    bscans, depth, ascans = pixels.shape
    if kind == "FDS":
        image = (
            b"@IMG_SCAN_03",
            struct.pack("<B4IBI", 2, ascans, depth, 16, bscans, 0, 0) + pixels.astype("<u2").tobytes(),
        )
    else:
        frames = b"".join(struct.pack("<i", len(frame)) + frame for frame in map(jpeg_2000, pixels))
        image = b"@IMG_JPEG", struct.pack("<B6I", 2, 0, 0, ascans, depth, bscans, 0) + frames
    chunks = [
        image,
        (b"@PARAM_SCAN_04", struct.pack("<3I5d2B", 0, 0, 0, 5.2, 3.0, 2.6, 0, 0, 0, 0)),
        (b"@CAPTURE_INFO_02", struct.pack("<2BI100s6H", eye, 2, 0, b"", 2021, 3, 4, 5, 6, 7)),
    ]
    body = b"".join(bytes([len(name)]) + name + struct.pack("<I", len(content)) + content for name, content in chunks)
    return b"FOCT" + kind.encode() + np.array([2, 1000], "<u4").tobytes() + body + b"\0"
