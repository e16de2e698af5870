"""Gather the open exam's eye for the page, from the worklist and from what the user added."""

from dataclasses import replace
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.facts import Facts
from oct_studio.core.progress import Progress
from oct_studio.formats import reading
from oct_studio.formats.tables.manifest import Row
from oct_studio_plugins.change.analysis import analyse, load_model
from oct_studio_plugins.change.choices import owner_of, read_choices
from oct_studio_plugins.change.eyes import Eye, Who, read_eyes, rows_of, said_of
from oct_studio_plugins.change.parameters import Parameters
from oct_studio_plugins.change.question import Answer, Question


def answer(question: Question, progress: Progress) -> Answer:
    """A file that was added by hand need not say whose it is. A manifest's rows and a folder's exams must."""
    parameters, problems = Parameters(**question.options), []
    rows = {path.resolve(): Row(path.name, path) for path in question.listed}
    chosen = {Path(source).resolve() for source in question.sources}
    for source in map(Path, question.sources):
        try:
            rows |= {row.path.resolve() if row.name else source / str(n): row for n, row in enumerate(rows_of(source))}
        except UserError as error:
            problems.append(str(error))
    own = rows.setdefault(question.path.resolve(), Row(question.path.name, question.path))
    facts, said = question.facts, said_of(own, Facts())
    who: Who = facts.patient or said[0], facts.eye or said[1]
    for place, row in rows.items():
        cells = {"patient": who[0] or "", "eye": who[1] or "", "date": facts.date or ""} if row is own else {}
        # A bare map is taken to be like the open one.
        if facts.size_mm and row.name and reading.could_be_map(row.path):
            cells |= {"size_mm": "{} {}".format(*facts.size_mm), "layer": str(facts.layer)}
        rows[place] = replace(row, cells=cells | {name: cell for name, cell in row.cells.items() if cell})

    def fits(other: Who) -> bool:
        return all(None in pair or pair[0] == pair[1] for pair in zip(who, other, strict=True))

    found = Eye(who)
    for eye in read_eyes(list(rows.values()), Facts(layer=parameters.chosen_layer), parameters.device, progress, fits):
        by_hand = [row for row in eye.rows if row.path.resolve() in chosen and row.name]
        if eye.who == who or (by_hand and fits(eye.who)):
            found.visits += eye.visits
            found.notes += eye.notes
            problems += eye.problems
        elif by_hand:
            problems += [f"{row.name}: It is of another eye or patient, so it is not used." for row in by_hand]
        elif eye.who == (None, None) or any(row.path == own.path for row in eye.rows):
            problems += eye.problems
    owner = owner_of(*who, question.path)
    choices = read_choices(owner)
    choices = replace(choices, notes=(*choices.notes, *found.notes, *question.notes))
    progress(1, "Comparing the visits")
    model = load_model(parameters.model, parameters.device)
    return Answer(owner, analyse(found.visits, choices, model) if found.visits else None, problems)
