"""The simulator's views agree with its truth, and with each other."""

from dataclasses import replace

import numpy as np
import pytest

from oct_studio import clinic, simulate
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam
from oct_studio.core.tissues import Tissue
from oct_studio.formats.store import exam_file
from oct_studio.measure.structure import profile
from oct_studio.measure.workup import Workup
from oct_studio.simulate import (
    TRUTH,
    Flaws,
    MapNoise,
    Pose,
    field_of,
    fields,
    follow,
    make_eye,
    map_eye,
    scan_eye,
    simulate_exams,
    true_deviation_db,
    truth,
)
from oct_studio.simulate.noise import RING_DEG

SMALL = (12, 96)
NO_NOISE = MapNoise().times(0)


def wedge_eye(side, hemisphere="inferior"):
    return make_eye(25, "glaucoma", side=side, age=60, severity=0.4, defect="wedge", hemisphere=hemisphere)


def test_a_seed_gives_one_scan_and_another_speckle_seed_changes_only_the_pixels():
    first, again, retest = (scan_eye(make_eye(1), size=SMALL, speckle_seed=seed) for seed in (0, 0, 1))
    assert np.array_equal(first.pixels, again.pixels)
    assert np.mean(first.pixels != retest.pixels) > 0.8
    assert np.array_equal(first.label_sets[TRUTH].volume, retest.label_sets[TRUTH].volume)


def test_a_left_eye_is_the_mirror_of_a_right_one_with_the_fovea_temporal():
    right, left = wedge_eye("OD"), wedge_eye("OS")
    assert right.fovea_mm[0] < -3 and left.fovea_mm[0] > 3
    np.testing.assert_allclose(map_eye(right).true_um, map_eye(left).true_um[:, ::-1], atol=1.5)


@pytest.mark.parametrize("look", simulate.LOOKS)
@pytest.mark.parametrize("pattern", simulate.PATTERNS)
def test_labels_hold_the_true_thickness_where_the_geometry_says(pattern, look):
    eye = wedge_eye("OS" if len(pattern) % 2 else "OD")
    scan = scan_eye(eye, pattern, look, size=(3, 80))
    geometry, labels = scan.geometry, scan.label_sets[TRUTH]
    points_mm = (geometry.points - simulate.to_units(eye, (0, 0), pattern, look)) * geometry.unit_um / 1000
    for layer, tissue in (("rnfl", Tissue.RNFL), ("gcc", Tissue.GCC)):
        error = labels.thickness_px(tissue) * geometry.axial_um - truth.thickness_um(eye, points_mm, layer)
        assert np.isfinite(error).mean() > 0.5
        assert np.nanmax(np.abs(error)) < geometry.axial_um + 1
    assert geometry.pattern == {"radial": "radial", "radial-circles": "radial", "circle": "circle"}.get(
        pattern, "raster"
    )


@pytest.mark.parametrize("side", ["OD", "OS"])
def test_an_inferior_wedge_shows_in_cube_circle_and_map_and_in_the_superior_field(side):
    eye = wedge_eye(side)
    true = truth.circle_um(eye)
    lost = truth.circle_um(make_eye(25, side=side, age=60)) - true
    assert 270 < lost.argmax() < 330 and lost.max() > 40
    scans = scan_eye(eye, size=(90, 110), look="spectralis"), scan_eye(eye, "circle")
    profiles = [Workup(Exam([scan], Details(side))).profile for scan in scans]
    for found in (*profiles, Workup(Exam([], Details(side), maps=[map_eye(eye, noise=NO_NOISE).measured])).profile):
        for name, middle in profile.QUADRANTS_DEG.items():
            assert found.quadrants_um[name] == pytest.approx(np.roll(true, 45 - middle)[:90].mean(), abs=1.5)
    deviation, upper = true_deviation_db(eye), fields.POINTS_DEG["24-2"][:, 1] > 0
    assert deviation[upper].min() < -6 and deviation[~upper].min() > -2.5


def test_macular_damage_thins_its_own_ganglion_cells_and_lowers_the_central_field():
    eye = make_eye(4, "glaucoma", age=60, severity=0.3, defect="macular", hemisphere="inferior")
    healthy = make_eye(4, age=60)
    lost = map_eye(healthy, "macula", "gcc").true_um - map_eye(eye, "macula", "gcc").true_um
    assert np.nanmean(lost[110:160]) > 8 + np.nanmean(lost[40:90])
    deviation = true_deviation_db(eye, "10-2")
    assert deviation[:34].mean() < deviation[34:].mean() - 2


