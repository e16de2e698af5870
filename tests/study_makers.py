"""A protocol with one of everything, and ways to grade by it."""

import numpy as np

from oct_studio.core import extra_strokes, forms
from oct_studio.core.edits import Where
from oct_studio.core.exam import WORKING_SET
from oct_studio.core.protocol import Label, Protocol, Question, Team

ZONE = Label("zone", "Ellipsoid zone", "boundary", "#7dff8a")
DRUSEN = Label("drusen", "Drusen", "region", "#ff3df0")
FOCI = Label("foci", "Bright foci", "point", "#ffffff")
BLEED = Label("bleed", "Haemorrhage", "outline", "#ff4d6d")
GRADE = Question(
    "grade", "Grade", required=True, choices=("None", "Mild", "Severe"), keys=("1", "2", "3"), ordered=True
)
FLUID = Question("fluid", "Fluid", per="bscan", choices=("No", "Yes"), keys=("N", "Y"))
RATIO = Question("ratio", "Cup to disc", "number", minimum=0, maximum=1, limit=0.1)
PROTOCOL = Protocol("Trial", 1, Team(("Ann", "Bo"), ("Cy",), 2), (ZONE, DRUSEN, FOCI, BLEED), (GRADE, FLUID, RATIO))


def mark(history, label, act, bscan=1, name=WORKING_SET):
    stroke = extra_strokes.begin(history, Where(0, name, bscan), "Tool", label)
    act(stroke)
    return stroke.finish()


def answer(history, question, given, bscan=1, name=WORKING_SET):
    history.do(forms.answer(history.exam, [Where(0, name, bscan)], question, given, history.who))


def mark_everything(history, name=WORKING_SET, row=50.0, right=30, grade="Mild"):
    """A level line, a box 10 rows deep from A-scan 10, two points, a square outline and three answers."""
    width = history.exam.scans[0].shape[2]
    mark(history, ZONE, lambda stroke: stroke.set_surface(0, np.full(width, row)), name=name)
    mark(history, DRUSEN, lambda s: s.fill_polygon([(10, 55), (right, 55), (right, 65), (10, 65)], 2), name=name)
    for point in ((5, 6), (40, 44)):
        mark(history, FOCI, lambda stroke: stroke.paint(point, point, (2, 2), 2), name=name)  # noqa: B023
    outline = forms.Outline(BLEED.id, "localizer", ((2, 2), (12, 2), (12, 7), (2, 7)))
    history.do(forms.with_outlines(history.exam, name, [outline], history.who, BLEED.name))
    for question, given in ((GRADE, grade), (FLUID, "Yes"), (RATIO, 0.4)):
        answer(history, question, given, name=name)
