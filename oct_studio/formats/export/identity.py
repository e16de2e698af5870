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
from oct_studio.formats.scans.dicom import neighbours
from oct_studio.formats.scans.dicom.headers import OUR_NAME, Instance, digest_of

#: What is copied from a source. All but those in `_OPTIONAL` must be present, if only empty.
PATIENT_ATTRIBUTES = ("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "IssuerOfPatientID")
STUDY_ATTRIBUTES = (
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID"),
    *("AccessionNumber", "ReferringPhysicianName", "StudyDescription"),
)
_OPTIONAL = (
    *("IssuerOfPatientID", "StudyDescription", "PatientAge"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
)
#: How the description of a simulated eye's series ends.
SIMULATED = "simulated eye"


def find_source(exam: Exam) -> list[Instance]:
    """The DICOM files of the exam's scan or map, if they can be found.

    They are the exam's own path or, for an exam file, lie under its folder or that folder's parent. An exam has none
    if it came from another format, or has since been given another patient code.
    """
    digest, instances = exam.details.source_digest, list[Instance]()
    if digest and exam.path:
        with suppress(UserError), reading.plain_errors():
            instances = dicom.instances_of(reading.item_at(exam.path, Facts()))
        if not any(digest_of(instance.uid) == digest for instance in instances):
            instances = _search_near(exam.path, digest)
    is_same = instances and patient_key(instances[0].header.get("PatientID")) == patient_key(exam.details.patient)
    return instances if is_same else []


def _search_near(path: Path, digest: str) -> list[Instance]:
    for file in neighbours.further_around(path.parent):
        if digest_of(file.uid) == digest:
            with suppress(UserError), reading.plain_errors():
                items = reading.items_in(file.path.parent, Facts())
                return next(dicom.instances_of(one) for one in items if file.path in one.files)
    return []


def source_instances(exam: Exam) -> list[Instance]:
    """As `find_source`, but an exam whose source is lost is refused, since it would be filed under another study."""
    instances = find_source(exam)
    if exam.details.source_digest and exam.details.origins.get("patient") == "read" and not instances:
        raise UserError(
            "The DICOM scan that it came from is not in or beside its folder, so its study is unknown. "
            "Put that there, or override the patient code to start a study of its own."
        )
    return instances


def new_dataset(exam: Exam, sop_class: str, modality: str, source: Dataset | None, seed: str | None = None) -> Dataset:
    """A file in a new series of the source's patient and study, made by us today.

    Without a source it has only the patient's code, age and date, in a study that those decide.

    Args:
        exam: What the file is of.
        sop_class: Its class's UID.
        modality: Such as OPT, SEG or DOC.
        source: The header to copy the patient and study from.
        seed: Text that decides its UIDs, so that the same content is the same instance. Otherwise they are new.
    """
    details, now = exam.details, datetime.datetime.now()
    copied = *PATIENT_ATTRIBUTES, *STUDY_ATTRIBUTES, *_OPTIONAL
    dataset = item(SpecificCharacterSet="ISO_IR 192", **{name: "" for name in copied if name not in _OPTIONAL})
    if details.patient and (len(details.patient) > 64 or not details.patient.isprintable() or "\\" in details.patient):
        raise UserError("A patient code in DICOM may have 64 characters, and no backslash.")
    dataset.PatientID, dataset.StudyDate = details.patient or "", (details.date or "").replace("-", "")
    if details.age is not None:
        dataset.PatientAge = f"{int(details.age):03}Y"
    whose = [patient_key(details.patient), details.date] if details.patient and details.date else seed and [seed]
    dataset.StudyInstanceUID = generate_uid(entropy_srcs=["study", *map(str, whose)] if whose else None)
    for name in copied:
        if source and (value := source.get(name)):
            setattr(dataset, name, str(value) if name.endswith("Name") else value)  # A name object keeps its encoding.

    def new_uid(level: str) -> str:
        return generate_uid(entropy_srcs=(seed and [level, sop_class, dataset.StudyInstanceUID, seed]) or None)

    dataset.update(
        item(
            SOPClassUID=sop_class,
            SOPInstanceUID=new_uid("instance"),
            SeriesInstanceUID=new_uid("series"),
            Modality=modality,
            SeriesNumber=900,
            InstanceNumber=1,
            ContentDate=now.strftime("%Y%m%d"),
            ContentTime=now.strftime("%H%M%S"),
            Manufacturer=OUR_NAME,
            ManufacturerModelName=OUR_NAME,
            DeviceSerialNumber="0",
            SoftwareVersions=__version__,
        )
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def described_as(text: str, exam: Exam) -> str:
    """A series' description."""
    return f"{text}, {SIMULATED}" if exam.details.simulated else text


def item(**attributes: object) -> Dataset:
    """A dataset, or an item of a sequence, with these attributes."""
    dataset = Dataset()
    for name, value in attributes.items():
        setattr(dataset, name, value)
    return dataset


def coded(code: Code) -> list[Dataset]:
    """A code sequence of one item."""
    return [item(CodeValue=code.value, CodingSchemeDesignator=code.scheme_designator, CodeMeaning=code.meaning)]