def test_worse_glaucoma_thins_the_rim_deepens_the_cup_and_stops_at_a_floor():
    eyes = [make_eye(3, age=60), *(make_eye(3, "glaucoma", age=60, severity=s) for s in (0.5, 1))]
    rnfl = [truth.circle_um(eye).mean() for eye in eyes]
    rims = [truth.rim_width_um(eye, truth.ANGLES_DEG[::15]).mean() for eye in eyes]
    cups = []
    for eye in eyes:
        labels = scan_eye(eye, "radial", "spectralis", size=(1, 100)).label_sets[TRUTH]
        cups.append(np.nanmax(labels.surfaces()[0, 0]) - labels.bmo[0, :, 1].mean())
    assert rnfl[0] > rnfl[1] > rnfl[2] > 30 and rnfl[2] < 60
    assert rims[0] > rims[1] > rims[2] > 0
    assert cups[0] < cups[1] < cups[2]
    assert true_deviation_db(eyes[2]).mean() < -20


def test_bmo_landmarks_lie_on_the_true_opening_and_atrophy_ends_the_rpe_before_it():
    eye = make_eye(2, side="OS")
    eye = replace(eye, disc=replace(eye.disc, atrophy_mm=0 * eye.disc.atrophy_mm + 0.3))
    scan = scan_eye(eye, "radial", "spectralis", size=(6, 300))
    labels, step_mm = scan.label_sets[TRUTH], scan.geometry.lateral_um() / 1000
    radii_mm = np.abs(labels.bmo[..., 0] - 150) * step_mm
    assert np.pi * np.mean(radii_mm**2) == pytest.approx(truth.bmo_area_mm2(eye), rel=0.03)
    without_rpe_mm = (labels.thickness_px(Tissue.RPE) == 0).sum(axis=1) * step_mm
    np.testing.assert_allclose(without_rpe_mm - radii_mm.sum(axis=1), 0.6 / eye.magnification, atol=0.05)
    ilm = labels.surfaces()[:, None, 0]
    across, down = np.arange(300) + 0.5 - labels.bmo[..., :1], ilm - labels.bmo[..., 1:]
    rims = np.hypot(across * 1000 * step_mm, down * scan.geometry.axial_um).min(axis=-1)
    assert rims.mean() == pytest.approx(truth.rim_width_um(eye, np.arange(12) * 30.0).mean(), rel=0.02)


def test_training_scans_are_ordered_and_varied_and_look_like_their_labels():
    seen, thinnest, ungradable, landmarks, contrasts = set(), np.inf, 0, 0, []
    for seed in range(40):
        scan = simulate.training_scan(seed, 2)
        labels = scan.label_sets[TRUTH]
        assert (np.diff(labels.volume.astype(np.int8), axis=1) >= 0).all()
        assert scan.geometry.axial_um and scan.geometry.lateral_um(0) == pytest.approx(scan.geometry.lateral_um(1))
        seen |= set(np.unique(labels.volume).tolist())
        ungradable += not labels.gradable.all()
        landmarks += np.isfinite(labels.bmo).all()
        if labels.gradable.mean() > 0.9:
            thinnest = min(thinnest, np.nanmedian(labels.thickness_px(Tissue.RNFL)))
            grey = {t: scan.pixels[labels.volume == t].mean() for t in (Tissue.VITREOUS, Tissue.GCC, Tissue.RPE)}
            contrasts.append(np.diff(list(grey.values())))
    assert seen == set(range(1, 9))
    assert thinnest <= 6 and 4 <= ungradable <= 25 and landmarks >= 8
    assert np.min(contrasts) > 10


def test_blinks_and_folds_are_ungradable_and_weak_signal_is_only_dim():
    def scanned(**flaws):
        scan = scan_eye(make_eye(1), "macula", "topcon", size=(40, 48), flaws=Flaws(**flaws))
        return scan.pixels, scan.label_sets[TRUTH]

    clean, labels = scanned()
    assert labels.gradable.all()
    pixels, blinked = scanned(blinks=1)
    lost = (blinked.volume == Tissue.RPE) & ~blinked.gradable[:, None]
    assert 0.005 < 1 - blinked.gradable.mean() < 0.1
    assert pixels[lost].mean() < 0.4 * clean[labels.volume == Tissue.RPE].mean()
    pixels, folded = scanned(fold_um=100)
    assert not folded.gradable.all() and not folded.gradable[folded.volume[:, 0] != Tissue.VITREOUS].any()
    pixels, weak = scanned(weak_db=6)
    assert (
        weak.gradable.all()
        and pixels[weak.volume == Tissue.RPE].mean() < clean[labels.volume == Tissue.RPE].mean() - 20
    )


