"""Wrap a report as DICOM Encapsulated PDF (PS3.3 A.45.1), in a new series of its source's study."""

from pydicom.dataset import Dataset
from pydicom.uid import EncapsulatedPDFStorage

from oct_studio.core.exam import Exam
from oct_studio.formats.export import identity
from oct_studio.formats.export.identity import item

_TITLE = "OCT Studio report (research use)"


def dataset_of(pdf: bytes, exam: Exam, is_signed: bool, source: Dataset | None) -> Dataset:
    """The report as a DICOM instance.

    Args:
        pdf: The report.
        exam: What it is of.
        is_signed: Whether someone has signed it off.
        source: The header of the exam's source, or the archive's record of its patient and study, if either is known.
    """
    dataset = identity.new_dataset(exam, EncapsulatedPDFStorage, "DOC", source)
    title = identity.described_as(_TITLE, exam)
    dataset.update(
        item(
            SeriesDescription=title,
            DocumentTitle=title,
            ConversionType="WSD",
            AcquisitionDateTime=(exam.details.date or "").replace("-", ""),
            BurnedInAnnotation="YES",
            ConceptNameCodeSequence=[],
            VerificationFlag="VERIFIED" if is_signed else "UNVERIFIED",
            MIMETypeOfEncapsulatedDocument="application/pdf",
            EncapsulatedDocumentLength=len(pdf),
            EncapsulatedDocument=pdf + bytes(len(pdf) % 2),
        )
    )
    if source and source.get("SOPClassUID") and source.get("SOPInstanceUID"):
        uids = {"ReferencedSOPClassUID": source.SOPClassUID, "ReferencedSOPInstanceUID": source.SOPInstanceUID}
        dataset.SourceInstanceSequence = [item(**uids)]
    return dataset
