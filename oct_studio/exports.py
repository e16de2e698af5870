"""Write one part of an exam in a format that other programs read. Only DICOM holds a patient's identity."""

from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan, ThicknessMap
from oct_studio.core.facts import Facts, facts_of, origins_of
from oct_studio.core.labels import LabelSet
from oct_studio.core.tissues import COLOURS
from oct_studio.formats import label_files, tables
from oct_studio.formats.export import tiff
from oct_studio.formats.scans import volumes
from oct_studio.formats.scans.stated import StatedFacts
from oct_studio.formats.store.atomic import new_folder, replacing

if TYPE_CHECKING:
    from oct_studio.measure.workup import Workup

What = Literal["pixels", "labels", "enhanced", "map"]
_VOLUMES = ("npy", "nii.gz", "nii", "nrrd", "tif", "png", "dcm")
FORMATS: dict[What, tuple[str, ...]] = {
    "pixels": _VOLUMES,
    "labels": (*_VOLUMES, "csv", "ply"),
    "enhanced": _VOLUMES,
    "map": ("npy", "csv", "tif"),
}
ALL_FORMATS = ("h5", *FORMATS["labels"], "pdf")


def format_of(path: Path) -> str | None:
    name = path.name.lower().replace(".tiff", ".tif")
    return next((known for known in ALL_FORMATS if name.endswith(f".{known}")), None)


def export_only_scan(exam: Exam, what: What, path: Path, label_set: str | None = None) -> Path:
    """As `export`, but an exam of several scans is refused, so that none is dropped unsaid."""
    if len(exam.scans) > 1:
        raise UserError(f"It has {len(exam.scans)} scans, which only an .h5 can hold. Convert one with --scan N.")
    return export(exam, what, path, label_set)


def export(exam: Exam, what: What, path: Path, label_set: str | None = None) -> Path:
    """Write the first scan's pixels, labels or enhanced picture. The pixels of an exam without scans are its map.

    Returns:
        Where it went: PNGs of several B-scans go into a new folder, named as `path` without its suffix.
    """
    if what == "pixels" and not exam.scans:
        return write_map(exam.maps[0].values, path, exam.maps[0])
    if (form := format_of(path)) not in FORMATS[what]:
        raise UserError(f"{what.capitalize()} can be written as: {', '.join(FORMATS[what])}.")
    exam.check_has_scans()
    scan = exam.scans[0]
    if what == "labels":
        if (labels := scan.label_sets.get(label_set or scan.default_set or "")) is None:
            raise UserError("It has no such labels. Segment it first.")
        if form in ("csv", "ply"):
            label_files.write_boundaries(labels, path) if form == "csv" else _write_mesh(scan, labels, path)
            return path
        if form == "dcm":
            from oct_studio.formats.export import dicom_labels

            return dicom_labels.write(exam, labels, path)
        array = labels.volume
    elif what == "enhanced":
        if scan.enhanced is None:
            raise UserError("It has no enhanced picture. Enhance it first.")
        array = scan.enhanced.pixels
    else:
        array = scan.grey(np.s_[:]) if form == "png" and scan.pixels.dtype != np.uint16 else scan.pixels
    if form == "dcm":
        from oct_studio.formats.export import dicom_scan

        return dicom_scan.write(exam, path, enhanced=what == "enhanced")
    assumed = tuple(name for name, origin in origins_of(exam).items() if origin == "assumed")
    return _write_array(array, StatedFacts(_facts(exam, scan), assumed), path, form)


def write_layer_map(workup: "Workup", layer: str | None, path: Path) -> Path:
    """Write a layer's thickness in µm. By default that is the RNFL or, of an exam of maps alone, its first map's."""
    layer = layer or ("rnfl" if workup.exam.scans else workup.exam.maps[0].layer)
    if (array := workup.map_um(layer)) is None:
        raise UserError(f"There is no map of the {layer} in µm. A scan needs its axial scale for that.")
    sized = workup.thickness_map("rnfl" if layer == "rnfl" else "gcc") if layer in ("rnfl", "gcc") else None
    return write_map(array, path, sized if sized and sized.values.shape == array.shape else None)


def write_map(array: np.ndarray, path: Path, like: ThicknessMap | None = None) -> Path:
    """A TIFF carries the size and the layer of the map that it is `like`."""
    if (form := format_of(path)) not in FORMATS["map"]:
        raise UserError(f"A map can be written as: {', '.join(FORMATS['map'])}.")
    if form == "csv":
        tables.write_rows(
            [["NaN" if np.isnan(um) else um for um in row] for row in np.atleast_2d(array).tolist()], path
        )
        return path
    facts = Facts(size_mm=like.size_mm, layer=like.layer) if like else Facts()
    return _write_array(array, StatedFacts(facts), path, form)


