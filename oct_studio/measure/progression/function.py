"""Is this eye's visual field getting worse?"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from oct_studio.core.field import VisualField
from oct_studio.core.patient import EyeRecord
from oct_studio.measure import perimetry
from oct_studio.measure.perimetry import Analysis


@dataclass(frozen=True, eq=False)
class FieldTest:
    """A visual field, and where it came from: `name`, `path` and `number` are as in `ScanSummary`."""

    field: VisualField
    name: str = ""
    path: str = ""
    number: int | None = None

    @property
    def key(self) -> str:
        """Its date and a checksum of its values, by which the patient record names it."""
        values = self.field.threshold_db.tobytes() + self.field.deviation_db.tobytes()
        return f"{self.field.date} {zlib.crc32(values):08x}"


@dataclass(frozen=True, eq=False)
class Function:
    analyses: dict[FieldTest, Analysis]
    p_value: float | None = None
    event: int = 0


def assess_function(tests: Sequence[FieldTest], record: EyeRecord) -> Function:
    usable = (test for test in tests if test.field.pattern == "24-2" and perimetry.is_reliable(test.field) is not False)
    return Function({test: analysis for test in usable if (analysis := perimetry.analyse(test.field))})
