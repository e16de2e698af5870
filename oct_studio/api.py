"""The jobs of the command line, as plain functions.

Arrays are `(bscan, depth, ascan)`, with the vitreous at depth 0, and thicknesses are in µm. A job stores its result on
the exam, and raises `UserError` for bad input. Its `options` are its command's flags, such as `model`, `device`,
`circle_mm` and `reference`. A `progress` callback gets the share that is done and a message.
"""

import importlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from oct_studio import exports
from oct_studio.core import edits
from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import WORKING_SET, Details, Exam, Scan
from oct_studio.core.facts import Facts, complete, facts_of, origins_of
from oct_studio.core.field import VisualField
from oct_studio.core.labels import LabelSet
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.core.tissues import Tissue
from oct_studio.formats import label_files
from oct_studio.formats.fields.points import PointOrder
from oct_studio.formats.store import document
from oct_studio.formats.tables.manifest import Row
from oct_studio.learn.cards import CARD, Card
from oct_studio.measure.settings import Device, Settings
from oct_studio.pipeline.eye_tables import EyeTables
from oct_studio.pipeline.jobs import run_plugin, split_options
from oct_studio.pipeline.prepare import check_reference, prepare
from oct_studio.pipeline.study import Study
from oct_studio.plugin import registry
from oct_studio.plugin.contract import Result, Training

if TYPE_CHECKING:
    from oct_studio.measure.structure.comparison import Agreement, BoundaryAgreement
    from oct_studio.measure.workup import Workup

    Measurements = Workup

__all__ = [
    "Change",
    "Details",
    "Exam",
    "Facts",
    "Measurements",
    "Tissue",
    "UserError",
    "Workup",
    "change",
    "classify",
    "compare",
    "compare_boundaries",
    "enhance",
    "export",
    "field",
    "fill",
    "import_labels",
    "info",
    "load",
    "measure",
    "patient",
    "report",
    "run",
    "run_series",
    "save",
    "segment",
    "spread",
    "train",
]


def __getattr__(name: str) -> Any:
    """The code that measures is imported only when it is wanted, so that `info` answers quickly."""
    if name in ("Workup", "Measurements"):  # They are one class.
        return importlib.import_module("oct_studio.measure.workup").Workup
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def load(path: str | PathLike[str], facts: Facts | None = None, override: bool = False) -> Exam:
    """Read an exam file, a scan, a map or a folder of B-scans, with any unsaved edits from the window.

    Args:
        path: Of a file with several exams, `FILE#2` is the second.
        facts: What the file does not say, such as its scale in µm or its eye.
        override: Whether `facts` win over what the file does say.
    """
    facts = facts or Facts()
    return complete(document.load(Path(path), facts), facts, override)


def save(exam: Exam, path: str | PathLike[str], force: bool = False) -> None:
    """Write an exam file.

    Args:
        path: It must end in `.h5`.
        force: Whether an existing file may be replaced. Its hand work is merged in; if that cannot be done, or the
            file has changed since `exam` was read from it, it is refused.
    """
    path = Path(path)
    if path.suffix.lower() != ".h5":
        raise UserError(f"An exam file's name must end in .h5, unlike {path.name}.")
    document.write_exam(exam, _free(path, force))


def export(
    exam: Exam,
    what: exports.What,
    path: str | PathLike[str],
    label_set: str | None = None,
    force: bool = False,
    layer: str | None = None,
) -> Path:
    """Write a part of an exam in the format of the path's suffix.

    Args:
        what: The first scan's `pixels`, `labels` or `enhanced` picture, or a thickness `map` in µm.
        label_set: The labels to write or to map, unless they are the usual ones.
        force: Whether an existing file may be replaced.
        layer: Of a map: `rnfl` by default.

    Returns:
        The path written. PNGs of several B-scans go into a folder.
    """
    target = _free(path, force)
    if what == "map":
        return exports.write_layer_map(measure(exam, label_set), layer, target)
    return exports.export(exam, what, target, label_set)


def _free(path: str | PathLike[str], force: bool) -> Path:
    if Path(path).exists() and not force:
        raise UserError(f"{path} exists. Use force=True to replace it.")
    return Path(path)


def import_labels(exam: Exam, path: str | PathLike[str], tissues: str | PathLike[str] | None = None) -> LabelSet:
    """Make a mask or a boundary table the first scan's working labels, and return them. Hand edits are never replaced.

    Args:
        path: A mask in the scan's shape, or a table of boundaries in pixels.
        tissues: A table of each value in the mask and its tissue, unless the mask uses `Tissue`'s numbers.
    """
    exam.check_has_scans()
    if (earlier := exam.scans[0].label_sets.get(WORKING_SET)) and earlier.has_own_work:
        raise UserError("Its labels hold hand edits, which importing would replace.")
    try:
        labels = label_files.read(Path(path), exam.scans[0], Path(tissues) if tissues else None)
    except (UserError, OSError, ValueError) as error:
        raise UserError(f"{Path(path).name}: {plain(error)}") from error
    if earlier:
        labels.keep_withheld(earlier)
    exam.scans[0].label_sets[WORKING_SET] = labels
    return labels


