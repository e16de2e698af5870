"""Many eyes: each one's change, and the comparison of their groups' rates."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from oct_studio.core.errors import UserError
from oct_studio.core.facts import Facts
from oct_studio.core.progress import Progress
from oct_studio.formats.tables import manifest
from oct_studio.measure.rates import Comparison, Followed, compare_rates
from oct_studio_plugins.change.analysis import Model, analyse, load_model
from oct_studio_plugins.change.choices import Choices, owner_of, read_choices
from oct_studio_plugins.change.eyes import Eye, read_eyes
from oct_studio_plugins.change.result import Change, p_text, signed
from oct_studio_plugins.change.series import OTHER_DEVICE, OTHER_EYE, Series


def choices_for(eye: Eye, asked: Choices) -> Choices:
    """What was chosen for it in the window, and on top of that what is asked now."""
    if eye.problems:
        others = len(eye.problems) - 1
        raise UserError(eye.problems[0] + f" ({others} more of this eye's inputs failed.)" * bool(others))
    kept = read_choices(owner_of(*eye.who, eye.first.path))
    return replace(
        kept,
        left_out=kept.left_out + asked.left_out,
        baseline=asked.baseline or kept.baseline,
        pool_devices=kept.pool_devices or asked.pool_devices,
        notes=(*kept.notes, *eye.notes),
    )


def check_one_series(series: Series) -> None:
    """Refuse what only a person can settle."""
    for reason, words in (
        (OTHER_EYE, "does not look like the same eye as {}. Check it, or leave it out with --leave-out."),
        (OTHER_DEVICE, "is from another device than {}. Use --baseline or --leave-out, or else --pool-devices."),
    ):
        if visit := next((visit for visit, why in series.left_out.items() if why == reason), None):
            raise UserError(f"{visit.name} ({visit.date}) {words.format(series.baseline.name)}")


def change_of(eye: Eye, asked: Choices, model: Model) -> Change:
    choices = choices_for(eye, asked)
    change = analyse(eye.visits, choices, model)
    check_one_series(change.series)
    return change


def compare(
    eyes: list[Eye], asked: Choices, model: Model, reference: str = ""
) -> tuple[dict[str, Comparison], list[str]]:
    """The comparison in the annulus and, where there are enough, in the eyes' own regions; and the eyes that failed."""
    followed: dict[str, list[Followed]] = {"annulus": [], "region": []}
    problems, layers = [], set()
    if not any(row.cells.get("group") for eye in eyes for row in eye.rows):
        raise UserError("Give a manifest with a group column, such as healthy and glaucoma.")
    for eye in eyes:
        try:
            if not (eye.group and eye.who[0]):
                raise UserError("It needs a group and a patient's code.")
            change = change_of(eye, asked, model)
        except UserError as error:
            problems.append(f"{eye.first.name}: {str(error).removeprefix(f'{eye.first.name}: ')}")
            continue
        series = change.series
        layers.add(series.baseline.kind == "gcc")
        for name, course in (("annulus", change.annulus), ("region", change.region)):
            if course:
                followed[name].append(
                    Followed(eye.group, eye.who[0], series.years, course.values_um, series.baseline.details.age)
                )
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
        lines.append(f"{measure.capitalize()}: µm a year (95% interval), {adjusted}")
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
    return "\n".join(lines + [caution] * ("region" in comparisons))


def compare_manifest(path: Path, facts: Facts, options: dict[str, Any], progress: Progress) -> str:
    """For the window."""
    eyes = read_eyes(manifest.read(path), facts, options["device"], progress)
    comparisons, problems = compare(eyes, Choices(), load_model(options["model"], options["device"]))
    return "\n".join([as_text(comparisons), *(f"Not used: {problem}" for problem in problems)])
