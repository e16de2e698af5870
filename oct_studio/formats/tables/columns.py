"""The one list of column names, and what an unknown column may be taken for."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from oct_studio.core.parsing import EYE_WORDS, UNKNOWN

_CODE = "(id|code|no|nr|num|number)"
_RATE = "(rate|ratio|errors?)?(pct|percent|percentage)?"
_DATE_FORMAT = "((d{1,2}|m{1,2}|y{1,4}){3})?"
SECTORS = {
    "g": "g|global|mean|average|avg",
    "t": "t|temporal|temp",
    "ts": "ts|st|temporalsuperior|superiortemporal|superotemporal|tempsup|suptemp",
    "ns": "ns|sn|nasalsuperior|superiornasal|superonasal|nassup|supnas",
    "n": "n|nasal|nas",
    "ni": "ni|in|nasalinferior|inferiornasal|inferonasal|nasinf|infnas",
    "ti": "ti|it|temporalinferior|inferiortemporal|inferotemporal|tempinf|inftemp",
}
_RNFL, _MRW = "(oct)?c?p?rnflt?(thickness)?(35(mm)?)?|rim35|oct", "(bmo)?mrw|bmo|rimwidth"


def _sectors(measure: str, spelt: str) -> dict[str, tuple[str, ...]]:
    return {
        f"{measure}_{sector}": (f"(({spelt})({words})|({words})({spelt}))(um|microns?)?",)
        for sector, words in SECTORS.items()
    }


#: Our name for each column, and regular expressions for its headers in lower case, with only letters and digits.
#: Where a table has several of a column's headers, an earlier expression wins. Other names have no synonyms.
COLUMNS: dict[str, tuple[str, ...]] = {
    "path": ("(file|scan|image)?path",),
    "patient": (
        "patient",
        f"(patient|pat|pt|person|subject|subj|participant){_CODE}?|[ps]id",
        f"mrn|(hospital|medicalrecord|nhs|chart){_CODE}",
        "id",
    ),
    "eye": ("eye", "laterality|side|eyeside|odos|osod|(tested|test)eye|eyetested"),
    "age": ("age(in)?(years?|yrs?|y)?", "(patientage|ageat(test|exam|visit|scan))(years?|yrs?|y)?"),
    "date": (
        f"date(time)?{_DATE_FORMAT}",
        f"((test|exam|examination|scan|acquisition|vf|oct|field)date(time)?|dateof(test|exam|scan)){_DATE_FORMAT}",
        f"((visit|study)date|dateofvisit){_DATE_FORMAT}",
    ),
    "day": ("(time|interval|followup)?days?((from|since)baseline)?",),
    "months": ("(time|interval|followup)?months((from|since)baseline)?",),
    "years": ("(time|interval|followup)?(years|yrs)((from|since)baseline)?",),
    "visit": (f"visit{_CODE}?", f"(test|exam){_CODE}?"),
    "device": ("device", "instrument|machine"),
    "axial_length_mm": ("axiallength(mm)?",),
    "iop_mmhg": ("iop(mmhg)?",),
    "fixation_losses": (f"(fl|flr|fix(ation)?loss(es)?){_RATE}",),
    "false_positives": (f"(fp|fpr|falsepos(itives?)?){_RATE}",),
    "false_negatives": (f"(fn|fnr|falseneg(atives?)?){_RATE}",),
    "reliable": ("(is)?reliable|reliability",),
    "stimulus": ("stimulus", "(stimulus|stim|target|goldmann)?size"),
    "colour": ("(stimulus|stim)?colou?r",),
    "strategy": ("(test)?strategy",),
    "md_db": ("(md|meandeviation)(db)?",),
    "psd_db": ("(psd|patternstandarddeviation)(db)?",),
    "vfi": ("(vfi|visualfieldindex)(pct|percent)?",),
    "x": ("x(deg|degrees)?",),
    "y": ("y(deg|degrees)?",),
    "threshold": ("(l|s|vf|thv|sens|sensitivity|threshold)(db)?",),
    "deviation": ("(td|tdv|totaldeviation)(db)?",),
    "bmo_area": ("bmoarea(mm2)?",),
    "bscan": ("bscan(index|no|number)?",),
    "ascan": ("ascan(index|no|number)?",),
    **{
        name: (*spellings, f"({SECTORS[name[5:]]})(um|microns?)?")
        for name, spellings in _sectors("rnfl", _RNFL).items()
    },
    **_sectors("mrw", _MRW),
}
#: Words in the header of a column that must not be dropped, by the column that it may stand for.
_LOOKS_LIKE = {
    "patient": r"patient|pacient|paziente|subj|particip|proband|person|individual|(^|_)(pat|pt|mrn|uid|case|id)(_|$)"
    r"|^(\w+_|sur|last|first|full|family)?name$|^(code|pseudonym|identifier|study_?(no|number|code))$|^(?!valid)\w+id$",
    "eye": r"eye|lateral(ity)?$|(^|_)(side|auge|seite|oeil|ojo|olho|oog|occhio|od|os)(_|$)",
    "false_positives": r"(^|_)fpr?(_|$)|fals\w*pos",
    "false_negatives": r"(^|_)fnr?(_|$)|fals\w*neg",
    "fixation_losses": r"(^|_)flr?(_|$)|fix\w*(loss|err)",
    "reliable": r"reliab|catch",
}
#: Columns that are about something else, whatever words or values they hold.
_HARMLESS = (
    r"^(note|comment|remark|group|diagnosis|treatment|device|operator|technician|doctor|grader|protocol|strategy|pattern"
    r"|visit|test|scan|exam|image|series|session|row|file|path|folder|sex|gender)|(sex|gender|race|ethnicity|age|type|group)$"
)
#: A patient's code, such as S12 or pat-007.
_CODE_VALUE = r"[^\W\d]{1,8}[-_ ]?\d+"
#: Columns that tell people apart even where they share a code.
PERSONAL = r"^(patient_|sur|last_?|full_?|family_?)?name$|^(mrn|dob|birth_?date|date_of_birth|site|cent(er|re))(_id)?$"


def column_name(header: str) -> str:
    """A header in lower case, with an underscore between its words."""
    text = header.lower().translate(str.maketrans({"µ": "u", "μ": "u", "²": "2", "%": " pct"}))
    return re.sub(r"[\W_]+", "_", text).strip("_").replace("_scan", "scan")


@lru_cache(4096)
def _rank(name: str, header: str) -> int | None:
    """Which of a column's expressions a header fits, if any."""
    spellings = COLUMNS.get(name, (re.escape(name.replace("_", "")),))
    return next((rank for rank, each in enumerate(spellings) if re.fullmatch(each, header.replace("_", ""))), None)


def headers_for(name: str, headers: Iterable[str]) -> list[str]:
    """The headers that best stand for one of our columns. There are none if it is absent."""
    ranks = {header: rank for header in headers if (rank := _rank(name, header)) is not None}
    return [header for header, rank in ranks.items() if rank == min(ranks.values())]


def may_stand_for(name: str, header: str, cells: Sequence[str]) -> bool:
    """Whether a column that is not recognised looks like ours of that `name`, by its header or by its values."""
    values = Counter(cell.lower() for cell in cells if cell.lower() not in UNKNOWN)
    if name not in _LOOKS_LIKE or not values or re.search(_HARMLESS, header):
        return False
    if name == "eye" and values.keys() <= EYE_WORDS.keys():
        return True
    if name == "patient" and 1 < len(values) < values.total() and all(re.fullmatch(_CODE_VALUE, v) for v in values):
        return True
    return bool(re.search(_LOOKS_LIKE[name], header))
