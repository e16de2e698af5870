"""Cross-validation by person, and the figures for a model's card."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oct_studio.core.progress import Progress, share_of
from oct_studio.learn.public_maps import CIRRUS, TOPCON_WIDE
from oct_studio.measure.statistics import scoring
from oct_studio_plugins.field.model import bounds, error_limits, predict
from oct_studio_plugins.field.networks import FieldModel
from oct_studio_plugins.field.parameters import METHODS
from oct_studio_plugins.field.train.examples import FieldExample

FOLDS = 5
_THIRDS = ("worst", "middle", "best")


def _group(example: FieldExample) -> str:
    return "real maps" if example.source in (CIRRUS, TOPCON_WIDE) else example.source


def cross_validate(
    examples: list[FieldExample], fit: Callable[[list[FieldExample], Progress], FieldModel], progress: Progress
) -> dict[str, np.ndarray]:
    """Each method's predictions for eyes whose people it did not learn from, and the median of those it did."""
    true, groups = np.array([e.field_db for e in examples]), np.array([_group(e) for e in examples])
    held_out = {method: np.full(true.shape, np.nan) for method in ("auto", *METHODS, "median")}
    order = list(zip(groups.tolist(), true[:, 0].tolist(), strict=True))
    for fold, (train, test) in enumerate(scoring.folds([e.person for e in examples], order, FOLDS)):
        model = fit([examples[row] for row in train], share_of(progress, fold, FOLDS))
        for method in ("auto", *METHODS):
            if rows := [row for row in test if method != "map" or examples[row].thickness.polar_um is not None]:
                held_out[method][rows] = predict(model, method, [examples[row].thickness for row in rows])
        for group in set(groups):
            held_out["median"][test[groups[test] == group]] = np.nanmedian(true[train[groups[train] == group]], axis=0)
    return held_out


def figures(examples: list[FieldExample], held_out: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    """For each group of eyes and each method; and for the default method, by thirds of the measured MD."""
    true, groups = np.array([e.field_db for e in examples]), np.array([_group(e) for e in examples])
    people, lines = np.array([e.person for e in examples]), {}
    inside = {method: _inside(examples, held_out[method]) for method in ("auto", *METHODS)}
    for group in dict.fromkeys(groups.tolist()):
        for method, predicted in held_out.items():
            rows = np.flatnonzero((groups == group) & np.isfinite(predicted[:, 0]))
            if len(rows) < FOLDS:
                continue
            what = f"{group}, {len(rows)} eyes held out by person, {method}"
            lines[what] = _errors(true[rows], predicted[rows], people[rows])
            lines[what] += _coverage(inside[method][rows]) if method in inside else ""
            thirds = np.array_split(rows[np.argsort(true[rows, 0])], 3) if method == "auto" else []
            for name, third in zip(_THIRDS, thirds, strict=False):
                what = f"{group}, {method}, {name} third: {len(third)} eyes, MD {true[third[0], 0]:.1f} and up"
                bias = _mean(predicted[third, 0] - true[third, 0], people[third])
                lines[what] = f"bias {bias}{_coverage(inside[method][third])}"
    return [{"what": what, "value": value} for what, value in lines.items()]


def _mean(values_db: np.ndarray, people: np.ndarray) -> str:
    low, high = scoring.interval(scoring.resampled(people, lambda rows: values_db[rows].mean()))
    return f"{values_db.mean():.2f} dB (95% CI {low:.2f} to {high:.2f})"


def _errors(true: np.ndarray, predicted: np.ndarray, people: np.ndarray) -> str:
    errors, r_squared = np.abs(true - predicted), scoring.r_squared(true[:, 0], predicted[:, 0])
    return f"MD error {_mean(errors[:, 0], people)}, R² {r_squared:.2f}; point error {np.nanmean(errors[:, 1:]):.2f} dB"


def _coverage(inside: np.ndarray) -> str:
    return f"; the 90% intervals hold {inside[:, 0].mean():.0%} of MDs and {np.nanmean(inside[:, 1:]):.0%} of points"


def _inside(examples: list[FieldExample], predicted: np.ndarray) -> np.ndarray:
    """`(eye, 53)`: whether each value lies in an interval that was set without its person. NaN if it is unknown."""
    true, people = np.array([e.field_db for e in examples]), [e.person for e in examples]
    inside = np.full(true.shape, np.nan)
    for others, some in scoring.folds(people, people, 100):
        if np.isfinite(predicted[others]).any():
            limits = error_limits(true[others], predicted[others])
            low, high = bounds(predicted[some], limits, [examples[row].thickness for row in some])
            inside[some] = np.where(np.isnan(true[some]), np.nan, (low <= true[some]) & (true[some] <= high))
    return inside
