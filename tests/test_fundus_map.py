"""A map is read at the same tissue whatever its eye, pixel size and landmarks."""

import numpy as np
import pytest

from oct_studio.core.exam import Details, Exam, ThicknessMap
from oct_studio.measure.fundus_map import USUAL_FOVEA_MM, FundusMap, Landmark, polar_mm
from oct_studio.measure.workup import Workup


def sloping(eye, disc=(40.0, 21.0), fovea=None):
    """60 x 45 pixels of 100 x 150 µm. It reads 100 at the disc, 2 more each mm temporally and 7 more superiorly."""
    rows, columns = np.indices((45, 60)) + 0.5
    temporal = (columns - disc[0]) * (0.1 if eye == "OS" else -0.1)
    values = 100 + 2 * temporal + 7 * (disc[1] - rows) * 0.15
    return FundusMap.from_map(ThicknessMap(values, (6, 6.75), "rnfl", disc, fovea), eye)


@pytest.mark.parametrize("eye", ["OD", "OS"])
def test_points_are_temporal_and_superior_in_either_eye(eye):
    assert sloping(eye).sample(polar_mm(1.5, np.array([0, 90, 180, 270]))) == pytest.approx([103, 110.5, 97, 89.5])
    assert np.isnan(sloping(eye).sample(np.array([0, 4.0])))


@pytest.mark.parametrize("seed", range(8))
def test_a_turned_and_scaled_frame_puts_the_fovea_where_it_is_asked(seed):
    random = np.random.default_rng(seed)
    disc, fovea = map(tuple, random.uniform(0, 45, (2, 2)))
    fundus = sloping(["OD", "OS"][seed % 2], disc, fovea)
    angle, distance = random.uniform(-30, 30), random.uniform(3, 6)
    frame = fundus.frame("disc", angle, distance)
    assert frame.to_mm(fovea) == pytest.approx(polar_mm(distance, angle))
    assert fundus.sample(fundus.points_mm(frame), frame) == pytest.approx(fundus.thickness_um, rel=1e-5)


def test_a_missing_landmark_is_assumed_from_the_other():
    disc_only = sloping("OS")
    assert disc_only.fovea.origin == "assumed"
    assert disc_only.fovea_mm == pytest.approx(USUAL_FOVEA_MM)
    fovea_only = disc_only.with_landmarks(None, Landmark(disc_only.fovea.pixel), "OS")
    assert fovea_only.disc.pixel == pytest.approx(disc_only.disc.pixel)
    assert not fovea_only.shows(fovea_only.disc)


@pytest.mark.parametrize("eye", ["OD", "OS"])
def test_a_real_wide_map_shows_its_landmarks_and_its_eye(data, eye):
    values = np.load(data / "maps/topcon_wide/OCT001_rnfl.npy")[:, :: 1 if eye == "OD" else -1]
    fundus = Workup(Exam(details=Details(), maps=[ThicknessMap(values, (12, 9))])).fundus_map()
    assert (fundus.eye, fundus.eye_origin) == (eye, "found")
    assert (fundus.disc.origin, fundus.fovea.origin) == ("found", "found")
    assert fundus.fovea_mm == pytest.approx(USUAL_FOVEA_MM, abs=0.7)
