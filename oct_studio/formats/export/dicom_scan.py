"""Write a scan as DICOM Ophthalmic Tomography (PS3.3 A.52), with its localizer as Ophthalmic Photography (A.41)."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.tag import Tag
from pydicom.valuerep import DSfloat

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.geometry import Circle, Geometry
from oct_studio.formats.export import identity
from oct_studio.formats.export.identity import coded, item
from oct_studio.formats.scans.dicom import comments
from oct_studio.formats.scans.dicom.headers import ACQUISITION_EQUIPMENT, Instance
from oct_studio.formats.store.atomic import replacing

_EYE = Code("81745001", "SCT", "Eye")
_SCANNER = Code("392012008", "SCT", "Optical Coherence Tomography Scanner")
_FUNDUS_CAMERA = Code("409898007", "SCT", "Fundus Camera")
_LOCALIZER = Code("121311", "DCM", "Localizer")
_PATTERNS = {
    "raster": Code("128280", "DCM", "Raster B-scan pattern"),
    "line": Code("128281", "DCM", "Line B-scan pattern"),
    "radial": Code("128282", "DCM", "Radial B-scan pattern"),
    "circle": Code("128284", "DCM", "Circle B-scan pattern"),
}
_CIRCLES_AND_RADIALS = Code("128287", "DCM", "Circle-radial B-scan pattern")
#: Attributes of an eye's examination that must be present, and that we do not know.
_UNKNOWN = ("EmmetropicMagnification", "IntraOcularPressure", "HorizontalFieldOfView", "PupilDilated")
_UNKNOWN_SEQUENCES = ("RefractiveStateSequence", "AcquisitionContextSequence", "LightPathFilterTypeStackCodeSequence")


def write(exam: Exam, path: Path, enhanced: bool = False) -> Path:
    """Write the first scan. A scan that lies on a localizer gets that as a second file, beside it."""
    scan = exam.scans[0]
    if enhanced and scan.enhanced:
        exam = replace(exam, scans=[Scan(scan.enhanced.pixels, scan.geometry)])
    tomography, localizer = datasets(exam, enhanced)
    if localizer:
        save_beside(localizer, path, "localizer")
    save(tomography, path)
    return path


def save(dataset: Dataset, path: Path) -> None:
    with replacing(path) as file:
        dataset.save_as(file, enforce_file_format=True)


def save_beside(dataset: Dataset, path: Path, role: str) -> None:
    """Under a name that its UID decides, so that it replaces no other file."""
    save(dataset, path.with_name(f"{path.stem}_{role}_{dataset.SOPInstanceUID[-10:]}.dcm"))


def decimals(*numbers: float) -> list[DSfloat]:
    """DICOM's decimal strings have at most 16 characters."""
    return [DSfloat(float(number) + 0.0, auto_format=True) for number in numbers]


def datasets(exam: Exam, is_enhanced: bool = False) -> tuple[Dataset, Dataset | None]:
    """The first scan, and the localizer that it refers to if any. The same exam always gets the same UIDs."""
    scan, details = exam.scans[0], exam.details
    geometry = scan.geometry
    needed = {"the eye": details.eye, "the axial scale": geometry.axial_um, "the lateral scale": geometry.lateral_um()}
    if geometry.pattern == "raster":
        needed["the distance between B-scans"] = geometry.bscan_um
    if missing := [name for name, value in needed.items() if value is None]:
        raise UserError(f"DICOM cannot leave out {' or '.join(missing)}, which this exam lacks.")
    pixels = np.ascontiguousarray(scan.pixels if scan.pixels.dtype == np.uint16 else scan.grey(np.s_[:]))
    if pixels.nbytes >= 2**32 - 2:
        raise UserError("It is too large for DICOM: the limit is 4 GiB.")
    content = hashlib.sha256(pixels.data)
    content.update(repr((geometry.paths, geometry.axial_um, geometry.unit_um, comments.write(exam))).encode())
    content.update(repr(replace(details, origins={}, notes=())).encode())
    sources, seed = identity.source_instances(exam), content.hexdigest()

    dataset = _image(exam, pixels, uid.OphthalmicTomographyImageStorage, "OPT", sources, seed)
    is_located = geometry.placed or (geometry.pattern != "raster" and geometry.knows_superior(details.eye))
    localizer = _localizer(exam, sources, seed) if is_located else None
    is_mixed = geometry.pattern == "radial" and geometry.circles
    dataset.update(
        item(
            SeriesDescription=identity.described_as("OCT, enhanced by a model" if is_enhanced else "OCT", exam),
            ImageComments=comments.write(exam),
            FrameOfReferenceUID=uid.generate_uid(entropy_srcs=["frame", seed]),
            PositionReferenceIndicator="",
            AcquisitionNumber=1,
            ConcatenationFrameOffsetNumber=0,
            InConcatenationNumber=1,
            InConcatenationTotalNumber=1,
            AxialLengthOfTheEye=details.axial_length_mm,
            DetectorType="INT",
            AcquisitionDeviceTypeCodeSequence=coded(_SCANNER),
            ScanPatternTypeCodeSequence=coded(_CIRCLES_AND_RADIALS if is_mixed else _PATTERNS[geometry.pattern]),
            **dimension(seed, "InStackPositionNumber", "FrameContentSequence"),
        )
    )
    _add_frames(dataset, geometry, localizer)
    return dataset, localizer


