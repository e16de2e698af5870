import numpy as np
import pytest

from oct_studio.core.errors import UserError
from oct_studio.core.field import BLIND_SPOT
from oct_studio.learn.public_maps import public_eyes


def test_every_public_eye_has_its_own_person_and_a_field_that_agrees_with_its_printed_md(data):
    eyes = public_eyes(data)
    assert len({eye.person for eye in eyes}) == len(eyes) == 20
    assert {(len(eye.exam.maps), eye.rnfl.size_mm) for eye in eyes} == {(1, (6, 6)), (2, (12, 9))}
    for eye in eyes:
        assert np.flatnonzero(np.isnan(eye.field.deviation_db)).tolist() == BLIND_SPOT
        assert np.nanmean(eye.field.deviation_db) == pytest.approx(eye.md_db, abs=2)


def test_a_folder_without_the_maps_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"fields\.csv"):
        public_eyes(tmp_path)