def info(exam: Exam) -> dict[str, Any]:
    """What is known of an exam. `shape` and `spacing_um` are those of its first scan or map."""
    facts = facts_of(exam)
    if exam.scans:
        shape, spacing = exam.scans[0].shape, exam.scans[0].geometry.spacing_um
    else:
        shape, (column_um, row_um) = exam.maps[0].values.shape, exam.maps[0].unit_um
        spacing = (row_um, None, column_um)
    return {
        "kind": "scan" if exam.scans else "map",
        "shape": list(shape),
        "spacing_um": list(spacing),
        **{name: getattr(facts, name) for name in ("eye", "pattern", "patient", "age", "date")},
        "device": exam.details.device,
        "device_quality": exam.details.device_quality,
        "device_quality_scale": exam.details.device_quality_scale,
        "notes": list(exam.details.notes),
        "simulated": exam.details.simulated,
        "scans": [{"shape": list(s.shape), "label_sets": list(s.label_sets)} for s in exam.scans],
        "origins": origins_of(exam),
    }


def run(plugin_id: str, exam: Exam, progress: Progress = quiet, **options: Any) -> Result:
    """Run any plugin on one exam, in this process, and store its result on the exam.

    Args:
        plugin_id: The name of its command.
        options: Its parameters, and the measurement settings.

    Returns:
        Its `Result`: `record` is a dataclass, and `values` what `--json` prints.
    """
    plugin = registry.find(plugin_id)
    result = run_plugin(plugin, exam, *split_options(plugin, options), progress)
    if edit := result.edit(plugin.title, exam):
        edits.apply(exam, edit)
    return result


def run_series(
    plugin_id: str, exams: Sequence[Exam], progress: Progress = quiet, tables: EyeTables | None = None, **options: Any
) -> list[Result]:
    """Run a plugin whose scope is an eye or a cohort, in this process.

    Args:
        exams: Of any patients, in any order.
        tables: Fields and sectors for the eyes.
        options: The plugin's parameters and the measurement settings, named as the command's flags are.

    Returns:
        A result for each eye, in the order in which they first appear, or one for the cohort.
    """
    plugin = registry.find(plugin_id)
    if plugin.scope == "exam":
        raise UserError(f"{plugin.title} works on one exam at a time.")
    settings, own = split_options(plugin, options)
    study = Study.of_exams(exams, settings)
    subjects: list[Any] = study.eyes(tables=tables) if plugin.scope == "eye" else [study]
    return [plugin.run(one, own, share_of(progress, number, len(subjects))) for number, one in enumerate(subjects)]


def segment(
    exam: Exam, model: str | PathLike[str] = "", device: Device = "auto", progress: Progress = quiet
) -> LabelSet:
    """Label the tissues of every scan of the exam, keeping hand edits.

    Args:
        model: A shipped model's name, or a model's folder. By default, the adopted one.
        device: `auto`, `cpu`, `cuda` or `mps`.

    Returns:
        The first scan's own labels, not a copy. Their `volume` has a `Tissue` number for each pixel.
    """
    run("segment", exam, progress, model=str(model), device=device)
    return exam.scans[0].label_sets[WORKING_SET]


def enhance(
    exam: Exam, model: str | PathLike[str] = "", device: Device = "auto", progress: Progress = quiet
) -> np.ndarray:
    """Give every scan of the exam an enhanced picture, beside its raw pixels. It takes what `segment` takes.

    Returns:
        The first scan's, as uint8 in its shape.
    """
    return run("enhance", exam, progress, model=str(model), device=device).enhanced[0].pixels


def measure(
    exam: Exam,
    label_set: str | None = None,
    model: str | PathLike[str] = "",
    device: Device = "auto",
    progress: Progress = quiet,
    **choices: Any,
) -> "Workup":
    """Measure the RNFL, the rim and the macula. Scans without RNFL labels are segmented first.

    Args:
        label_set: The labels to measure, such as `Device`, unless they are the usual ones.
        model: Segment anew with this model.
        choices: The other fields of `Settings`, such as `circle_mm`, `axis`, `reference` and `magnify`.

    Returns:
        The work-up. A value that cannot be given is None, and `note` says why.
    """
    settings = Settings(label_set=label_set or "", device=device, **choices)
    if exam.scans and model and not label_set:
        check_reference(settings)
        segment(exam, model, device, progress)
    return prepare(exam, settings, progress)


def spread(exam: Exam, boundary: str = "corrected", **options: Any) -> int:
    """Carry boundary corrections to the B-scans between the corrected ones. Returns how many followed.

    Args:
        boundary: One boundary's name, or `corrected` for all that were drawn.
    """
    return int(run("spread", exam, boundary=boundary, **options).values["bscans"])


def compare(exam: Exam, first: str, second: str) -> dict[Tissue, "Agreement"]:
    """Dice and differences in thickness, by tissue, between two named label sets of the first scan.

    Differences are `first` less `second`: in µm or, without an axial scale, in pixels.
    """
    from oct_studio.measure.structure import comparison

    return comparison.compare(*_two_sets(exam, first, second))


