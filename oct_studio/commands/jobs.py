"""The jobs of our own commands on one exam: `info`, `convert`, `measure` and `compare`."""

from dataclasses import replace
from functools import partial
from typing import Any

from oct_studio import api, exports
from oct_studio.core.errors import UserError
from oct_studio.core.exam import WORKING_SET, Exam
from oct_studio.core.progress import Progress
from oct_studio.core.records import to_plain
from oct_studio.measure.settings import Settings
from oct_studio.pipeline.prepare import ensure_labels, prepare
from oct_studio.pipeline.tasks import Job, Outcome, identity_of
from oct_studio.plugin import registry

#: The keys of `measure` that a short table leaves out.
_DETAILED_KEYS = (
    *("percentiles", "colours", "reference_sources", "corrected_share", "missing_share", "etdrs_um", "gcc_circle_um"),
    *("circles", "standard_circles", "cup_plane", "lamina_plane", "axis_origin"),
    *("foveal_um", "scan_mean_um"),
)


def job_of(command: str) -> Job:
    """One of our own jobs, or a plugin's."""
    return _OWN.get(command) or Job.of(registry.find(command))


def _info(exam: Exam, settings: Settings, options: dict[str, Any], progress: Progress) -> Outcome:
    return Outcome(api.info(exam))


def _convert(exam: Exam, settings: Settings, options: dict[str, Any], progress: Progress) -> Outcome:
    what: exports.What = options.get("what") or "pixels"
    if options.get("labels"):
        api.import_labels(exam, options["labels"], options.get("tissues"))
    elif options.get("tissues"):
        raise UserError("--tissues explains a mask. Give that with --labels.")
    elif what == "labels" and not all(scan.default_set for scan in exam.scans):
        ensure_labels(exam, settings, progress)
    if what == "map":
        export = partial(exports.write_layer_map, prepare(exam, settings, progress), options.get("layer"))
    else:
        chosen = exam if options.get("scan") is None else _only_scan(exam, options["scan"])
        export = partial(exports.export_only_scan, chosen, what, label_set=settings.label_set)
    return Outcome(api.info(exam), lambda: exam, export)


def _measure(exam: Exam, settings: Settings, options: dict[str, Any], progress: Progress) -> Outcome:
    from oct_studio.measure.record import record_of

    workup = api.measure(exam, model=options.get("model", ""), progress=progress, **vars(settings))
    export = partial(exports.write_layer_map, workup, options.get("layer"))
    return Outcome(identity_of(exam) | to_plain(record_of(workup, options.get("profile"))), lambda: exam, export)


def _compare(exam: Exam, settings: Settings, options: dict[str, Any], progress: Progress) -> Outcome:
    exam.check_has_scans()
    if len(exam.scans) > 1 and options.get("scan") is None:
        raise UserError(f"It has {len(exam.scans)} scans. Choose one with --scan N.")
    exam, names = _only_scan(exam, 1 if options.get("scan") is None else options["scan"]), options["label_sets"]
    if set(names) - exam.scans[0].label_sets.keys() == {WORKING_SET}:
        ensure_labels(exam, replace(settings, label_set=WORKING_SET), progress)
    return Outcome(
        {
            **identity_of(exam),
            **dict(zip(("first", "second"), names, strict=True)),
            "unit": "um" if exam.scans[0].geometry.axial_um else "px",
            **{tissue.name.lower(): agreement for tissue, agreement in api.compare(exam, *names).items()},
            "boundaries": api.compare_boundaries(exam, *names),
        }
    )


def _only_scan(exam: Exam, number: int) -> Exam:
    if not 1 <= number <= max(len(exam.scans), 1):
        raise UserError(f"It has no scan {number}. They count from 1, and it has {len(exam.scans)}.")
    return replace(exam, scans=exam.scans[number - 1 : number])


_OWN = {
    "info": Job("Info", _info),
    "convert": Job("Convert", _convert, files=("labels", "tissues"), single=("labels",), chooses_layer=True),
    "measure": Job(
        "Measure", _measure, measures=True, files=("model",), long_columns=_DETAILED_KEYS, chooses_layer=True
    ),
    "compare": Job("Compare", _compare, measures=True),
}
