"""What a plugin found in an exam, kept with that exam."""

import base64
import io
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.limits import MAX_FINDING_BYTES
from oct_studio.core.records import Record, from_plain

#: The finding that holds what a user has marked on a map, as an artifact or as tissue.
ARTIFACT_MARKS = "fill_painted"


@dataclass(frozen=True, eq=False)
class Finding:
    """Values that JSON can hold, and small arrays such as maps. Neither is changed once the finding is made.

    `basis`, from `header.basis`, names what it was worked out from, so that `header.is_stale` can tell when that has
    changed. It is empty for what no edit outdates, such as a user's own choices.
    """

    values: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    basis: str = ""
    summary: str = ""

    def read(self, kind: type[Record]) -> Record:
        """The values as the dataclass that they were made from."""
        return from_plain(kind, self.values)

    @cached_property
    def record(self) -> dict[str, Any]:
        return {
            "values": self.values,
            "basis": self.basis,
            "summary": self.summary,
            "arrays": {k: _text(a) for k, a in self.arrays.items()},
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Finding":
        made = cls(
            record["values"],
            {name: _array(text) for name, text in record["arrays"].items()},
            record["basis"],
            record.get("summary", ""),
        )
        vars(made)["record"] = {"summary": "", **record}
        return made


def _text(array: np.ndarray) -> str:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    if file.tell() > MAX_FINDING_BYTES:
        raise UserError(f"This result is too large to keep: the limit is {MAX_FINDING_BYTES // 2**20} MB an array.")
    return base64.b64encode(zlib.compress(file.getbuffer(), 1)).decode()


def _array(text: str) -> np.ndarray:
    data = zlib.decompressobj().decompress(base64.b64decode(text), MAX_FINDING_BYTES)
    return np.asarray(np.load(io.BytesIO(data), allow_pickle=False))
