"""What a plugin found in an exam, kept with that exam."""

import base64
import hashlib
import io
import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.limits import MAX_FINDING_BYTES
from oct_studio.core.records import Record, from_plain, to_plain

#: The finding that holds what a user has marked on a map, as an artifact or as tissue.
ARTIFACT_MARKS = "fill_painted"
#: The finding that holds a photograph of the disc, and the start of the name of a label set's `forms.Form`.
PHOTOGRAPH, FORM_OF = "disc photograph", "form of "


@dataclass(frozen=True, eq=False)
class Finding:
    """A result that is saved with its exam. It is not changed once it is made.

    Attributes:
        values: Numbers, text, lists and dicts. NumPy values are saved as Python's.
        arrays: Maps and other small arrays, of at most 64 MB each.
        basis: Names what it was worked out from, so that `current_findings` can tell when that has changed.
            `make_finding` sets it. It is empty for what no edit outdates, such as a user's own choices.
        summary: One line for the report.
    """

    values: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    basis: str = ""
    summary: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "arrays", {name: np.asarray(array) for name, array in self.arrays.items()})
        for name, array in self.arrays.items():
            if array.dtype.kind in "OVT":
                raise UserError(f"A result's array must hold plain numbers or text, unlike {name}.")
            if array.nbytes > MAX_FINDING_BYTES:
                limit = MAX_FINDING_BYTES // 2**20
                raise UserError(f"This result is too large to keep: the limit is {limit} MB an array.")

    def read(self, kind: type[Record]) -> Record:
        """The values as the dataclass that they were made from."""
        return from_plain(kind, self.values)

    @cached_property
    def record(self) -> dict[str, Any]:
        """As plain data. Each array is only named, by a `key` that its content decides."""
        try:
            values = json.loads(json.dumps(self.values))
        except TypeError:
            values = json.loads(json.dumps(to_plain(self.values)))
        arrays = {
            name: {
                "key": hashlib.sha256(array.tobytes()).hexdigest()[:32],
                "dtype": array.dtype.str,
                "shape": [*array.shape],
            }
            for name, array in self.arrays.items()
        }
        return {"values": values, "basis": self.basis, "summary": self.summary, "arrays": arrays}

    @property
    def arrays_by_key(self) -> dict[str, np.ndarray]:
        """What must be stored beside the `record`."""
        return {self.record["arrays"][name]["key"]: array for name, array in self.arrays.items() if array.size}

    @classmethod
    def from_record(cls, record: dict[str, Any], stored: Callable[[str], bytes]) -> "Finding":
        """`stored` gives the bytes of an array by its key."""
        arrays = {name: _array(about, stored) for name, about in record["arrays"].items()}
        return cls(record["values"], arrays, record["basis"], record.get("summary", ""))

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Finding) and json.dumps(self.record) == json.dumps(other.record))

    def __hash__(self) -> int:
        return hash(self.basis)


def _array(about: dict[str, Any] | str, stored: Callable[[str], bytes]) -> np.ndarray:
    if isinstance(about, str):  # Exam format 2, and journal formats 2 and 3, hold the array itself in base64.
        data = zlib.decompressobj().decompress(base64.b64decode(about), MAX_FINDING_BYTES)
        return np.asarray(np.load(io.BytesIO(data), allow_pickle=False))
    data = stored(about["key"]) if all(about["shape"]) else b""
    return np.frombuffer(data, about["dtype"]).reshape(about["shape"]).copy()