def write_pdf(pdf: bytes, path: Path) -> Path:
    with replacing(path) as file:
        file.write(pdf)
    return path


def write_report(pdf: bytes, exam: Exam, path: Path, is_signed: bool = False) -> Path:
    """As a PDF or, if the path ends in `.dcm`, as DICOM that is filed under the patient and study of the exam."""
    if format_of(path) != "dcm":
        return write_pdf(pdf, path)
    from oct_studio.formats.export import dicom_report, dicom_scan, identity

    source = next((instance.header for instance in identity.source_instances(exam)), None)
    dicom_scan.save(dicom_report.dataset_of(pdf, exam, is_signed, source), path)
    return path


def _facts(exam: Exam, scan: Scan) -> Facts:
    """The scan's scale and direction, as far as one spacing per axis can truly tell them."""
    geometry, facts = scan.geometry, facts_of(Exam([scan], exam.details)).known
    if geometry.placed and geometry.pattern == "raster" and geometry.step()[0] > 10 * abs(geometry.step()[1]):
        facts["first_bscan"] = "superior" if geometry.points[0, 0, 1] < geometry.points[-1, 0, 1] else "inferior"
    if geometry.circles and (geometry.lines or len({circle.radius for circle in geometry.circles.values()}) > 1):
        facts |= {"lateral_um": None, "bscan_um": None, "pattern": "line"}
    elif geometry.pattern == "raster":
        gaps = np.abs(np.diff(geometry.line_ends[:, 0] @ geometry.across))
        if np.ptp(gaps) > 0.1 * gaps.mean():
            facts["bscan_um"] = None
    return Facts(**facts)


def _write_array(array: np.ndarray, stated: StatedFacts, path: Path, form: str) -> Path:
    if form == "png" and len(array) > 1:
        return _write_folder(array, path.with_suffix(""))
    with replacing(path) as file:
        if form == "npy":
            np.save(file, array, allow_pickle=False)
        elif form == "png":
            _write_png(array[0], file)
        elif form == "tif":
            tiff.write(array, stated, file)
        elif form == "nrrd":
            volumes.write_nrrd(array, stated.facts, file, stated.assumed)
        else:
            volumes.write_nifti(array, stated.facts, file, form == "nii.gz", stated.assumed)
    return path


def _write_png(image: np.ndarray, file: BinaryIO | Path) -> None:
    from PIL import Image

    Image.fromarray(image).save(file, "PNG")


def _write_folder(array: np.ndarray, folder: Path) -> Path:
    with new_folder(folder) as temporary:
        for number, image in enumerate(array, 1):
            _write_png(image, temporary / f"{number:04}.png")
    return folder


def _write_mesh(scan: Scan, labels: LabelSet, path: Path) -> None:
    """The 3D view's solids as one binary PLY in mm, with each point's colour and tissue number."""
    from oct_studio.measure.structure import meshes

    space = meshes.Space.of(scan.geometry, scan.shape[1])
    if not space.is_true or scan.geometry.pattern not in ("raster", "radial"):
        raise UserError("A mesh needs a cube or radials of known scale.")
    point_type = np.dtype([("xyz", "<f4", 3), ("rgb", "u1", 3), ("tissue", "u1")])
    all_points, all_faces, count = [], [], 0
    surfaces = labels.surfaces()
    for tissue, (points, quads) in meshes.solids(space, surfaces, meshes.smooth(surfaces, space), 0, False).items():
        used, corners = np.unique(quads[:, [0, 1, 2, 0, 2, 3]].ravel(), return_inverse=True)
        vertices = np.zeros(len(used), point_type)
        vertices["xyz"], vertices["rgb"], vertices["tissue"] = (
            points[used],
            list(bytes.fromhex(COLOURS[tissue][1:])),
            tissue,
        )
        faces = np.zeros(len(corners) // 3, [("sides", "u1"), ("corners", "<i4", 3)])
        faces["sides"], faces["corners"] = 3, corners.reshape(-1, 3) + count
        all_points.append(vertices)
        all_faces.append(faces)
        count += len(used)
    header = [
        *("ply", "format binary_little_endian 1.0", "comment mm", f"element vertex {count}"),
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {name}" for name in ("red", "green", "blue", "tissue")),
        *(f"element face {sum(map(len, all_faces))}", "property list uchar int vertex_indices", "end_header\n"),
    ]
    with replacing(path) as file:
        file.write("\n".join(header).encode() + b"".join(part.tobytes() for part in (*all_points, *all_faces)))
