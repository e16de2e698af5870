"""Send a signed report, or another file of ours, to an archive (C-STORE)."""

from os import PathLike
from pathlib import Path

from pydicom.dataset import Dataset
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from oct_studio.archive.searching import catalogue_of, text_of
from oct_studio.archive.server import Server, connected
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.formats import reading
from oct_studio.formats.export import dicom_report, identity
from oct_studio.formats.scans.dicom.headers import OUR_NAME, Instance, digest_of, read_file


def send_report(server: Server, exam: Exam, pdf: bytes) -> str:
    """File a signed report under its exam's patient and study.

    The study is that of the exam's DICOM source, on this computer or else in the archive. An exam from another format
    starts a study of its own, under the archive's patient of that code.

    Args:
        server: The archive.
        exam: What the report is of.
        pdf: The report, which must have been signed off, as with `api.run("report", exam, signed_by=NAME).pdf`.

    Returns:
        The Study Instance UID that it was filed under.
    """
    if exam.details.simulated:
        raise UserError("A report of a simulated eye is not sent to an archive.")
    if not exam.details.patient:
        raise UserError("The exam has no patient code to file its report under.")
    sources = identity.find_source(exam)
    dataset = dicom_report.dataset_of(pdf, exam, True, sources[0].header if sources else _ask_whose(server, exam))
    _store(server, dataset)
    return str(dataset.StudyInstanceUID)


def is_ours(path: Path) -> bool:
    """Whether it is a DICOM file that OCT Studio wrote."""
    with reading.plain_errors():
        return reading.is_dicom(path) and Instance.read(path).header.get("Manufacturer") == OUR_NAME


def send_file(server: Server, path: str | PathLike[str]) -> str:
    """Send a scan, labels or a signed report that OCT Studio wrote as DICOM. Returns its Study Instance UID."""
    if not is_ours(Path(path)):
        raise UserError("Only DICOM files that OCT Studio wrote are sent.")
    with reading.plain_errors():
        dataset = read_file(Path(path))
    if not dataset.get("PatientID"):
        raise UserError("It has no patient code to be filed under.")
    if identity.SIMULATED in text_of(dataset, "SeriesDescription"):
        raise UserError("A simulated eye is not sent to an archive.")
    if dataset.SOPClassUID == EncapsulatedPDFStorage and dataset.get("VerificationFlag") != "VERIFIED":
        raise UserError("This report is not signed off. Write it again with a name to sign it.")
    _store(server, dataset)
    return str(dataset.StudyInstanceUID)


def _ask_whose(server: Server, exam: Exam) -> Dataset:
    """The archive's record of the study that holds the exam's source or, if it has no DICOM source, of its patient."""
    details = exam.details
    if not set(details.patient or "*").isdisjoint("*?\\"):
        raise UserError("A patient code with a wildcard or a backslash cannot be looked up.")
    with catalogue_of(server) as catalogue:
        studies = catalogue.studies(details.patient or "")
        if details.source_digest:
            day = (details.date or "").replace("-", "")
            for study in sorted(studies, key=lambda study: study.get("StudyDate") != day):
                for file in catalogue.eye_files(text_of(study, "StudyInstanceUID")):
                    if digest_of(file.uid) == details.source_digest:
                        study.SOPClassUID, study.SOPInstanceUID = file.sop_class, file.uid
                        return study
            raise UserError(f"Neither {server.name} nor this exam's folder holds the DICOM scan that it came from.")
    people = {tuple(text_of(study, name) for name in ("PatientName", "PatientBirthDate")) for study in studies}
    if len(people) != 1:
        raise UserError(f"{server.name} has {len(people) or 'no'} patients with the code {details.patient}.")
    return identity.item(**{name: studies[0].get(name) for name in identity.PATIENT_ATTRIBUTES})


def _store(server: Server, dataset: Dataset) -> None:
    server.application()  # This says if the extra is missing.
    from pynetdicom import build_context

    context = build_context(dataset.SOPClassUID, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
    with connected(server, [context]) as association:
        status = association.send_c_store(dataset)
        if "Status" not in status:
            raise UserError(f"{server.name} stopped answering before it confirmed. Look there before sending again.")
        if status.Status and status.Status >> 12 != 0xB:  # B is a warning: it was stored.
            raise UserError(f"{server.name} refused to store it (status {status.Status:04X}).")
