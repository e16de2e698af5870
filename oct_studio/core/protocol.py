"""A grading study's protocol: its own labels, its form, and who grades what."""

import re
from dataclasses import dataclass
from typing import Literal

from oct_studio.core.errors import UserError
from oct_studio.core.extras import Key

Answer = str | float
MAX_LABELS, MAX_QUESTIONS, MAX_TEXT = 32, 100, 2000
_MENU_KEYS = "C E F H I R S V"
#: How far graders may differ before a label is disputed, unless the protocol says. See `Label`.
_USUAL_LIMITS = {"boundary": 12.0, "region": 0.5, "outline": 0.5, "point": 0.0}


class ProtocolError(UserError):
    """`field` names the setting that is wrong, so that a reader can give its line."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


def _require(holds: object, field: str, message: str) -> None:
    if not holds:
        raise ProtocolError(message, field)


def _check_id(text: str) -> None:
    is_plain = re.fullmatch("[a-z][a-z0-9_]{0,39}", text)
    _require(is_plain, "id", f"An id is a small letter and up to 39 more, digits or underscores, unlike {text!r}.")


def id_for(name: str, taken: set[str]) -> str:
    """An id for a new label or question of this name."""
    stem = re.sub("[^a-z0-9]+", "_", name.lower()).lstrip("_0123456789")[:32].rstrip("_") or "item"
    return next(free for free in (stem, *(f"{stem}_{n}" for n in range(2, len(taken) + 3))) if free not in taken)


@dataclass(frozen=True)
class Label:
    """Something that graders mark besides the tissues.

    Attributes:
        id: What its marks are stored under, and its columns named after. It stays when `name` changes.
        kind: A line across B-scans, a region or points in them, or outlines on a picture of the fundus.
        limit: Graders disagree if their boundaries lie more µm apart in a B-scan's worst tenth, if their regions or
            outlines have a lower Dice, or if their counts of points differ by more.
    """

    id: str
    name: str
    kind: Literal["boundary", "region", "point", "outline"]
    colour: str = "#7dff8a"
    limit: float | None = None

    def __post_init__(self) -> None:
        _check_id(self.id)
        _require(0 < len(self.name.strip()) <= 60, "name", "A label needs a name of at most 60 characters.")
        _require(re.fullmatch("#[0-9a-fA-F]{6}", self.colour), "colour", 'A colour is written like "#ff8800".')
        most = 1 if self.kind in ("region", "outline") else 10_000
        _require(0 <= (self.limit or 0) <= most, "limit", f"The limit of a {self.kind} is from 0 to {most}.")

    @property
    def key(self) -> Key:
        return Key(self.kind, self.id)

    @property
    def tolerance(self) -> float:
        return _USUAL_LIMITS[self.kind] if self.limit is None else self.limit


@dataclass(frozen=True)
class Question:
    """One field of the form.

    Attributes:
        per: Whether it is answered once, or for each B-scan.
        keys: A letter or digit for each of the `choices`, which with Alt gives that answer.
        ordered: Whether the choices are grades, from least to most. Kappa is then weighted.
        limit: By how many grades, or by how much, two answers may differ without a dispute.
    """

    id: str
    text: str
    kind: Literal["choice", "number", "text"] = "choice"
    per: Literal["exam", "bscan"] = "exam"
    required: bool = False
    choices: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    ordered: bool = False
    minimum: float | None = None
    maximum: float | None = None
    limit: float = 0.0

    def __post_init__(self) -> None:
        _check_id(self.id)
        _require(0 < len(self.text.strip()) <= 200, "text", "A question needs a text of at most 200 characters.")
        if self.kind == "choice":
            is_sound = 2 <= len(set(self.choices)) == len(self.choices) <= 50 and all(self.choices)
            _require(is_sound, "choices", "A choice needs 2 to 50 different choices.")
        else:
            _require(not self.choices, "choices", f"A {self.kind} has no choices.")
        _require(len(self.keys) in (0, len(self.choices)), "keys", "Give a key for each choice, or none.")
        _require(all(re.fullmatch("[A-Z0-9]", key) for key in self.keys), "keys", "A key is one capital or digit.")
        _require(not set(self.keys) & set(_MENU_KEYS), "keys", f"These keys open the window's menus: {_MENU_KEYS}.")
        _require(self.range[0] <= self.range[1], "maximum", "The maximum is below the minimum.")
        _require(self.limit >= 0, "limit", "A limit cannot be negative.")

    @property
    def range(self) -> tuple[float, float]:
        return -1e12 if self.minimum is None else self.minimum, 1e12 if self.maximum is None else self.maximum

    @property
    def key(self) -> Key:
        return Key("answer", self.id)

    def accepts(self, answer: Answer | None) -> bool:
        """Whether this is an answer to the question as it now stands."""
        if self.kind == "number":
            return isinstance(answer, int | float) and self.range[0] <= answer <= self.range[1]
        return (
            answer in self.choices if self.kind == "choice" else isinstance(answer, str) and 0 < len(answer) <= MAX_TEXT
        )

    def differ(self, first: Answer | None, second: Answer | None) -> bool:
        """Whether two graders' answers are beyond the limit. Free text never is."""
        if self.kind == "text" or first == second:
            return False
        if not (self.accepts(first) and self.accepts(second)):
            return True
        if self.kind == "number":
            return abs(float(first or 0) - float(second or 0)) > self.limit + 1e-9
        return not self.ordered or abs(self.choices.index(first) - self.choices.index(second)) > self.limit


