"""The Export menu: parts of the open exam, and pictures of the views."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QBuffer
from PySide6.QtWidgets import QWidget

from oct_studio import exports
from oct_studio.formats.store.atomic import replacing
from oct_studio.gui.background import wait_for
from oct_studio.gui.files import Files
from oct_studio.gui.session import Session

_KINDS = {
    "npy": "NumPy array",
    "nii.gz": "NIfTI",
    "nrrd": "NRRD",
    "tif": "TIFF",
    "png": "PNG, one per B-scan",
    "csv": "Table",
    "ply": "Tissue meshes",
}


def export_part(session: Session, files: Files, what: exports.What) -> None:
    document = session.document
    if document is None:
        return
    session.finish_stroke()
    kinds = {form: kind for form, kind in _KINDS.items() if form in exports.FORMATS[what]}
    write = partial(exports.export, document.exam, what, label_set=session.label_set, scan_index=session.scan_index)
    files.ask_where(f"Export the {what}", what, kinds, lambda path: wait_for(partial(write, path)))


def export_picture(files: Files, view: QWidget, name: str) -> None:
    png = QBuffer()
    view.grab().save(png, "PNG")

    def write(path: Path) -> None:
        with replacing(path) as file:
            file.write(png.data().data())

    files.ask_where(f"Save a picture of the {name}", name, {"png": "Picture"}, write)
