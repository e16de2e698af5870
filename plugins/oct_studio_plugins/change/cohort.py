"""Many eyes: the comparison of their groups' rates."""

from contextlib import suppress

from oct_studio.core.errors import UserError
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress, share_of
from oct_studio.measure.progression.wording import p_text, signed
from oct_studio.measure.rates import Comparison, Followed, compare_rates
from oct_studio.pipeline.study import EyeSeries, Study
from oct_studio_plugins.change.job import run
from oct_studio_plugins.change.parameters import Parameters
from oct_studio_plugins.change.result import PLACE_NAMES


def group_of(eye: EyeSeries) -> str:
    """What the manifest's `group` column says of it."""
    groups = {row.cells.get("group", "").casefold() for row in eye.rows} - {""}
    if len(groups) > 1:
        raise UserError(f"Its rows are in several groups: {', '.join(sorted(groups))}.")
    return min(groups, default="")


def compare(
    study: Study, parameters: Parameters, reference: str, progress: Progress
) -> tuple[dict[str, Comparison], list[str]]:
    """The comparison in the annulus and, where there are enough, in the eyes' own regions; and the eyes that failed."""
    if not any(row.cells.get("group") for row in study.rows):
        raise UserError("Give a manifest with a group column, such as healthy and glaucoma.")
    followed: dict[str, list[Followed]] = {"annulus": [], "region": []}
    eyes, problems, layers = study.eyes(), [], set()
    for number, eye in enumerate(eyes):
        try:
            if not ((group := group_of(eye)) and eye.patient):
                raise UserError("It needs a group and a patient's code.")
            change = run(eye, parameters, share_of(progress, number, len(eyes))).record
        except UserError as error:
            problems.append(f"{eye.first.name}: {str(error).removeprefix(f'{eye.first.name}: ')}")
            continue
        series = change.series
        layers.add(series.baseline.layer)
        for name, course in (("annulus", change.annulus), ("region", change.region)):
            if course:
                person, age = patient_key(eye.patient), series.baseline.details.age
                followed[name].append(Followed(group, person, series.years, course.values_um, age))
    if len(layers) > 1:
        raise UserError("Some of these eyes have RNFL and others GCL+IPL. Compare one layer at a time.")
    try:
        comparisons = {"annulus": compare_rates(followed["annulus"], reference.casefold())}
    except UserError as error:
        raise UserError(" ".join([str(error), *problems[:1]])) from error
    with suppress(UserError):
        comparisons["region"] = compare_rates(followed["region"], comparisons["annulus"].groups[0].name)
    return comparisons, problems


def as_text(comparisons: dict[str, Comparison]) -> str:
    lines = []
    for measure, comparison in comparisons.items():
        adjusted = "adjusted for age" if comparison.adjusted_for_age else "not adjusted for age"
        lines.append(f"{PLACE_NAMES[measure]}: µm a year (95% interval), {adjusted}")
        for group in comparison.groups:
            rate = "{} ({} to {})".format(
                *(signed(v, 2) for v in (group.slope_um_per_year, *group.interval_um_per_year))
            )
            line = f"  {group.name}: {rate}, {group.eyes} eyes of {group.people} people"
            if group.difference_um_per_year is not None and group.p_value is not None:
                apart = signed(group.difference_um_per_year, 2)
                line += f"; {apart} against {comparison.groups[0].name}, {p_text(group.p_value)}"
            lines.append(line)
    caution = "A region is chosen because it fell, so its rate overstates the loss in every group."
    return "\n".join([*lines, caution] if "region" in comparisons else lines)
