"""Write labels as DICOM Height Map Segmentation (PS3.3 A.91)."""

from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from oct_studio import __version__
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.tissues import BOUNDARIES, SURFACES
from oct_studio.formats.export import dicom_scan, identity
from oct_studio.formats.export.dicom_scan import decimals
from oct_studio.formats.export.identity import coded, item
from oct_studio.formats.scans.dicom import geometry, height_map, tomography
from oct_studio.formats.scans.dicom.headers import OUR_NAME, DicomFrame, Instance

_PADDING = -1.0
_ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
_SEGMENTATION = Code("113076", "DCM", "Segmentation")
_SOURCE_IMAGE = Code("121322", "DCM", "Source image for image processing operation")
_NEURAL_NETWORK = Code("123110", "DCM", "Artificial Intelligence")
_EDGE_DETECTION = Code("123103", "DCM", "Edge Detection")


def write(exam: Exam, labels: LabelSet, path: Path) -> Path:
    """Write the first scan's surfaces. They refer to the scan's own DICOM files, or else to a copy written beside them.

    An ungradable A-scan, and a surface that is unknown, are padding.
    """
    heights = labels.surfaces()
    surfaces = [surface for surface in range(len(SURFACES)) if np.isfinite(heights[:, surface]).any()]
    if not surfaces:
        raise UserError("These labels have no surface to write.")
    if not (axial_um := exam.scans[0].geometry.axial_um):
        raise UserError("DICOM cannot leave out the axial scale, which this exam lacks.")
    sources = identity.source_instances(exam)
    frames = tomography.bscan_frames(sources) if sources else []
    if not sources or (len(frames), *sources[0].shape[1:]) != exam.scans[0].shape:
        scan, localizer = dicom_scan.datasets(exam)
        if localizer:
            dicom_scan.save_beside(localizer, path, "localizer")
        dicom_scan.save_beside(scan, path, "scan")
        sources = [Instance(path, scan)]
        frames = tomography.bscan_frames(sources)

    source = sources[0].header
    dataset = identity.new_dataset(exam, height_map.SOP_CLASS, "SEG", source)
    plane = _plane(frames)
    # Only parallel, evenly spaced B-scans may share a frame.
    batches = [frames] if plane else [[frame] for frame in frames]
    shared = plane or item()
    shared.RealWorldValueMappingSequence = [_depth_in_mm(axial_um, exam.scans[0].shape[1])]
    series = item(SeriesInstanceUID=source.get("SeriesInstanceUID"))
    series.ReferencedInstanceSequence = [_reference(instance.header) for instance in sources]
    dataset.update(
        item(
            SeriesDescription=identity.described_as("Retinal surfaces", exam),
            Laterality={"OD": "R", "OS": "L"}.get(exam.details.eye or ""),
            FrameOfReferenceUID=source.get("FrameOfReferenceUID") or generate_uid(),
            PositionReferenceIndicator="",
            ImageType=["DERIVED", "PRIMARY"],
            ContentLabel="SURFACES",
            ContentDescription="For research use",
            SegmentationType="HEIGHTMAP",
            SegmentSequence=[_segment(number, surface, labels) for number, surface in enumerate(surfaces, 1)],
            SamplesPerPixel=1,
            PhotometricInterpretation="MONOCHROME2",
            NumberOfFrames=len(surfaces) * len(batches),
            Rows=len(batches[0]),
            Columns=heights.shape[2],
            BitsAllocated=32,
            FloatPixelPaddingValue=_PADDING,
            FloatPixelPaddingRangeLimit=_PADDING,
            FloatPixelData=np.nan_to_num(heights[:, surfaces], nan=_PADDING).swapaxes(0, 1).astype("<f4").tobytes(),
            ReferencedSeriesSequence=[series],
            SharedFunctionalGroupsSequence=[shared],
            PerFrameFunctionalGroupsSequence=[
                _frame(number, batch, exam) for number in range(1, len(surfaces) + 1) for batch in batches
            ],
            **dicom_scan.dimension(dataset.SOPInstanceUID, "ReferencedSegmentNumber", "SegmentIdentificationSequence"),
        )
    )
    dicom_scan.save(dataset, path)
    return path