@dataclass(frozen=True)
class Team:
    """Who grades what.

    Attributes:
        per_exam: How many graders each exam gets.
        regraded_share: The share of exams that get one more.
        masked: Whether graders are kept from seeing anyone else's work before they sign off.
        tissue_limit_um: Graders disagree if a tissue's boundary lies further apart in a B-scan's worst tenth.
    """

    graders: tuple[str, ...] = ()
    adjudicators: tuple[str, ...] = ()
    per_exam: int = 1
    regraded_share: float = 0.0
    masked: bool = True
    tissue_limit_um: float = 12.0

    def __post_init__(self) -> None:
        seen = set()
        for field in ("graders", "adjudicators"):
            for name in getattr(self, field):
                is_plain = re.fullmatch(r"\w([\w .'-]{0,38}\w)?", name)
                _require(is_plain, field, f"A name has up to 40 letters, digits, spaces and hyphens, unlike {name!r}.")
                _require(name.casefold() not in seen, field, f"{name} is named twice. A person has one role.")
                seen.add(name.casefold())
        _require(0 <= self.regraded_share <= 1, "regraded_share", "A share is from 0 to 1.")
        _require(self.per_exam >= 1, "per_exam", "Each exam needs at least one grader.")
        if self.graders:
            needed, field = self.per_exam + (self.regraded_share > 0), "per_exam"
            field = "regraded_share" if self.per_exam <= len(self.graders) else field
            _require(needed <= len(self.graders), field, f"That needs {needed} graders, not {len(self.graders)}.")
        _require(self.tissue_limit_um > 0, "tissue_limit_um", "The limit must be above 0.")


@dataclass(frozen=True)
class Protocol:
    """`version` rises with each change in the window, and each sign-off records it."""

    name: str
    version: int = 1
    team: Team = Team()
    labels: tuple[Label, ...] = ()
    questions: tuple[Question, ...] = ()

    def __post_init__(self) -> None:
        _require(0 < len(self.name.strip()) <= 100, "name", "A protocol needs a name of at most 100 characters.")
        _require(self.version >= 1, "version", "Versions count from 1.")
        _require(len(self.labels) <= MAX_LABELS, "", f"A protocol has at most {MAX_LABELS} labels.")
        _require(len(self.questions) <= MAX_QUESTIONS, "", f"A protocol has at most {MAX_QUESTIONS} questions.")
        ids, keys = set(), set()
        tables: dict[str, tuple[Label | Question, ...]] = {"labels": self.labels, "questions": self.questions}
        for table, items in tables.items():
            for number, item in enumerate(items):
                _require(item.id not in ids, f"{table}.{number}.id", f"The id {item.id} is used twice.")
                ids.add(item.id)
                for key in getattr(item, "keys", ()):
                    _require(key not in keys, f"{table}.{number}.keys", f"The key {key} is used twice.")
                    keys.add(key)

    def label(self, label_id: str) -> Label:
        if label := next((label for label in self.labels if label.id == label_id), None):
            return label
        raise UserError(f"The protocol's labels are: {', '.join(label.id for label in self.labels) or 'none'}.")
