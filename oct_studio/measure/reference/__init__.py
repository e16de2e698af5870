"""Reference limits: what healthy eyes measure, by age. See docs/methods/workup.md.

A reference is a stack of files, of which the first that has a measure gives its limits. A measure's key is like
`rnfl/3.5/quadrants/level`, `mrw/global` or `gcc/map/macula`.
"""

import json
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError, plain
from oct_studio.core.limits import MAX_TEXT_BYTES
from oct_studio_resources import REFERENCE

#: Every mean is that of an eye of this age and BMO area, as Spectralis states its own.
USUAL_AGE, USUAL_BMO_MM2 = 52.17, 1.781
#: The standard scores of the 5th and the 1st percentile.
Z_5, Z_1 = NormalDist().inv_cdf(0.05), NormalDist().inv_cdf(0.01)

_CIRRUS = ("cirrus-published", "cirrus-simulated")
SHIPPED = {
    "cirrus": (*_CIRRUS, "spectralis-published"),
    "spectralis": ("spectralis-published", "spectralis-clinic", "spectralis-simulated", *_CIRRUS),
    "spectralis-clinic": ("spectralis-clinic", "spectralis-simulated", *_CIRRUS),
}
_VERSION = 1


@dataclass(frozen=True)
class Population:
    """Whose eyes some limits come from. `device` is None where that is not known."""

    name: str
    device: str | None
    ages: tuple[float, float]
    simulated: bool


@dataclass(frozen=True, eq=False)
class Limits:
    """For one eye. A thickness over `scale`, raised to `power`, is normally distributed in healthy eyes."""

    mean: np.ndarray
    sd: np.ndarray
    power: float
    source: Population
    scale: float = 1.0

    def z(self, um: np.ndarray) -> np.ndarray:
        """Standard scores; negative is thin."""
        return np.asarray(((um / self.scale) ** self.power - self.mean) / self.sd)

    def um_at(self, percentile: float) -> np.ndarray:
        level = self.mean + NormalDist().inv_cdf(percentile / 100) * self.sd
        return np.asarray(self.scale * np.maximum(level, 0) ** (1 / self.power))


@dataclass(frozen=True, eq=False)
class Norm:
    """One measure in healthy eyes: arrays of its shape, on the scale of `power`.

    `scale` allows for values that were taken on a circle a little unlike that of their key.
    """

    source: Population
    mean: np.ndarray
    sd: np.ndarray
    per_year: np.ndarray
    per_mm2: np.ndarray | None = None
    power: float = 1.0
    scale: float = 1.0

    def limits(self, age: float | None, bmo_area_mm2: float | None = None, scale: float = 1.0) -> Limits | None:
        """None without an age, or outside the ages of the eyes that it comes from."""
        if age is None or not self.source.ages[0] <= int(age) <= self.source.ages[1]:
            return None
        mean = self.mean + self.per_year * (age - USUAL_AGE)
        if self.per_mm2 is not None and bmo_area_mm2:
            mean = mean + self.per_mm2 * (bmo_area_mm2 - USUAL_BMO_MM2)
        return Limits(mean, self.sd, self.power, self.source, scale * self.scale)


@dataclass(frozen=True, eq=False)
class Reference:
    """`source` is that of its first file."""

    name: str
    source: Population
    norms: dict[str, Norm]


def circle_scale(diameter_mm: float, other_mm: float) -> float:
    """The healthy RNFL on one circle over that on another, as on the three circles of the Spectralis table."""
    return float((diameter_mm / other_mm) ** -0.9)


def percentile_of(z: float) -> float | None:
    return None if np.isnan(z) else 100 * NormalDist().cdf(z)


def colour_of(percentile: float | None) -> str | None:
    """Red below the 1st percentile, yellow below the 5th, else green."""
    if percentile is None:
        return None
    return "red" if percentile < 1 else "yellow" if percentile < 5 else "green"


def choose(name: str, device: str | None = None, has_circles: bool = False) -> Reference:
    """The reference that a setting names. `auto` is the device's own, or else that of the device it is most like.

    Raises:
        UserError: If there is no such reference, or its file is not one.
    """
    if name != "auto":
        return load(name)
    return shipped(device if device in ("cirrus", "spectralis") else "spectralis" if has_circles else "cirrus")


def load(name: str) -> Reference:
    """A shipped reference by its name, or a site's own by its path."""
    if name.lower() in SHIPPED:
        return shipped(name.lower())
    path = Path(name)
    try:
        if not path.is_file():
            raise UserError(f"There is no reference {name!r}. Give a file, or one of: auto, {', '.join(SHIPPED)}.")
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise ValueError("it is too large")
        norms = _norms(path)
        return Reference(source_of(norms).name, source_of(norms), norms)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, StopIteration) as error:
        raise UserError(f"{path.name} is not a reference made by `oct-studio reference` ({plain(error)}).") from error


@cache
def shipped(name: str) -> Reference:
    files = [shipped_file(file) for file in SHIPPED[name]]
    return Reference(name, source_of(files[0]), {key: norm for file in files[::-1] for key, norm in file.items()})


def source_of(norms: dict[str, Norm]) -> Population:
    return next(iter(norms.values())).source


@cache
def shipped_file(name: str) -> dict[str, Norm]:
    return _norms(REFERENCE / f"{name}.json")


def _norms(path: Path) -> dict[str, Norm]:
    record = json.loads(path.read_bytes())
    if record["version"] != _VERSION:
        raise ValueError("it is of another version")
    youngest, oldest = map(float, record["source"]["ages"])
    source = Population(**{**record["source"], "ages": (youngest, oldest)})
    norms = {}
    for key, parts in record["norms"].items():
        power, own_mm = float(parts.pop("power", 1)), parts.pop("circle_mm", None)
        scale = circle_scale(float(key.split("/")[1]), own_mm) if own_mm else 1.0
        norms[key] = Norm(
            source, **{name: np.array(part, np.float32) for name, part in parts.items()}, power=power, scale=scale
        )
    return norms


def as_text(norms: dict[str, Norm]) -> str:
    """The file that holds norms of one source."""

    def record(norm: Norm) -> dict[str, Any]:
        arrays = {name: array for name, array in vars(norm).items() if isinstance(array, np.ndarray)}
        rounded = {name: array.astype(float).round(4 if "per" in name else 3) for name, array in arrays.items()}
        return {"power": norm.power, **{name: np.where(np.isnan(a), None, a).tolist() for name, a in rounded.items()}}  # type: ignore[call-overload]

    source = asdict(source_of(norms))
    whole = {"version": _VERSION, "source": source, "norms": {key: record(norm) for key, norm in norms.items()}}
    return json.dumps(whole, separators=(",", ":")) + "\n"
