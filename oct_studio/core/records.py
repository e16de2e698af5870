"""The one serializer: typed results to and from the plain data that `--json`, tables and exam files hold."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from oct_studio.core.errors import UserError, plain

Record = TypeVar("Record")


def to_plain(value: Any) -> Any:
    """Convert a result to what JSON can hold.

    Args:
        value: A dataclass, mapping, sequence, NumPy array or scalar, nested to any depth.

    Returns:
        Dicts, lists, text, numbers and None. NaN and infinity become None, and any other object its text.
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {to_plain(key): to_plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(part) for part in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def from_plain(kind: type[Record], data: Any) -> Record:
    """Rebuild a dataclass from what `to_plain` gave, checking every field's type. Unknown keys are ignored.

    Raises:
        UserError: If the data does not fit. The message names the field.
    """
    import msgspec

    try:
        return msgspec.convert(data, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(plain(error)) from error