def dimension(seed: str, attribute: str, group: str) -> dict[str, list[Dataset]]:
    """The Multi-frame Dimension module, for frames that one attribute of a functional group puts in order."""
    name = {"DimensionOrganizationUID": uid.generate_uid(entropy_srcs=[attribute, seed])}
    index = item(**name, DimensionIndexPointer=Tag(attribute), FunctionalGroupPointer=Tag(group))
    return {"DimensionOrganizationSequence": [item(**name)], "DimensionIndexSequence": [index]}


def _image(
    exam: Exam, pixels: np.ndarray, sop_class: str, modality: str, sources: list[Instance], seed: str
) -> Dataset:
    """What a scan and a localizer share."""
    source = sources[0].header if sources else None
    dataset, details = identity.new_dataset(exam, sop_class, modality, source, seed), exam.details
    frames, rows, columns = pixels.shape
    bits = 8 * pixels.itemsize
    dataset.update(
        item(
            ImageType=["DERIVED", "PRIMARY"],
            # It must have a date. One that is not the exam's is listed as unknown in the comments.
            AcquisitionDateTime=(details.date or dataset.ContentDate).replace("-", ""),
            ImageLaterality="R" if details.eye == "OD" else "L",
            AnatomicRegionSequence=coded(_EYE),
            BurnedInAnnotation="NO",
            LossyImageCompression="00",
            PresentationLUTShape="IDENTITY",
            SamplesPerPixel=1,
            PhotometricInterpretation="MONOCHROME2",
            NumberOfFrames=frames,
            Rows=rows,
            Columns=columns,
            BitsAllocated=bits,
            BitsStored=bits,
            HighBit=bits - 1,
            PixelRepresentation=0,
            **dict.fromkeys(_UNKNOWN),
            **{name: [] for name in _UNKNOWN_SEQUENCES},
        )
    )
    if source and source.get("LossyImageCompression") == "01":
        for name in ("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod"):
            setattr(dataset, name, source.get(name))
    if details.device:
        purpose, maker = coded(ACQUISITION_EQUIPMENT), details.device.replace("\\", " ")[:64]
        dataset.ContributingEquipmentSequence = [item(PurposeOfReferenceCodeSequence=purpose, Manufacturer=maker)]
    dataset.add_new("PixelData", "OB" if bits == 8 else "OW", pixels.astype(f"<u{pixels.itemsize}").tobytes())
    return dataset


