"""The Change page. It asks the worker about the open exam's eye, and keeps each choice as it is made."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog, QMenu, QStackedWidget

from oct_studio import clinic
from oct_studio.core.facts import facts_of
from oct_studio.gui import demo
from oct_studio.gui.pages import Page
from oct_studio.gui.widgets import button, column, holding, label, row
from oct_studio.measure.anatomy.rigid import Rigid
from oct_studio_plugins.change.choices import Choices, Note, owner_of, read_choices, write_choices
from oct_studio_plugins.change.pictures import View
from oct_studio_plugins.change.question import Answer, Question
from oct_studio_plugins.change.result import Change
from oct_studio_plugins.change.series import OTHER_DEVICE, Visit
from oct_studio_plugins.change.ui.board import Board
from oct_studio_plugins.change.ui.extras import Extras
from oct_studio_plugins.change.ui.flicker import AlignDialog
from oct_studio_plugins.change.ui.notes import NotesDialog
from oct_studio_plugins.change.ui.panel import Panel
from oct_studio_plugins.change.ui.strip import Strip
from oct_studio_plugins.change.ui.summary import Summary

if TYPE_CHECKING:
    from oct_studio.gui.window import Window

_ID = "change"
_INVITATION = "Open a folder of this eye's exams as a worklist, or add its other visits here."


class ChangePage(Page):
    def __init__(self, host: "Window") -> None:
        super().__init__(host)
        self.answer: Answer | None = None
        self._asked: Question | None = None
        self._waiting = False
        self._panel = cast(Panel, host.plugin_panels[_ID])
        self.strip, self.board, self.summary = Strip(), Board(), Summary()
        self.extras = Extras(host, self._panel)
        self._panel.body.insertWidget(self._panel.body.indexOf(self._panel.options), self.summary)
        self._panel.body.insertWidget(self._panel.body.indexOf(self._panel.options), self.extras)
        self._lay_out()
        self._later = QTimer(self, singleShot=True, interval=200)
        self._later.timeout.connect(self.outdate)
        self._panel.asked.connect(self.outdate)
        self.extras.noting.connect(self._edit_notes)
        self.strip.ticked.connect(self._ticked)
        self.strip.currentRowChanged.connect(self._chosen)
        host.cohort.model.updated.connect(self._listed)
        host.jobs.ended.connect(self._ended)
        self._show(None)

    def _lay_out(self) -> None:
        menu = QMenu(self)
        menu.addAction("Exams or maps…", partial(self._choose, "Add this eye's other visits", "All files (*)"))
        menu.addAction("A manifest…", partial(self._choose, "Choose a manifest", "Manifests (*.csv *.tsv *.txt)"))
        menu.addAction("Forget what was added", partial(self._keep_sources, ()))
        self.add_button = button("Add visits", lambda: None)
        self.add_button.setMenu(menu)
        self.baseline_button, self.align_button = button("Make baseline", self._rebase), button("Align…", self._align)
        self.baseline_button.setToolTip("Start the series at the chosen visit, as after surgery")
        self.align_button.setToolTip("Flicker the chosen visit against the baseline, and move it by hand")
        self.pool = QCheckBox("Pool devices")
        self.pool.clicked.connect(lambda on: self._decide(pool_devices=on))
        self.views = QComboBox()
        self.views.addItems(["Change map", "Regions", "Events"])
        self.views.currentIndexChanged.connect(lambda index: self.board.show_view(get_args(View)[index]))
        self.problems, self.notice = label(style="warning", wrap=True), label(style="title")
        self.demo_button = button("Try a simulated series", lambda: self.host.files.open(demo.series()[-1:]))
        invitation = [row(None, part, None) for part in (self.notice, label(_INVITATION, "muted"), self.demo_button)]
        self._stack = QStackedWidget()
        self._stack.addWidget(holding(column(None, *invitation, None, spacing=14)))
        self._stack.addWidget(holding(column(self.strip, self.board, spacing=0)))
        tools = row(self.add_button, self.baseline_button, self.align_button, self.pool, None, self.views)
        self.setLayout(column(column(tools, self.problems, margin=6), self._stack, spacing=0))

    @property
    def change(self) -> Change | None:
        return self.answer.change if self.answer else None

    @property
    def is_current(self) -> bool:
        return not (self._outdated or self._later.isActive() or self._waiting) and self.board.is_current

    def _question(self) -> Question:
        document = self.session.document
        assert document
        path, facts = document.path, facts_of(document.exam)
        entries = self.host.cohort.model.entries.values()
        listed = [Path(e.path) for e in entries if facts.patient and (e.patient, e.eye) == (facts.patient, facts.eye)]
        sources = read_choices(owner_of(facts.patient, facts.eye, path)).sources
        question = Question(path, facts, tuple(sorted(listed)), sources, self._panel.values)
        if path in demo.series():
            return replace(question, listed=tuple(demo.series()), notes=tuple(Note(*note) for note in clinic.NOTES))
        return question

    def refresh(self) -> None:
        question = self._question()
        if self._asked is None or self._asked.path != question.path:
            self._show(None)
        if not (question.sources or set(question.listed) - {question.path}):
            self._asked = question
            self._show(None, "This eye has one exam")
        elif self.host.jobs.can_start(_ID):
            self._asked, self._waiting = question, True
            self.host.jobs.run_warm(_ID, "Change", question, partial(self._answered, question))
        else:
            self._later.start()

    def _listed(self) -> None:
        """The worklist has read more of its folder."""
        if self._asked and self.session.document and self.isVisible():
            with self.session.reporting():
                if self._question().listed != self._asked.listed:
                    self._later.start()
        else:
            self.outdate()

    def _answered(self, question: Question, answer: Answer) -> str:
        self._waiting = False
        if question is self._asked:
            self._show(answer, "No visit of this eye can be used")
        series = answer.change and answer.change.series
        return f"{len(series.used)} of {len(series.visits)} exams are used." if series else ""

    def _ended(self, name: str) -> None:
        """A job that failed or was cancelled must not leave an earlier verdict standing."""
        if name == _ID and self._waiting:
            self._waiting = False
            self._show(None, "The visits were not compared")

    def _show(self, answer: Answer | None, otherwise: str = "Comparing the visits…") -> None:
        self.answer, change = answer, answer.change if answer else None
        lines = (answer.problems if answer else []) + (change.cautions if change else [])
        self.problems.setText("\n".join(lines[:3] + [f"And {len(lines) - 3} more."] * (len(lines) > 3)))
        self.problems.setVisible(bool(lines))
        self.notice.setText(otherwise)
        self._stack.setCurrentIndex(change is not None)
        self.summary.setVisible(change is not None)
        self.extras.show_change(change)
        self.views.setEnabled(change is not None and change.p_value is not None)
        pooled = change is not None and len(change.series.devices) > 1
        self.pool.setChecked(pooled)
        self.pool.setVisible(pooled or (change is not None and OTHER_DEVICE in change.series.left_out.values()))
        if change:
            self.strip.show_series(change.series)
            self.summary.show_change(change)
            self.board.show_change(change, self.strip.chosen)
        else:
            self.board.clear()
        self._enable()

    def _enable(self) -> None:
        change, visit = self.change, self.strip.chosen
        later = change is not None and visit is not change.series.baseline
        self.baseline_button.setEnabled(later)
        self.align_button.setEnabled(later and change is not None and visit in change.series.rigids)

    def _chosen(self) -> None:
        self.board.show_visit(self.strip.chosen)
        self._enable()

    @property
    def _choices(self) -> Choices:
        return read_choices(self.answer.owner) if self.answer else Choices()

    def _decide(self, **changes: Any) -> None:
        with self.session.reporting():
            if self.answer:
                write_choices(self.answer.owner, replace(self._choices, **changes))
        self.outdate()

    def _ticked(self, visit: Visit, wanted: bool) -> None:
        others = tuple(key for key in self._choices.left_out if key != visit.key)
        self._decide(left_out=others if wanted else (*others, visit.key))

    def _rebase(self) -> None:
        if (visit := self.strip.chosen) and self.change:
            start = "" if visit is self.change.series.visits[0] else visit.date
            self._decide(baseline=start, left_out=tuple(key for key in self._choices.left_out if key != visit.key))

    def _align(self) -> None:
        if (visit := self.strip.chosen) and self.change:
            series = self.change.series

            def keep(rigid: Rigid | None) -> None:
                others = {key: value for key, value in self._choices.by_hand.items() if key != visit.key}
                self._decide(by_hand=others | ({visit.key: (series.baseline.key, rigid)} if rigid else {}))

            dialog = AlignDialog(self, self.session, series.baseline, visit, series.rigids[visit])
            dialog.decided.connect(keep)
            dialog.open()

    def _edit_notes(self) -> None:
        if self.change:
            dialog = NotesDialog(self, self._choices.notes, [visit.date for visit in self.change.series.visits])
            dialog.decided.connect(lambda notes: self._decide(notes=notes))
            dialog.open()

    def _choose(self, title: str, kinds: str) -> None:
        if document := self.session.document:
            names, _ = QFileDialog.getOpenFileNames(self, title, str(document.path.parent), kinds)
            if names:
                self.add_sources(names)

    def add_sources(self, names: list[str]) -> None:
        with self.session.reporting():
            self._keep_sources(tuple(dict.fromkeys([*self._question().sources, *names])))

    def _keep_sources(self, sources: tuple[str, ...]) -> None:
        with self.session.reporting():
            question = self._question()
            owner = owner_of(question.facts.patient, question.facts.eye, question.path)
            write_choices(owner, replace(read_choices(owner), sources=sources))
        self.outdate()
