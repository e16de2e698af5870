"""Out of the window: parts of the open exam, pictures of the views and reports; and the way to an archive."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QBuffer
from PySide6.QtWidgets import QWidget

from oct_studio import exports
from oct_studio.core.errors import UserError
from oct_studio.core.tissues import Tissue
from oct_studio.formats.store.atomic import replacing
from oct_studio.gui.background import wait_for
from oct_studio.gui.files import Files
from oct_studio.gui.session import Session
from oct_studio.pipeline.prepare import prepare, scans_to_segment

_KINDS = {
    "npy": "NumPy array",
    "nii.gz": "NIfTI",
    "nrrd": "NRRD",
    "tif": "TIFF",
    "png": "PNG, one per B-scan",
    "dcm": "DICOM",
    "csv": "Table",
    "ply": "Tissue meshes",
}
_REPORT_KINDS = {"pdf": "PDF", "dcm": "DICOM, filed under the scan's study"}


def _kinds(what: exports.What) -> dict[str, str]:
    return {form: kind for form, kind in _KINDS.items() if form in exports.FORMATS[what]}


def export_part(session: Session, files: Files, what: exports.What) -> None:
    """Of the scan and the label set on screen."""
    session.finish_stroke()
    if session.exam and session.scan:
        write = partial(exports.export, replace(session.exam, scans=[session.scan]), what, label_set=session.label_set)
        files.ask_where(f"Export the {what}", what, _kinds(what), lambda path: wait_for(partial(write, path)))


def export_map(session: Session, files: Files) -> None:
    """Of the scan and the label set on screen: the GCL+IPL if its map is shown, and otherwise the RNFL."""
    session.finish_stroke()
    if exam := session.exam:
        stored, settings = session.stored_map, replace(session.settings, label_set=session.label_set or "")
        layer = stored.layer if stored else "gcc" if session.display.map_tissue == Tissue.GCC else "rnfl"
        shown = replace(exam, scans=[session.scan], maps=[]) if session.scan else exam

        def write(path: Path) -> None:
            if scans_to_segment(shown, settings):
                raise UserError("Segment the scan first.")
            exports.write_layer_map(prepare(shown, settings), layer, path)

        files.ask_where("Export the map", layer, _kinds("map"), lambda path: wait_for(partial(write, path)))


def save_report(session: Session, files: Files, stem: str, pdf: bytes, is_signed: bool) -> bool:
    if (exam := session.exam) is None:
        return False
    write = partial(exports.write_report, pdf, exam, is_signed=is_signed)
    return files.ask_where("Save the report", stem, _REPORT_KINDS, lambda path: wait_for(partial(write, path)))


def send_report(session: Session, files: Files, pdf: bytes) -> None:
    from oct_studio.gui.archive import SendDialog

    if exam := session.snapshot():
        SendDialog(exam, pdf, files.settings, files.parent()).open()  # type: ignore[arg-type]


def fetch_exams(files: Files, window: QWidget) -> None:
    from oct_studio.gui.archive import FetchDialog

    dialog = FetchDialog(files.settings, window)
    dialog.fetched.connect(lambda folder: files.open([folder]))
    dialog.open()


def export_picture(files: Files, view: QWidget, name: str) -> None:
    png = QBuffer()
    view.grab().save(png, "PNG")

    def write(path: Path) -> None:
        with replacing(path) as file:
            file.write(png.data().data())

    files.ask_where(f"Save a picture of the {name}", name, {"png": "Picture"}, write)
