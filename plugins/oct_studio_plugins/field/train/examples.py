"""Eyes to learn from: the public sets, simulated eyes and sector tables."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from oct_studio.core.field import SCORED
from oct_studio.core.progress import Progress
from oct_studio.formats.tables import read_records
from oct_studio.learn.public_maps import public_eyes
from oct_studio.measure.fundus_map import FundusMap
from oct_studio.measure.perimetry.field_normals import normal_db
from oct_studio.measure.structure.profile import SCHEMES, NoProfile
from oct_studio.pipeline.prepare import prepare
from oct_studio.simulate import make_eye, map_eye, true_deviation_db
from oct_studio.simulate.damage import LEAST_SURVIVAL
from oct_studio.simulate.maps import draw_failures
from oct_studio_plugins.field import inputs
from oct_studio_plugins.field.inputs import Thickness

LEI, SIMULATED = "tables/lei_sfd", "simulated eyes"
#: Clinic eyes with a normal RNFL see this much less than healthy volunteers.
_CLINIC_DB = -1.5
#: The share of eyes that are taken past the simulator's own range of severity.
_NEARLY_BLIND = 0.05
#: Far from the seeds that users and tests try first.
_FIRST_SEED = 7_000_000


@dataclass(frozen=True, eq=False)
class FieldExample:
    """`field_db` is the mean deviation, then the 52 total deviations."""

    thickness: Thickness
    field_db: np.ndarray
    person: str
    source: str


def outputs(total_db: np.ndarray, md_db: float | None = None) -> np.ndarray:
    """Without a perimeter's mean deviation, it is the plain mean."""
    return np.append(total_db.mean() if md_db is None else md_db, total_db).astype(np.float32)


def lei_examples(data: Path) -> list[FieldExample]:
    """The last visits, which alone are drawn from real eyes."""
    return [
        FieldExample(
            inputs.of_sectors([float(row[f"oct_{name.lower()}"]) for name in SCHEMES["sectors"]], device="Spectralis"),
            outputs(np.array([float(row[f"td_{point}"]) for point in range(1, 53)])),
            f"lei-{row['person']}",
            LEI,
        )
        for row in read_records(data / LEI / "reliable.csv", "person")
        if row["visit"] == "10"
    ]


def map_examples(data: Path) -> list[FieldExample]:
    return [
        FieldExample(
            inputs.of_workup(prepare(eye.exam)),
            outputs(eye.field.deviation_db[SCORED["24-2"]], eye.md_db),
            eye.person,
            eye.source,
        )
        for eye in public_eyes(data)
    ]


def simulated_examples(count: int, progress: Progress) -> list[FieldExample]:
    """Disc and wide maps, some with failures. Devices differ most in what they leave of a dead RNFL."""
    examples = []
    for seed in range(_FIRST_SEED, _FIRST_SEED + count):
        progress((seed - _FIRST_SEED) / count, "Simulating eyes")
        rng = np.random.default_rng([seed, 1])
        eye, is_wide = make_eye(seed, "healthy" if rng.random() < 0.1 else "glaucoma"), rng.random() < 0.45
        if is_wide or rng.random() < 0.25:
            eye = replace(eye, floor_um=rng.uniform(18, 45))
        if rng.random() < _NEARLY_BLIND:
            eye = replace(eye, survival=np.maximum(eye.survival * 10 ** -rng.uniform(2, 3.5), LEAST_SURVIVAL))
        pattern, shape = ("wide", (108, 144)) if is_wide else ("disc", (100, 100))
        made = map_eye(eye, pattern, failures=draw_failures(rng), shape=shape)  # type: ignore[arg-type]
        x, y = made.disc_centre + rng.normal(0, 1, 2)
        total = np.maximum(true_deviation_db(eye) + _CLINIC_DB, -2 - normal_db("24-2", eye.age))[SCORED["24-2"]]
        try:
            thickness = inputs.of_map(FundusMap.from_map(replace(made.measured, disc_centre=(x, y)), eye.side))
        except NoProfile:
            continue
        examples.append(FieldExample(thickness, outputs(total), str(seed), SIMULATED))
    return examples
