"""What a plugin's function returns."""

from dataclasses import dataclass, field
from typing import Any

from oct_studio.core.edits import Edit, put_model_labels
from oct_studio.core.exam import Exam
from oct_studio.core.labels import LabelSet


@dataclass(frozen=True)
class Result:
    """`label_sets`, keyed by scan, become the working labels. `values` go to `--json` and to the panel."""

    label_sets: dict[int, LabelSet] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    message: str = ""

    def edit(self, title: str, exam: Exam) -> Edit | None:
        """What this result changes in the exam as it is now."""
        return put_model_labels(title, exam, self.label_sets) if self.label_sets else None