def _plane(frames: list[DicomFrame]) -> Dataset | None:
    """The shared functional groups of a map across these B-scans, if they are parallel and evenly spaced."""
    positions = geometry.positions_mm(frames)
    axes = [frame.get("PlaneOrientationSequence", "ImageOrientationPatient") for frame in frames]
    if positions is None or len(frames) < 2 or None in axes or not np.allclose(axes, axes[0], atol=1e-4):
        return None
    steps = np.diff(positions, axis=0)
    is_curved = any(frame.get(geometry.LOCATION, "OphthalmicImageOrientation") == "NONLINEAR" for frame in frames)
    if is_curved or not steps[0].any() or not np.allclose(steps, steps[0], atol=1e-4):
        return None
    orientation = decimals(*axes[0][:3], *steps[0] / np.linalg.norm(steps[0]))
    return item(
        PlanePositionSequence=[item(ImagePositionPatient=decimals(*positions[0]))],
        PlaneOrientationSequence=[item(ImageOrientationPatient=orientation)],
    )


def _depth_in_mm(axial_um: float, depth: int) -> Dataset:
    return item(
        LUTLabel="DEPTH",
        LUTExplanation="Distance from the top of the B-scan",
        MeasurementUnitsCodeSequence=coded(Code("mm", "UCUM", "millimeter")),
        DoubleFloatRealWorldValueFirstValueMapped=0.0,
        DoubleFloatRealWorldValueLastValueMapped=float(depth),
        RealWorldValueIntercept=0.0,
        RealWorldValueSlope=axial_um / 1000,
    )


def _reference(header: Dataset) -> Dataset:
    return item(ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID)


def _frame(segment: int, bscans: list[DicomFrame], exam: Exam) -> Dataset:
    sources: list[Dataset] = []
    numbers: list[list[int]] = []
    for bscan in bscans:
        if not sources or sources[-1].ReferencedSOPInstanceUID != bscan.header.SOPInstanceUID:
            sources.append(_reference(bscan.header))
            sources[-1].PurposeOfReferenceCodeSequence = coded(_SOURCE_IMAGE)
            numbers.append([])
        numbers[-1].append(bscan.number)
    for source, own in zip(sources, numbers, strict=True):
        source.ReferencedFrameNumber = own
    stated = bscans[0].get("PixelMeasuresSequence", "PixelSpacing")
    lateral_mm = float(stated[1]) if stated else (exam.scans[0].geometry.lateral_um() or 0) / 1000
    distances = geometry.distances_mm(bscans[:2])
    return item(
        FrameContentSequence=[item(DimensionIndexValues=segment)],
        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=segment)],
        PixelMeasuresSequence=[item(PixelSpacing=decimals(0 if distances is None else distances[1], lateral_mm))],
        DerivationImageSequence=[item(DerivationCodeSequence=coded(_SEGMENTATION), SourceImageSequence=sources)],
    )


def _segment(number: int, surface: int, labels: LabelSet) -> Dataset:
    segment = item(
        SegmentNumber=number,
        SegmentLabel=list(BOUNDARIES.values())[surface],
        SegmentedPropertyCategoryCodeSequence=coded(_ANATOMY),
        SegmentedPropertyTypeCodeSequence=coded(height_map.SURFACE_CODES[SURFACES[surface]]),
        SegmentAlgorithmType="MANUAL",
    )
    sources = Source(int(np.bitwise_or.reduce(labels.source, axis=None)))
    if sources & ~Source.HAND:
        name = (labels.author or OUR_NAME).replace("\\", " ")[:64]
        family = _NEURAL_NETWORK if Source.MODEL in sources else _EDGE_DETECTION
        algorithm = item(AlgorithmName=name, AlgorithmVersion=(labels.version or __version__)[:64])
        algorithm.AlgorithmFamilyCodeSequence = coded(family)
        segment.SegmentAlgorithmType = "SEMIAUTOMATIC" if Source.HAND in sources else "AUTOMATIC"
        segment.SegmentAlgorithmName, segment.SegmentationAlgorithmIdentificationSequence = name, [algorithm]
    return segment
