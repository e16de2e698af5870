"""Reading visual fields, and their indices."""

import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, OphthalmicVisualFieldStaticPerimetryMeasurementsStorage

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, ThicknessMap
from oct_studio.core.field import POINTS_DEG, SCORED, VisualField
from oct_studio.figures import field as plots
from oct_studio.figures.style import PAPER
from oct_studio.formats.fields import fields_of, read_fields, with_fields
from oct_studio.measure.perimetry import OUTSIDE, analyse, clusters_of, field_for, is_reliable
from oct_studio.measure.perimetry.field_normals import normals

benchmark = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "field_normals.py")))

X, Y = POINTS_DEG["24-2"].T
NASAL_STEP = np.where((X < -8) & (Y > 0) & (Y < 10), -15.0, 0)


def field_with(loss_db, pattern="24-2", **facts):
    threshold = normals(pattern).threshold_db(60) + loss_db
    return VisualField(pattern, threshold, np.full_like(threshold, np.nan), **{"age": 60, **facts})


def exam_of(**details):
    return Exam(maps=[ThicknessMap(np.ones((4, 4)), (6, 6))], details=Details(**details))


def table(folder, *rows):
    (folder / "fields.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    return folder / "fields.csv"


def numbered(prefix, count):
    return [f"{prefix}{i + 1}" for i in range(count)]


def item(**attributes):
    made = Dataset()
    made.update(attributes)
    return made


def test_a_nasal_step_meets_the_local_criteria_and_a_cataract_only_the_general_ones():
    healthy, step, cataract = (analyse(field_with(loss)) for loss in (0, NASAL_STEP, -6))
    assert not any(healthy.criteria.values()) and healthy.vfi == 100 and healthy.hemifield == "within normal limits"
    assert step.hemifield == OUTSIDE and step.criteria["psd"] and 85 < step.vfi < 96
    assert step.pattern_cluster.any() and (NASAL_STEP[step.pattern_cluster] < 0).all()
    assert cataract.md_db == pytest.approx(-6) and cataract.psd_db == pytest.approx(0, abs=1e-6)
    assert cataract.hemifield == "general reduction" and cataract.vfi == 100 and not cataract.pattern_cluster.any()


def test_symmetric_loss_is_outside_normal_limits_and_a_blind_field_has_no_index_left():
    assert analyse(field_with(np.where(X < -10, -20, 0))).hemifield == OUTSIDE
    blind = analyse(replace(field_with(0), threshold_db=np.full(54, -2.0)))
    assert blind.is_severe and blind.vfi == 0


def test_nothing_is_given_without_an_age_and_a_ten_two_has_no_hemifield_test():
    assert analyse(field_with(0, age=None)) is None
    assert analyse(field_with(0, age=None), 80).md_db > 1
    assert analyse(field_with(np.where(Y > 10, np.nan, 0))) is None
    assert set(analyse(field_with(0, "10-2")).criteria) == {"md", "psd", "cluster"}


@pytest.mark.parametrize(
    ("places", "levels", "met"),
    [
        ([(-3, 3), (3, 3), (-9, 9)], (5, 5, 1), True),
        ([(-3, 3), (3, 3), (-9, 9)], (5, 2, 2), True),
        ([(-3, 3), (3, 3), (-9, 9)], (5, 5, 2), False),
        ([(-3, 3), (3, 3), (3, -3)], (1, 1, 1), False),
        ([(-3, 3), (3, 3), (-15, 9)], (1, 1, 1), False),
        ([(-3, 21), (-3, 15), (3, 15)], (1, 1, 1), True),
        ([(-3, 21), (3, 21), (3, 15)], (1, 1, 1), False),
    ],
)
def test_the_cluster_criterion(places, levels, met):
    plot = np.full(54, 100.0)
    for (x, y), level in zip(places, levels, strict=True):
        plot[(x == X) & (y == Y)] = level
    assert clusters_of("24-2", plot).sum() == 3 * met


def test_the_indices_match_the_perimeters_printouts(data):
    errors = benchmark.against_printouts(data)
    assert errors["topcon_wide md_db"][1] < 0.15 and errors["topcon_wide psd_db"][1] < 0.25
    assert errors["cirrus md_db"][1] < 0.7 and errors["topcon_wide vfi"][1] < 2
    fitted = benchmark.fit(benchmark.healthy(data, "24-2"))
    np.testing.assert_allclose(fitted.total_limits_db, normals("24-2").total_limits_db, atol=0.01)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from([52, 54, 68]), st.integers(0, 999), st.sampled_from(["l", "VF.", "THV_"]), st.booleans())
def test_a_left_eye_reads_the_same_in_either_order(tmp_path_factory, count, seed, prefix, printed):
    pattern = "10-2" if count == 68 else "24-2"
    kept = SCORED[pattern] if count == 52 else np.arange(count)
    values, (x, y) = np.random.default_rng(seed).integers(0, 36, count), POINTS_DEG[pattern][kept].T
    listed = np.concatenate([values[y == row][::-1] for row in np.unique(y)[::-1]]) if printed else values
    order, folder = "printed" if printed else "right-eye", tmp_path_factory.mktemp("order")
    (by_column,) = read_fields(table(folder, ["Eye", *numbered(prefix, count)], ["left", *listed]), None, order)
    rows = zip(-x if printed else x, y, values, strict=True)
    (by_point,) = read_fields(table(folder, ["x", "y", "threshold"], *rows), "OS", order)
    for field in (by_column, by_point):
        assert (field.pattern, field.eye) == (pattern, "OS") and field.threshold_db[kept].tolist() == values.tolist()


