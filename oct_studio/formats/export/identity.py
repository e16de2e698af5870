"""Whose a DICOM file that we write is. Identity is copied from the source as it is written, and is never stored."""

import datetime
from contextlib import suppress
from pathlib import Path

from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.sr.coding import Code
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from oct_studio import __version__
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts
from oct_studio.core.patient import patient_key
from oct_studio.formats import reading
from oct_studio.formats.scans import dicom
from oct_studio.formats.scans.dicom.headers import OUR_NAME, Instance

#: The Patient and General Study modules' attributes that must be present, if only empty, and some that may be.
_REQUIRED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_OPTIONAL = (
    *("IssuerOfPatientID", "PatientAge", "StudyDescription", "StudyInstanceUID"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
)


def source_instances(exam: Exam, source: Path | None = None) -> list[Instance]:
    """The DICOM files of the exam's scan or map, in order.

    There are none if it came from another format, or if it has since been given another patient code.

    Args:
        exam: The exam that is being written.
        source: The DICOM file or folder that it came from, if that is not `exam.path`, as for an exam file.
    """
    instances: list[Instance] = []
    if path := source or exam.path:
        with suppress(UserError), reading.plain_errors():
            instances = dicom.instances_of(reading.item_at(path, Facts()))
    same = instances and patient_key(instances[0].header.get("PatientID")) == patient_key(exam.details.patient)
    return instances if same else []


def new_dataset(exam: Exam, sop_class: str, modality: str, sources: list[Instance], seed: str | None = None) -> Dataset:
    """A file in a new series of the source's patient and study, made by us today.

    Without a source it has only the patient's code, age and date, in a study that those decide.

    Args:
        exam: What the file is of.
        sop_class: Its class's UID.
        modality: Such as OPT, SEG or DOC.
        sources: As `source_instances` gives them.
        seed: Text that decides its UIDs, so that the same content is the same instance. Otherwise they are new.
    """
    details, now = exam.details, datetime.datetime.now()
    dataset = item(SpecificCharacterSet="ISO_IR 192", **dict.fromkeys(_REQUIRED, ""))
    if details.patient and (len(details.patient) > 64 or not details.patient.isprintable() or "\\" in details.patient):
        raise UserError("A patient code in DICOM may have 64 characters, and no backslash.")
    dataset.update({"PatientID": details.patient or "", "StudyDate": (details.date or "").replace("-", "")})
    if details.age is not None:
        dataset.PatientAge = f"{int(details.age):03}Y"
    whose = [patient_key(details.patient), details.date] if details.patient and details.date else seed and [seed]
    dataset.StudyInstanceUID = generate_uid(entropy_srcs=["study", *map(str, whose)] if whose else None)
    for name in (*_REQUIRED, *_OPTIONAL) if sources else ():
        if value := sources[0].header.get(name):
            setattr(dataset, name, str(value) if name.endswith("Name") else value)  # A name keeps its old encoding.

    def new_uid(level: str) -> str:
        return generate_uid(entropy_srcs=(seed and [level, sop_class, dataset.StudyInstanceUID, seed]) or None)

    dataset.update(
        {
            "SOPClassUID": sop_class,
            "SOPInstanceUID": new_uid("instance"),
            "SeriesInstanceUID": new_uid("series"),
            "Modality": modality,
            "SeriesNumber": 900,
            "InstanceNumber": 1,
            "ContentDate": now.strftime("%Y%m%d"),
            "ContentTime": now.strftime("%H%M%S"),
            "Manufacturer": OUR_NAME,
            "ManufacturerModelName": OUR_NAME,
            "DeviceSerialNumber": "0",
            "SoftwareVersions": __version__,
        }
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def item(**attributes: object) -> Dataset:
    """A dataset, or an item of a sequence, with these attributes."""
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def coded(code: Code) -> list[Dataset]:
    """A code sequence of one item."""
    return [item(CodeValue=code.value, CodingSchemeDesignator=code.scheme_designator, CodeMeaning=code.meaning)]
