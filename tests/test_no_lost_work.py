"""Edits, saves, commands, re-runs, renames and kills, in any order, lose no saved or journalled edit."""

import itertools
import os
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from oct_studio import api, cli
from oct_studio.api import UserError
from oct_studio.core.edits import Where
from oct_studio.core.exam import WORKING_SET
from oct_studio.core.strokes import Stroke
from oct_studio.formats.store.document import Document
from oct_studio.formats.store.journal import Journal

SHAPE, ROW = (2, 96, 64), 11
MODEL = Path(__file__).parent / "stored/model-1"


class Cohort:
    """Each edit draws the ILM in an A-scan of its own. `edits` has those that each file must hold."""

    def __init__(self, folder, rng):
        self.rng, self.scans, self.exams = rng, folder / "scans", folder / "exams"
        self.scans.mkdir()
        self.edits, self.people, self.numbers = {}, {}, itertools.count()
        self.places = rng.sample(list(itertools.product(range(SHAPE[0]), range(SHAPE[2]))), 120)
        for _ in range(2):
            self.add_scan()

    def new_name(self, folder, suffix):
        """Names repeat across folders, and are used again once they are free."""
        names = (folder / f"{stem}{suffix}" for stem in [*self.rng.sample("abcd", 4), next(self.numbers)])
        return next(path for path in names if not path.exists())

    def add_scan(self):
        person = next(self.numbers)
        pixels = np.random.default_rng(person).integers(0, 255, SHAPE, np.uint8)
        pixels[0, 0, 0] = person
        np.save(self.new_name(self.scans, ".npy"), pixels)

    def any_file(self):
        return self.rng.choice(sorted([*self.scans.glob("*.npy"), *self.exams.glob("*.h5")]))

    def draw(self, document):
        bscan, ascan = place = self.places.pop()
        stroke = Stroke(document.history, Where(0, WORKING_SET, bscan), "Boundary")
        stroke.drag_surface(0, (ascan, ROW), (ascan, ROW))
        if stroke.finish():
            self.edits.setdefault(document.path, set()).add(place)
            self.people[document.path] = document.exam.scans[0].pixels[0, 0, 0]

    def edit(self, path=None):
        document = Document(path or self.any_file())
        self.draw(document)
        if document.is_exam_file and self.rng.random() < 0.5:
            document.save()
        document.close()

    def batch(self, *command):
        command = command or self.rng.choice([("convert",), ("segment", "--model", MODEL)])
        words = [*command, *sorted(self.scans.glob("*.npy")), "-o", f"{self.exams}/", "--json"]
        cli.main([*map(str, words), *self.rng.choice([[], ["--force"], ["--force", "--axial-um", "4"]])])

    def overwrite(self):
        """Any file onto any exam, which is often another person's or itself."""
        if exams := sorted(self.exams.glob("*.h5")):
            cli.main(["convert", str(self.any_file()), "-o", str(self.rng.choice(exams)), "--force"])

    def batch_while_editing(self):
        document = Document(self.any_file())
        self.draw(document)
        self.batch()
        self.draw(document)
        document.close()

    def edit_while_python_works(self):
        if (path := self.any_file()).suffix == ".h5":
            exam = api.load(path)
            self.edit(path)
            with suppress(UserError):
                api.save(exam, path, force=True)

    def rename(self):
        path = self.any_file()
        renamed = path.rename(self.new_name(path.parent, path.suffix))
        for known in (self.edits, self.people):
            if path in known:
                known[renamed] = known.pop(path)

    def kill(self):
        """A forked child dies, with no cleaning up, just before or after one of the steps of its writing."""
        path, steps, saves = self.any_file(), self.rng.randrange(8), self.rng.random() < 0.5
        if child := os.fork():
            os.waitpid(child, 0)
            return
        try:
            count = itertools.count()

            def dying(step):
                def run(*arguments):
                    if next(count) == steps:
                        os._exit(1)
                    result = step(*arguments)
                    return os._exit(1) if next(count) == steps else result

                return run

            for owner, name in ((Path, "replace"), (Journal, "delete"), (Journal, "expect"), (Journal, "copy_to")):
                setattr(owner, name, dying(getattr(owner, name)))
            Document(path).save() if saves else self.batch("convert")
        finally:
            os._exit(0)

    def check(self):
        for path, places in self.edits.items():
            scan = api.load(path).scans[0]
            assert scan.pixels[0, 0, 0] == self.people[path]
            lines = scan.label_sets[WORKING_SET].surfaces()
            assert {place for place in places if lines[place[0], 0, place[1]] == ROW} == places


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Its kills need fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_events_loses_an_edit(tmp_path, seed, request):
    rng = random.Random(seed)
    cohort = Cohort(tmp_path, rng)
    cohort.batch("convert")
    weights = {"edit": 6, "batch": 2, "overwrite": 2, "rename": 3, "kill": 2, "add_scan": 0.5}
    weights |= {"batch_while_editing": 0.5, "edit_while_python_works": 1}
    for event in rng.choices(
        list(weights), list(weights.values()), k=100 if request.config.getoption("--long") else 30
    ):
        getattr(cohort, event)()
        cohort.check()
    assert any(path.suffix == ".h5" for path in cohort.edits)