def compare_boundaries(exam: Exam, first: str, second: str) -> dict[str, "BoundaryAgreement"]:
    """Differences in depth for each boundary that two label sets of the first scan share, by its table name."""
    from oct_studio.measure.structure import comparison

    return comparison.compare_boundaries(*_two_sets(exam, first, second))


def _two_sets(exam: Exam, first: str, second: str) -> tuple[Scan, LabelSet, LabelSet]:
    exam.check_has_scans()
    sets = exam.scans[0].label_sets
    if not {first, second} <= sets.keys():
        raise UserError(f"Its label sets are: {', '.join(sets) or 'none'}.")
    return exam.scans[0], sets[first], sets[second]


def fill(exam: Exam, **options: Any) -> np.ndarray:
    """The thickness map with its artifacts filled: `(rows, columns)` in µm. The exam's own map stays as it is."""
    return np.asarray(run("fill", exam, **options).map)


def classify(exam: Exam, **options: Any) -> dict[str, Any]:
    """What the command prints: the `probability` of glaucoma, from 0 to 1, the `regions` that drove it, and more."""
    return run("classify", exam, **options).values


def field(exam: Exam, **options: Any) -> dict[str, Any]:
    """What the command prints: the predicted `md_db`, the 52 `td_db` in right-eye order, their intervals, and more."""
    return run("field", exam, **options).values


def report(exam: Exam, path: str | PathLike[str], force: bool = False, **options: Any) -> Path:
    """Write the one-page report: a `.pdf`, or a `.dcm` that is filed under the source's patient and study."""
    if Path(path).suffix.lower() not in (".pdf", ".dcm"):
        raise UserError(f"A report's name must end in .pdf or .dcm, unlike {Path(path).name}.")
    target, is_signed = _free(path, force), bool(options.get("signed_by", "").strip())
    return exports.write_report(run("report", exam, **options).pdf or b"", exam, target, is_signed)


class Change(Protocol):
    """`record` is what the command prints, and `map_um` the change map."""

    progressing: bool | None
    p_value: float | None
    record: dict[str, Any]
    map_um: np.ndarray


def change(exams: Sequence[Exam], **options: Any) -> Change:
    """Whether and where an eye is thinning.

    Args:
        exams: One eye's dated exams, in any order. The patient record beside their files is applied.
        options: The command's flags, such as `baseline` and `leave_out`, and `progress`.
    """
    for fact in ("patient", "eye"):
        if len({patient_key(getattr(exam.details, fact)) for exam in exams}) != 1:
            raise UserError(f"These exams are of different {fact}s, or there are none, so they are not one series.")
    change: Change = run_series("change", exams, **options)[0].record
    return change


def patient(
    exams: Sequence[Exam],
    fields: Sequence[VisualField | str | PathLike[str]] = (),
    sectors: Sequence[str | PathLike[str]] = (),
    point_order: PointOrder | None = None,
    pdf: str | PathLike[str] | None = None,
    force: bool = False,
    **options: Any,
) -> list[Any]:
    """Whether each eye is getting worse, in structure or function, and how fast.

    Args:
        exams: Dated exams of any eyes; there may be none. The patient record beside their files is applied.
        fields: Visual fields, or their tables and DICOM files. They are matched by patient and eye.
        sectors: Tables of sectors, matched likewise.
        point_order: Of a left eye in a table of fields.
        pdf: Where to write the report of both eyes, if they are one patient's. Only `force` replaces a file.
        options: As for `change`, and the report's `patient_name`, `comment` and `signed_by`.

    Returns:
        An `oct_studio_plugins.patient.result.EyeOverview` for each eye. Its `record` is what the command prints.
    """
    tests = tuple(one for one in fields if isinstance(one, VisualField))
    files = tuple(Path(one) for one in fields if not isinstance(one, VisualField))
    tables = EyeTables(files, tuple(map(Path, sectors)), point_order, tests=tests)
    target = None if pdf is None else _free(pdf, force)
    results = run_series("patient", exams, tables=tables, **options)
    if target:
        patients = {patient_key(result.values["patient"]) for result in results}
        if len(patients) != 1 or (len(results) > 1 and patients == {""}):
            raise UserError("A report is of one patient, and both eyes' exams must have their code.")
        exports.write_pdf(results[0].pdf or b"", target)
    return [result.record for result in results]


def train(
    task: str,
    exams: Sequence[Exam],
    output: str | PathLike[str],
    force: bool = False,
    progress: Progress = quiet,
    **options: Any,
) -> Card:
    """Make a model, and return its card.

    Args:
        task: The id of a plugin that has a model, such as `segment`.
        exams: To learn from.
        output: The model's folder. One that holds a model is replaced only with `force`.
        options: Such as `minutes`, and the `model` to start from.
    """
    _free(Path(output) / CARD, force)
    rows = [Row(f"exam {number + 1}", Path()) for number in range(len(exams))]
    return registry.find(task).train(Training.of(Path(output), exams=exams, rows=rows, **options), progress)