def test_a_saccade_moves_the_later_bscans_and_a_floater_casts_a_shadow():
    def rnfl_and_shade(**flaws):
        scan = scan_eye(make_eye(1), look="spectralis", size=(30, 64), flaws=Flaws(**flaws), seed=1)
        return scan.label_sets[TRUTH].thickness_px(Tissue.RNFL), scan.pixels.mean(axis=1)

    rnfl, shade = rnfl_and_shade()
    moved = np.abs(rnfl_and_shade(saccades=1)[0] - rnfl).mean(axis=1)
    assert moved[0] < 0.6 < moved[-1]
    assert (rnfl_and_shade(floaters=1)[1] / shade).min() < 0.7


@pytest.mark.parametrize(
    ("disease", "tissue"),
    [("cysts", Tissue.RETINA), ("schisis", Tissue.RETINA), ("membrane", Tissue.RETINA), ("drusen", Tissue.RPE)],
)
def test_other_diseases_swell_their_own_tissue_and_leave_the_rnfl(disease, tissue):
    plain, ill = (
        scan_eye(make_eye(6, diseases=diseases), "macula", "spectralis", size=SMALL).label_sets[TRUTH]
        for diseases in ((), (disease,))
    )
    assert np.nanmax(ill.thickness_px(tissue) - plain.thickness_px(tissue)) >= 6
    assert np.nanmax(np.abs(ill.thickness_px(Tissue.RNFL) - plain.thickness_px(Tissue.RNFL))) <= 1


def test_the_localizer_shows_the_vessels_that_shade_the_scan():
    eye, pose = make_eye(2, side="OS"), Pose((0.3, -0.2), 4)
    scan = scan_eye(eye, size=(40, 120), pose=pose)
    x, y = np.moveaxis(scan.geometry.points.astype(int), -1, 0)
    rpe = scan.label_sets[TRUTH].volume == Tissue.RPE
    outside = rpe.sum(axis=1) > 8
    shine = (scan.pixels * rpe).sum(axis=1)[outside] / rpe.sum(axis=1)[outside]
    posed, unposed = (simulate.localizer(eye, pose=p)[y, x][outside] for p in (pose, None))
    assert np.corrcoef(posed, shine)[0, 1] > 0.3 + np.corrcoef(unposed, shine)[0, 1]
    assert simulate.localizer(eye, look="rtvue") is None


def test_a_pose_moves_the_disc_and_turns_the_map_anticlockwise():
    eye = make_eye(2, side="OD")
    made = map_eye(eye, pose=Pose((0.3, -0.6)), shape=(150, 200))
    np.testing.assert_allclose(made.disc_centre, (110, 60))
    np.testing.assert_allclose(np.argwhere(np.isnan(made.true_um)).mean(axis=0) + 0.5, (60, 110), atol=1)
    turned = map_eye(eye, pose=Pose(rotation_deg=90)).true_um
    assert np.nanmean(np.abs(turned - np.rot90(map_eye(eye).true_um))) < 0.05


@pytest.mark.parametrize("failure", simulate.FAILURES)
def test_a_failure_changes_exactly_the_pixels_it_reports(failure):
    eye = make_eye(8)
    clean, spoilt = map_eye(eye, "wide"), map_eye(eye, "wide", failures=(failure,))
    assert not clean.failed.any() and np.nanmin(clean.measured.values) > 0
    change = np.nan_to_num(np.abs(spoilt.measured.values - clean.measured.values))
    assert np.array_equal(change > 0, spoilt.failed)
    assert 0.001 < spoilt.failed.mean() < 0.4 and change.max() > 10


def test_the_layers_of_one_visit_share_a_blink():
    rnfl, gcc = (map_eye(make_eye(8), "wide", layer, failures=("blink",)) for layer in ("rnfl", "gcc"))
    assert rnfl.failed.any() and np.array_equal(rnfl.failed, gcc.failed)


def test_map_noise_is_shared_and_correlated():
    eye = make_eye(9)
    errors = np.array([map_eye(eye, seed=seed, shape=(100, 100)).measured.values for seed in range(30)])
    errors = (errors - errors.mean(axis=0))[:, :30]
    near, far = (np.corrcoef(errors[..., :-lag].ravel(), errors[..., lag:].ravel())[0, 1] for lag in (1, 80))
    assert near > 0.8 and 0.1 < far < 0.6


