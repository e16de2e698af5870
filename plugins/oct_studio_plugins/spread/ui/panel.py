"""The generated panel, but its result is a preview until the user applies it."""

from dataclasses import replace
from functools import partial

from oct_studio.core.edits import Edit
from oct_studio.gui.jobs import Jobs
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.session import Proposal, Session
from oct_studio.gui.widgets import button, holding, row
from oct_studio.plugin.contract import Result
from oct_studio.plugin.registry import Plugin


class Panel(PluginPanel):
    def __init__(self, plugin: Plugin, session: Session, jobs: Jobs) -> None:
        super().__init__(plugin, session, jobs)
        self.apply_button = button("Apply (Enter)", session.accept_proposal)
        self._choice = holding(row(self.apply_button, button("Discard (Esc)", partial(session.propose, None))))
        self._choice.hide()
        self.body.insertWidget(self.body.indexOf(self.options), self._choice)
        session.proposed.connect(self._show_choice)

    def _show_choice(self) -> None:
        self._choice.setVisible(self.session.proposal is not None)
        if self.session.proposal is None:
            self.say("")

    def run(self) -> None:
        session = self.session
        session.finish_stroke()
        name = session.set_to_edit()
        if not (session.exam and session.scan and session.labels and name):
            session.hinted.emit("There are no labels to correct.")
            return
        index, revision = session.scan_index, session.revision
        exam = replace(session.exam, scans=[replace(session.scan, label_sets={name: session.labels}, enhanced=None)])
        locked = " ".join(str(int(tissue)) for tissue in session.display.locked)
        options = {**self.values, "label_set": name, "grader": session.display.grader, "locked": locked}

        def preview(result: Result) -> str:
            if session.revision != revision:
                return "The labels changed meanwhile. Run it again."
            bscans = {at._replace(scan=index): one.pack(0) for at, one in result.corrections.items()}
            lines = {at.bscan: one.traced(0)[0] for at, one in result.corrections.items()}
            session.propose(Proposal(Edit(self.plugin.title, bscans=bscans), lines))
            return f"{result.message} Scroll through the dashed preview."

        self.jobs.run_warm(self.plugin.id, self.plugin.title, partial(self.plugin.run, exam, options), preview)