def test_the_point_order_is_never_guessed_and_a_wrong_one_is_caught(tmp_path):
    path = table(tmp_path, numbered("td", 54), ["" if i in (25, 34) else 0 for i in range(54)])
    for eye, order, words in ((None, None, "which eye"), ("OS", None, "point-order"), ("OS", "printed", "blind spot")):
        with pytest.raises(UserError, match=words):
            read_fields(path, eye, order)


def test_rates_and_unseen_points_are_read_as_printouts_spell_them(tmp_path):
    header = ["Patient ID", "Date", "FL", "FP (%)", "FN", *numbered("s", 54)]
    rows = [["a", "3 May 2021", "2/16", 25, "4%", "<0", *[30] * 53], ["a", "2022-05-03", "0/0", 1, "N/A", *[30] * 54]]
    first, second = read_fields(table(tmp_path, ["Clinic export"], header, *rows), "OD")
    assert (first.fixation_losses, first.false_positives, first.false_negatives) == (0.125, 0.25, 0.04)
    assert first.threshold_db[0] < 0 and first.date == "2021-05-03" and second.fixation_losses is None
    assert (is_reliable(first), is_reliable(second), is_reliable(field_with(0))) == (False, True, None)
    assert VisualField.from_record(first.record).record == first.record


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([["a", "b"], [1, 2]], "no columns"),
        ([numbered("l", 61), [30] * 61], "61 points"),
        ([numbered("l", 54), ["x"] * 54], "not a number"),
        ([numbered("l", 54), [300] * 54], "between"),
        ([numbered("l", 54), [30] * 56], "more cells"),
        ([["fp", *numbered("l", 54)], [1, *[30] * 54]], "1% or 100%"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, rows, words):
    with pytest.raises(UserError, match=words):
        read_fields(table(tmp_path, *rows), "OD")


@pytest.mark.parametrize("side", ["R", "L"])
def test_dicom_points_are_placed_by_their_coordinates(tmp_path, side):
    points = [
        item(
            VisualFieldTestPointXCoordinate=float(x if side == "R" else -x),
            VisualFieldTestPointYCoordinate=float(y),
            StimulusResults="NOT SEEN" if loss else "SEEN",
            SensitivityValue=0.0 if loss else 30.0,
            VisualFieldTestPointNormalsSequence=[item(AgeCorrectedSensitivityDeviationValue=float(loss))],
        )
        for x, y, loss in zip(X, Y, NASAL_STEP, strict=True)
    ]
    file = item(
        SOPClassUID=OphthalmicVisualFieldStaticPerimetryMeasurementsStorage,
        SOPInstanceUID="1.2.3",
        MeasurementLaterality=side,
        PatientBirthDate="19600601",
        StudyDate="20200101",
        VisualFieldTestPointSequence=points[::-1],
        FixationSequence=[item(FixationCheckedQuantity=10, PatientNotProperlyFixatedQuantity=1)],
        VisualFieldCatchTrialSequence=[item(FalsePositivesEstimate=3.0)],
        ResultsNormalsSequence=[item(GlobalDeviationFromNormal=-1.5)],
    )
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.save_as(tmp_path / "field", enforce_file_format=True)
    (field,) = read_fields(tmp_path / "field")
    assert np.array_equal(field.deviation_db, NASAL_STEP) and np.array_equal(field.threshold_db < 0, NASAL_STEP < 0)
    assert (field.eye, field.age, field.printed) == ("OD" if side == "R" else "OS", 59, {"md_db": -1.5})
    assert (field.fixation_losses, field.false_positives, field.false_negatives) == (0.1, 0.03, None)


def test_only_the_exams_own_tests_are_attached_and_the_nearest_reliable_one_is_used():
    exam = exam_of(eye="OS", patient="a", date="2020-06-01")
    dates = {"2019-01-01": 0, "2020-05-01": 0, "2020-06-01": 0.5, "2021-01-01": 0}
    own = [field_with(0, eye="OS", patient="a", date=date, false_positives=rate) for date, rate in dates.items()]
    others = [field_with(0, eye="OD", patient="a"), field_with(0, eye="OS", patient="b")]
    exam = with_fields(with_fields(exam, own[:2]), fields_of(exam, own + others))
    assert len(exam.fields) == 4 and field_for(exam).date == "2020-05-01" and field_for(exam, "10-2") is None
    earlier = field_with(0, age=None, date="2018-06-01")
    assert field_for(replace(exam_of(age=70, date="2020-06-01"), fields=[earlier])).age == pytest.approx(68, abs=0.01)
    with pytest.raises(UserError, match="of OD"):
        with_fields(exam, others[:1])
    with pytest.raises(UserError, match="several patients"):
        fields_of(exam_of(eye="OS"), others)


@pytest.mark.parametrize(("eye", "nasal"), [("OD", -1), ("OS", 1)])
def test_a_superior_nasal_step_is_drawn_on_each_eyes_nasal_side(eye, nasal):
    numbers, grey = Figure().subplots(2)
    plots.draw_numbers(numbers, "24-2", NASAL_STEP, eye, PAPER)
    lost = np.array([text.get_position() for text in numbers.texts if text.get_text() == "-15"])
    assert len(lost) == 7 and (lost * (nasal, 1) > 0).all()
    plots.draw_grey_scale(grey, "24-2", 30 + NASAL_STEP, eye, PAPER)
    image = grey.images[0].get_array()
    row, column = np.unravel_index(image.argmin(), image.shape)
    assert row > 60 and (column - 60) * nasal > 0