@pytest.mark.parametrize(
    ("course", "options", "summary", "expected"),
    [
        ("stable", {}, np.max, 0),
        ("ageing", {"ageing_um_per_year": 0.5}, np.mean, 0.5),
        ("diffuse", {"ageing_um_per_year": 0, "loss_um_per_year": 2}, np.mean, 2),
        ("local", {"ageing_um_per_year": 0, "loss_um_per_year": 5}, np.max, 5),
    ],
)
def test_a_series_loses_what_it_was_told_to(course, options, summary, expected):
    rates = []
    for seed in range(8):
        visits = follow(make_eye(seed), course, 4, 3, **options)
        rates.append(summary(truth.circle_um(visits[0].eye) - truth.circle_um(visits[-1].eye)) / 3)
        assert len({visit.pose for visit in visits}) == 4
    assert np.mean(rates) == pytest.approx(expected, rel=0.12)


def test_healthy_fields_centre_on_normal_and_have_a_blind_spot():
    tests = [field_of(make_eye(seed)) for seed in range(60)]
    assert abs(np.nanmean([test.deviation_db for test in tests])) < 0.4
    assert np.mean([test.threshold_db[34] for test in tests]) < 6
    assert np.flatnonzero(np.isnan(tests[0].deviation_db)).tolist() == fields.BLIND_SPOT
    assert field_of(make_eye(0), "10-2").threshold_db.shape == (68,)


def test_field_points_lie_on_the_bundles_that_garway_heath_traced():
    """The 52 points' angles at the disc (Garway-Heath et al. 2000), which the model was not fitted to."""
    published = [268, 262, 252, 245, 264, 274, 281, 275, 260, 246, 271, 285, 291, 296, 298, 283, 253, 229]
    published += [278, 287, 291, 298, 312, 329, 318, 218, 83, 76, 68, 55, 34, 11, 13, 167]
    published += [85, 78, 66, 56, 48, 60, 95, 136, 88, 81, 77, 80, 93, 112, 93, 95, 100, 108]
    points = np.delete(fields.POINTS_DEG["24-2"], fields.BLIND_SPOT, axis=0)
    angles = [
        RING_DEG[fields.retina_under(eye, points).bundle] + eye.fovea_angle_deg for eye in map(make_eye, range(30))
    ]
    assert np.median(np.abs(np.median(angles, axis=0) - published)) < 10


def test_a_simulated_series_is_one_marked_patient_on_successive_dates():
    exams = dict(simulate_exams("series", "glaucoma", 2, 5, pattern="wide", visits=3))
    details = [exam.details for exam in exams.values()]
    assert len(exams) == 6 and len({(d.patient, d.eye) for d in details}) == 2
    assert all(d.simulated for d in details) and details[0].date < details[1].date < details[2].date
    assert details[0].age == simulate.cohort_eye("glaucoma", 5, 0).age
    assert [m.layer for m in next(iter(exams.values())).maps] == ["rnfl", "gcc"]


def test_a_simulated_scan_survives_the_exam_file(tmp_path):
    ((stem, exam),) = simulate_exams("scan", "healthy", 1, 0, pattern="circle", look="topcon")
    path = tmp_path / f"{stem}.h5"
    exam_file.write(exam, path)
    loaded, _ = exam_file.read(path)
    assert loaded.details == exam.details and loaded.scans[0].geometry == exam.scans[0].geometry
    assert np.array_equal(loaded.localizer, exam.localizer) and len(loaded.fields) == 2


@pytest.mark.parametrize(
    "call",
    [
        lambda: simulate_exams("map", "healthy", 1, 0, pattern="radial"),
        lambda: simulate_exams("scan", "healthy", 0, 0),
        lambda: simulate_exams("scan", "healthy", 1, -1),
        lambda: simulate_exams("scan", "healthy", 1, 0, look="other"),
        lambda: simulate_exams("series", "healthy", 1, 0, visits=1),
        lambda: make_eye(0, "healthy", severity=0.5),
        lambda: make_eye(0, "glaucoma", defect="other"),
        lambda: map_eye(make_eye(0), failures=("other",)),
    ],
)
def test_bad_arguments_are_refused_at_once(call):
    with pytest.raises(UserError):
        call()


def test_the_demo_clinic_has_a_healthy_eye_a_flawed_wedge_and_a_progressing_series():
    healthy, wedge, first, last = (clinic.make_exam(clinic.TITLES[i]) for i in (0, 1, 2, -1))
    profiles = [Workup(exam).profile for exam in (healthy, wedge, first, last)]
    assert healthy.scans[0].shape == (200, 1024, 200) and 88 < profiles[0].global_um < 105
    assert 0.9 < profiles[1].measured_share < 1 and np.nanmin(wedge.fields[0].deviation_db[:27]) < -8
    assert first.details.patient == last.details.patient != healthy.details.patient
    assert profiles[3].quadrants_um["S"] < profiles[2].quadrants_um["S"] - 12