def _localizer(exam: Exam, sources: list[Instance], seed: str) -> Dataset:
    """DICOM places circles and radials only on a picture, so an exam without one gets a blank."""
    geometry, picture = exam.scans[0].geometry, exam.localizer
    if picture is None:
        width, height = np.ceil(geometry.points.max(axis=(0, 1))).clip(8, 4096).astype(int)
        picture = np.zeros((height, width), np.uint8)
    seed += hashlib.sha256(picture.tobytes()).hexdigest()
    dataset = _image(exam, picture[None], uid.OphthalmicPhotography8BitImageStorage, "OP", sources, seed)
    width_um, height_um = geometry.unit_um
    dataset.update(
        item(
            SeriesDescription=identity.described_as("Localizer", exam),
            ImageType=["ORIGINAL", "PRIMARY"],
            PatientOrientation=["L", "F"],
            PixelSpacing=decimals((height_um or width_um or 0) / 1000, (width_um or height_um or 0) / 1000),
            FrameIncrementPointer=Tag("FrameTime"),
            FrameTime=0,
            SynchronizationFrameOfReferenceUID="1.2.840.10008.15.1.1",
            SynchronizationTrigger="NO TRIGGER",
            AcquisitionTimeSynchronized="N",
            PatientEyeMovementCommanded=None,
            DetectorType=None,
            AcquisitionDeviceTypeCodeSequence=coded(_FUNDUS_CAMERA),
            IlluminationTypeCodeSequence=[],
            ImagePathFilterTypeStackCodeSequence=[],
            LensesCodeSequence=[],
        )
    )
    return dataset


def _add_frames(dataset: Dataset, geometry: Geometry, localizer: Dataset | None) -> None:
    anatomy = item(AnatomicRegionSequence=coded(_EYE), FrameLaterality=dataset.ImageLaterality)
    shared = item(FrameAnatomySequence=[anatomy])
    frames = [
        item(FrameContentSequence=[item(StackID="1", InStackPositionNumber=number, DimensionIndexValues=number)])
        for number in range(1, len(geometry.paths) + 1)
    ]
    measures = [_pixel_measures(geometry, index) for index in range(len(frames))]
    if all(one == measures[0] for one in measures):
        shared.PixelMeasuresSequence = measures[:1]
    else:
        for frame, one in zip(frames, measures, strict=True):
            frame.PixelMeasuresSequence = [one]
    if localizer:
        reference = {
            "ReferencedSOPClassUID": localizer.SOPClassUID,
            "ReferencedSOPInstanceUID": localizer.SOPInstanceUID,
        }
        shared.ReferencedImageSequence = [item(**reference, PurposeOfReferenceCodeSequence=coded(_LOCALIZER))]
        for index, (frame, path) in enumerate(zip(frames, geometry.paths, strict=True)):
            points = geometry.points[index] if isinstance(path, Circle) else np.array([path.start, path.end])
            location = item(**reference, ReferenceCoordinates=points[:, ::-1].ravel().tolist())
            location.OphthalmicImageOrientation = "NONLINEAR" if isinstance(path, Circle) else "LINEAR"
            location.PurposeOfReferenceCodeSequence = coded(_LOCALIZER)
            frame.OphthalmicFrameLocationSequence = [location]
    for frame, along, position in zip(frames, *_in_patient(geometry), strict=True):
        frame.PlaneOrientationSequence = [item(ImageOrientationPatient=decimals(*along.round(8), 0, 1, 0))]
        frame.PlanePositionSequence = [item(ImagePositionPatient=decimals(*position.round(8)))]
    dataset.SharedFunctionalGroupsSequence, dataset.PerFrameFunctionalGroupsSequence = [shared], frames


def _pixel_measures(geometry: Geometry, bscan: int) -> Dataset:
    axial_mm, lateral_mm = (round((um or 0) / 1000, 10) for um in (geometry.axial_um, geometry.lateral_um(bscan)))
    thickness_mm = geometry.bscan_um / 1000 if geometry.bscan_um else lateral_mm
    return item(PixelSpacing=decimals(axial_mm, lateral_mm), SliceThickness=decimals(round(thickness_mm, 10)))


def _in_patient(geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Each B-scan's direction at its first A-scan, and that one's place in mm. x is to our right, and z is up.

    Where the direction is unknown, the places only count a raster's frames from the origin, as converters' do.
    """
    count, (width_um, height_um) = len(geometry.paths), geometry.unit_um
    mm_per_unit = np.array([width_um or height_um, height_um or width_um], float) / (1000, -1000)
    points_mm = np.insert((geometry.points[:, :2] - geometry.points.mean(axis=(0, 1))) * mm_per_unit, 1, 0, axis=2)
    along, starts = points_mm[:, 1] - points_mm[:, 0], points_mm[:, 0]
    if geometry.placed or geometry.direction:
        return along / np.linalg.norm(along, axis=1, keepdims=True), starts
    return np.tile([1.0, 0, 0], (count, 1)), np.abs(starts - starts[0]) if geometry.pattern == "raster" else 0 * starts
