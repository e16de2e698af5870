"""Put a study code in place of a patient's own code, wherever an exam holds that."""

import re
from dataclasses import fields, replace
from typing import Any

from oct_studio.core.exam import Exam
from oct_studio.core.patient import patient_key

#: A shorter code, such as 7, is replaced only where it is the whole text: elsewhere it is likelier a number.
_SHORTEST_IN_TEXT = 3


def recode_text(text: str, old: str, new: str) -> str:
    """The text with `new` wherever `old` stands as a word of its own, in any letter case."""
    if patient_key(text) == patient_key(old):
        return new
    if len(old.strip()) < _SHORTEST_IN_TEXT:
        return text
    return re.sub(rf"(?<![^\W_]){re.escape(old.strip())}(?![^\W_])", lambda match: new, text, flags=re.IGNORECASE)


def recode(exam: Exam, old: str, new: str) -> Exam:
    """A copy of the exam, sharing its arrays, whose fields, findings and notes name `new` in place of `old`."""

    def recoded(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: recoded(part) for key, part in value.items()}
        if isinstance(value, list):
            return [recoded(part) for part in value]
        return recode_text(value, old, new) if isinstance(value, str) else value

    def copy_of(record: Any, *names: str) -> Any:
        present = {field.name for field in fields(record)}
        return replace(record, **{name: recoded(getattr(record, name)) for name in names if name in present})

    scans = [
        replace(
            scan,
            label_sets={name: copy_of(labels, "author", "note") for name, labels in scan.label_sets.items()},
            enhanced=scan.enhanced and copy_of(scan.enhanced, "author", "note"),
        )
        for scan in exam.scans
    ]
    tests = [replace(test, patient=new) if test.patient else test for test in exam.fields]
    findings = {name: copy_of(finding, "values", "summary") for name, finding in exam.findings.items()}
    details = replace(exam.details, source_digest=None)  # It would lead back to the old identity.
    return replace(exam, details=details, scans=scans, fields=tests, findings=findings)
