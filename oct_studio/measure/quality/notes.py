"""Sentences that say why a work-up lacks a number or a colour."""

from oct_studio.core.exam import Details
from oct_studio.measure.reference import Population
from oct_studio.measure.structure.measured_scan import device_of
from oct_studio.measure.structure.profile import Profile
from oct_studio.measure.structure.sectors import Ring


def of_circle(profile: Profile) -> str | None:
    """Why a circle that was drawn lacks its mean or a quadrant."""
    is_named = profile.knows_superior and profile.knows_temporal
    if profile.global_um is None or (is_named and None in profile.quadrants_um.values()):
        return f"{1 - profile.measured_share:.0%} of the circle is an artifact, ungradable or outside the scan."
    if profile.knows_superior:
        return None if is_named else "The eye is unknown."
    return (
        "Which way is superior is unknown." if profile.knows_temporal else "The eye or the scan's direction is unknown."
    )


def is_of_device(source: Population, details: Details) -> bool:
    """Whether some limits are those of the exam's own device, or of no device in particular."""
    return source.device in (None, device_of(details))


def of_reference(source: Population, details: Details, rnfl: Ring | None) -> str | None:
    """Why there are no colours, or why they should be read with care."""
    if details.age is None:
        return "The age is unknown, so nothing is compared with a reference."
    youngest, oldest = source.ages
    if not youngest <= int(details.age) <= oldest:
        return f"The reference covers ages {youngest:g} to {oldest:g}, and gives no colours outside them."
    if rnfl and rnfl.standard_mm is None:
        return "There are no limits for a circle of unknown or unusual size."
    if not is_of_device(source, details):
        whose = "may not be" if details.device is None else "are not"
        return f"These limits {whose} this device's. Devices differ by several µm."
    return None
