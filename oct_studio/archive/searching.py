"""Ask an archive what it holds (C-FIND), one level at a time, as every archive allows."""

import datetime
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from pydicom.dataset import Dataset

from oct_studio.archive.server import Server, connected
from oct_studio.core.errors import UserError
from oct_studio.core.patient import patient_key
from oct_studio.formats.export.identity import PATIENT_ATTRIBUTES, STUDY_ATTRIBUTES, item

if TYPE_CHECKING:
    from pynetdicom.association import Association

FIND = "1.2.840.10008.5.1.4.1.2.2.1"
PENDING = (0xFF00, 0xFF01)
#: Scans, thickness maps and visual fields. A study with none of these is not an eye's.
_EYE_MODALITIES = {"OPT", "OPM", "OPV"}
#: Those, with their localizers and lines.
_WANTED = _EYE_MODALITIES | {"OP", "SEG"}
MAX_ANSWERS = 10_000


@dataclass(frozen=True)
class ArchivedStudy:
    """One visit in an archive. `name` is only for choosing it, and `date` is YYYY-MM-DD or None."""

    patient: str
    name: str
    date: str | None
    description: str
    modalities: tuple[str, ...]
    uid: str


class ArchivedFile(NamedTuple):
    series: str
    uid: str
    sop_class: str


class Catalogue:
    """Questions over one connection."""

    def __init__(self, server: Server, association: "Association") -> None:
        self._server, self._association = server, association

    def ask(self, level: str, **keys: str) -> list[Dataset]:
        """The records that match. An empty key asks for its value."""
        answers = []
        question = item(QueryRetrieveLevel=level, **keys)
        if not all(value.isascii() for value in keys.values()):
            question.SpecificCharacterSet = "ISO_IR 192"
        for status, answer in self._association.send_c_find(question, FIND):
            if "Status" not in status or (status.Status in PENDING and answer is None):
                raise self._server.broke_off()
            if status.Status not in (0, *PENDING):
                raise UserError(f"{self._server.name} refused the search (status {status.Status:04X}).")
            if status.Status and answer is not None:
                answers.append(answer)
            if len(answers) > MAX_ANSWERS:
                raise UserError(f"More than {MAX_ANSWERS:,} records match. Narrow the search.")
        return answers

    def studies(self, patient: str, dates: str = "") -> list[Dataset]:
        """With their patient's and their own attributes. An archive's looser matches of a code are left out."""
        keys = dict.fromkeys((*PATIENT_ATTRIBUTES, *STUDY_ATTRIBUTES, "ModalitiesInStudy"), "")
        answers = self.ask("STUDY", **keys | {"PatientID": patient, "StudyDate": dates})
        is_pattern = not patient or not set(patient).isdisjoint("*?")
        return [one for one in answers if is_pattern or patient_key(one.get("PatientID")) == patient_key(patient)]

    def eye_files(self, study: str) -> list[ArchivedFile]:
        """A study's scans, maps and fields, with their localizers and lines."""
        series = self.ask("SERIES", StudyInstanceUID=study, SeriesInstanceUID="", Modality="")
        if _EYE_MODALITIES.isdisjoint(text_of(one, "Modality") for one in series):
            return []
        wanted = [text_of(one, "SeriesInstanceUID") for one in series if text_of(one, "Modality") in _WANTED]
        return [
            ArchivedFile(uid, _uid(text_of(one, "SOPInstanceUID")), text_of(one, "SOPClassUID"))
            for uid in dict.fromkeys(map(_uid, wanted))
            for one in self.ask(
                "IMAGE", StudyInstanceUID=study, SeriesInstanceUID=uid, SOPInstanceUID="", SOPClassUID=""
            )
        ]


@contextmanager
def catalogue_of(server: Server) -> Iterator[Catalogue]:
    server.application()  # This says if the extra is missing.
    from pynetdicom import build_context

    with connected(server, [build_context(FIND)]) as association:
        yield Catalogue(server, association)


def text_of(answer: Dataset, name: str) -> str:
    """An attribute, as one line that is safe to print."""
    return "".join(letter if letter.isprintable() else " " for letter in str(answer.get(name) or ""))[:128].strip()


def _uid(text: str) -> str:
    """An empty UID, or one with a wildcard, would match everything if it were asked for."""
    if not re.fullmatch(r"[\w.-]{1,128}", text):
        raise UserError("The archive lists a record without a valid UID.")
    return text


def search(
    server: Server, patient: str = "", since: str | None = None, until: str | None = None
) -> list[ArchivedStudy]:
    """The studies of eyes in an archive, by patient and then by date.

    Args:
        server: The archive.
        patient: A patient's code, in which `*` and `?` are wildcards. Leave it empty to search by date alone.
        since: The first day, as YYYY-MM-DD.
        until: The last day.

    Returns:
        Those with an OCT scan, a thickness map or a visual field, and any whose contents the archive does not list.
    """
    patient = patient.strip()
    if not (patient.strip("*?") or since or until):
        raise UserError("Give a patient's code or a date to search for.")
    if len(patient) > 64 or "\\" in patient:
        raise UserError("A patient code in DICOM may have 64 characters, and no backslash.")
    try:
        first, last = (f"{datetime.date.fromisoformat(day):%Y%m%d}" if day else "" for day in (since, until))
    except ValueError as error:
        raise UserError("Write dates as YYYY-MM-DD.") from error
    with catalogue_of(server) as catalogue:
        studies = map(_study, catalogue.studies(patient, first if first == last else f"{first}-{last}"))
        eyes = {study.uid: study for study in studies if not study.modalities or _EYE_MODALITIES & {*study.modalities}}
    return sorted(eyes.values(), key=lambda study: (patient_key(study.patient), study.date or ""))


def _study(answer: Dataset) -> ArchivedStudy:
    date = None
    with suppress(ValueError):
        date = datetime.date.fromisoformat(text_of(answer, "StudyDate")).isoformat()
    return ArchivedStudy(
        patient=text_of(answer, "PatientID"),
        name=", ".join(filter(None, text_of(answer, "PatientName").partition("=")[0].split("^"))),
        date=date,
        description=text_of(answer, "StudyDescription"),
        modalities=tuple(re.findall(r"[A-Z]+", text_of(answer, "ModalitiesInStudy"))),
        uid=_uid(text_of(answer, "StudyInstanceUID")),
    )
