"""What we write, as other libraries read it, and labels that come in from outside."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK
from PIL import Image

from makers import layered, small_exam
from oct_studio import api
from oct_studio.api import Facts, Tissue, UserError
from oct_studio.core.exam import WORKING_SET, Exam, Scan
from oct_studio.core.facts import complete, facts_of
from oct_studio.simulate import make_eye, scan_eye


@pytest.fixture
def exam():
    made = complete(small_exam(), Facts(eye="OS", first_bscan="inferior", patient="Secret-7", date="2020-02-03"))
    made.scans[0].label_sets[WORKING_SET] = layered(rnfl_px=np.arange(5)[:, None] + np.arange(70) // 10 + 2)
    return made


def labels_of(exam):
    return exam.scans[0].label_sets[WORKING_SET]


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd"])
def test_scale_and_orientation_survive_and_another_library_agrees(exam, tmp_path, suffix):
    path = api.export(exam, "labels", tmp_path / f"a.{suffix}")
    image = SimpleITK.ReadImage(path)
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(image), labels_of(exam).volume)
    # Left, posterior, superior: A-scans run to the viewer's right, and these B-scans upwards.
    assert image.TransformIndexToPhysicalPoint((1, 1, 1)) == pytest.approx((0.012, 0.004, 0.05))
    expected = replace(facts_of(exam), patient=None, date=None).known
    assert facts_of(api.load(path)).known == pytest.approx(expected) and b"Secret" not in path.read_bytes()


def test_an_unknown_scale_stays_unknown(tmp_path):
    bare = complete(Exam([Scan.bare(small_exam().scans[0].pixels)]), Facts(lateral_um=12))
    for name in ("é.nii.gz", "é.nrrd"):
        assert api.info(api.load(api.export(bare, "pixels", tmp_path / name)))["spacing_um"] == pytest.approx(
            [None, None, 12]
        )


@pytest.mark.parametrize("suffix", ["npy", "nii.gz", "nrrd", "tif", "png", "csv"])
def test_labels_go_out_and_come_back_as_reviewed(command, exam, tmp_path, suffix):
    api.save(exam, tmp_path / "a.h5")
    np.save(tmp_path / "scan.npy", exam.scans[0].pixels)
    _, (written,), _ = command("convert", tmp_path / "a.h5", "--what", "labels", "-o", tmp_path / f"labels.{suffix}")
    assert command("convert", tmp_path / "scan.npy", "--labels", written["output"], "-o", tmp_path / "b.h5")[0] == 0
    back = labels_of(api.load(tmp_path / "b.h5"))
    np.testing.assert_array_equal(back.volume, labels_of(exam).volume)
    assert back.reviewed.all()


@pytest.mark.parametrize("suffix", ["npy", "csv", "tif"])
def test_a_map_goes_out_with_its_gaps(exam, tmp_path, suffix):
    labels_of(exam).gradable[0] = False
    path = api.export(exam, "map", tmp_path / f"a.{suffix}")
    values = api.load(path, Facts(size_mm=(1, 1))).maps[0].values
    assert np.isnan(values[-1]).all() and values[0, [0, -1]].tolist() == [24, 48]


def test_meshes_are_closed_solids_of_the_right_volume(exam, tmp_path):
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOPLY import vtkPLYReader

    reader = vtkPLYReader()
    reader.SetFileName(str(api.export(exam, "labels", tmp_path / "a.ply")))
    reader.Update()
    points = vtk_to_numpy(reader.GetOutput().GetPoints().GetData())
    corners = points[vtk_to_numpy(reader.GetOutput().GetPolys().GetConnectivityArray()).reshape(-1, 3)]
    height_mm = np.mean([labels_of(exam).thickness_px(t).mean() for t in range(2, 8)]) * 6 * 0.004
    assert np.linalg.det(corners).sum() / 6 == pytest.approx(69 * 0.012 * 4 * 0.05 * height_mm, rel=0.01)


def test_a_real_mask_with_its_table(data, tmp_path):
    rows = {
        26: "RNFL",
        51: "GCL+IPL",
        77: "gcc",
        102: "Other retina",
        128: 4,
        153: 4,
        179: 4,
        204: "RPE",
        230: "choroid",
        255: "rnfl",
    }
    (tmp_path / "t.csv").write_text("Value;Tissue\n" + "\n".join(f"{value};{name}" for value, name in rows.items()))
    exam, mask = api.load(data / "peripapillary/val/img/9_R_00.png"), data / "peripapillary/val/mask/9_R_00.png"
    with pytest.raises(UserError, match="value 26"):
        api.import_labels(exam, mask)
    rnfl = api.import_labels(exam, mask, tmp_path / "t.csv").thickness_px(Tissue.RNFL)[0]
    assert rnfl[300] == (np.array(Image.open(mask))[:, 300] == 26).sum() > 0


def test_a_palette_mask_gives_its_indices_and_a_wrong_size_is_refused(tmp_path):
    exam, picture = small_exam((1, 96, 70)), Image.fromarray(layered().volume[0])
    picture.putpalette([(37 * i) % 256 for i in range(768)])
    picture.save(tmp_path / "mask.png")
    np.testing.assert_array_equal(api.import_labels(exam, tmp_path / "mask.png").volume, layered().volume[:1])
    with pytest.raises(UserError, match="1 x 96 x 70, but the scan is 5 x 96 x 70"):
        api.import_labels(small_exam(), tmp_path / "mask.png")


def test_one_file_of_labels_is_not_put_on_several_scans(command, tmp_path):
    for name in "ab":
        np.save(tmp_path / name, layered().volume)
    scans = sorted(tmp_path.iterdir())
    code, _, err = command("convert", *scans, "--labels", scans[0], "-o", tmp_path / "out")
    assert code == 1 and "single input" in err


@pytest.mark.parametrize("words", [("measure",), ("convert", "--what", "map")])
@pytest.mark.parametrize(("layer", "tissue"), [("gcc", api.Tissue.GCC), ("choroid", api.Tissue.CHOROID)])
def test_the_map_is_of_the_layer_that_was_asked_for(command, tmp_path, words, layer, tissue):
    scan = scan_eye(make_eye(1), "macula", size=(24, 64))
    api.save(api.Exam([scan]), tmp_path / "cube.h5")
    assert command(*words, tmp_path / "cube.h5", "--layer", layer, "-o", tmp_path / "m.npy")[0] == 0
    expected_um = np.nanmean(scan.label_sets[scan.default_set].thickness_px(tissue)) * scan.geometry.axial_um
    assert np.nanmean(np.load(tmp_path / "m.npy")) == pytest.approx(expected_um, rel=0.02)
