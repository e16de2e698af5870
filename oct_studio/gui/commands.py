"""One table of everything the user can ask for. It feeds the menus, the buttons, the shortcuts and the help."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from PySide6.QtWidgets import QWidget

from oct_studio.core.tissues import NAMES, Tissue
from oct_studio.exports import What
from oct_studio.gui import demo, reviewing, side
from oct_studio.gui.actions import Command, Menu, Place
from oct_studio.gui.doctor_dialog import DoctorDialog
from oct_studio.gui.exporting import export_map, export_part, export_picture, fetch_exams
from oct_studio.gui.files import Files
from oct_studio.gui.grading.menu import StudyParts
from oct_studio.gui.help import Manual, show_about, show_keys
from oct_studio.gui.jobs import Jobs
from oct_studio.gui.pages import Pages
from oct_studio.gui.panels.cohort import CohortPanel
from oct_studio.gui.panels.graders import GradersPanel
from oct_studio.gui.session import MAX_BRUSH, Session
from oct_studio.gui.tools import GROUPS
from oct_studio.gui.tools.lines import Nudge
from oct_studio.gui.tools.tool import Tool
from oct_studio.gui.workspace import Workspace
from oct_studio.plugin.registry import SCAN_PAGE, Plugin, plugins

_ARROWS = {"Left": (-1, 0), "Right": (1, 0), "Up": (0, -1), "Down": (0, 1)}


@dataclass(frozen=True)
class CommandTable:
    """The parts of the window that commands act on, and a method for each menu."""

    window: QWidget
    session: Session
    files: Files
    jobs: Jobs
    views: Workspace
    pages: Pages
    side_column: side.SideColumn
    worklist: CohortPanel
    graders: GradersPanel
    study: StudyParts

    def menus(self) -> list[Menu]:
        return [
            self._file(),
            self._edit(),
            self._view(),
            self._correct(),
            self._review(),
            self._run(),
            self.study.menu(),
            self._help(),
        ]

    def _has_exam(self) -> bool:
        return self.session.exam is not None

    def _has_scan(self) -> bool:
        """Whether a B-scan is in sight. No key changes one that is not."""
        return self.session.scan is not None and self.pages.title == SCAN_PAGE

    def _may_turn(self) -> bool:
        """The other pages show the measured labels, which may be another grader's."""
        return self._has_exam() and not self.session.display.masked

    def _choice(self, title: str, name: str, value: object, shortcut: str) -> Command:
        """Gives one of the display's settings this value."""
        display = self.session.display
        run = partial(setattr, display, name, value)
        return Command(title, run, shortcut, enabled=self._has_scan, checked=lambda: getattr(display, name) == value)

    def _switch(self, title: str, name: str, shortcut: str, icon: str, values: tuple = (False, True)) -> Command:
        """Toggles one of the display's settings between two values."""
        display = self.session.display

        def toggle() -> None:
            setattr(display, name, values[getattr(display, name) != values[1]])

        return replace(self._choice(title, name, values[1], shortcut), run=toggle, icon=icon, place="bscan")

    def _tool(self, tool: type[Tool], place: Place) -> Command:
        choice = self._choice(tool.title, "tool", tool.title.lower(), tool.shortcut)
        return replace(choice, icon=tool.icon, place=place, tip=tool.hint)

    def _file(self) -> Menu:
        files, on_exam = self.files, partial(Command, enabled=self._has_exam)
        opening: list[Command | Menu] = [
            Command("Open…", files.choose_files, "Ctrl+O", "mdi6.file-outline", "toolbar", "Open"),
            Command("Open a folder…", files.choose_folder, "Ctrl+Shift+O", "mdi6.folder-outline", "toolbar", "Folder"),
            Command("Fetch from an archive…", partial(fetch_exams, files, self.window)),
            Command("Open the simulated demo eye", lambda: files.open(demo.paths()[:1])),
            Command("Open the simulated patient", lambda: files.open([demo.folder()])),
        ]
        saving: list[Command | Menu] = [
            on_exam("Save", partial(files.save, wait=False), "Ctrl+S", "mdi6.content-save-outline", "toolbar"),
            on_exam("Save as…", files.save_as, "Ctrl+Shift+S"),
            self._export(),
        ]
        closing = on_exam("Close", files.close, "Ctrl+W"), Command("Quit", self.window.close, "Ctrl+Q")
        return Menu("&File", [opening, saving, [*closing]])

    def _export(self) -> Menu:
        session, views = self.session, self.views

        def part(title: str, what: What, enabled: Callable[[], object]) -> Command:
            return Command(title, partial(export_part, session, self.files, what), enabled=enabled)

        def picture(name: str, view: QWidget, enabled: Callable[[], object]) -> Command:
            return Command(f"Picture of the {name}…", partial(export_picture, self.files, view, name), enabled=enabled)

        parts = (
            part("Labels or tissue meshes…", "labels", lambda: session.labels),
            Command(
                "Thickness map…",
                partial(export_map, session, self.files),
                enabled=lambda: session.labels or session.stored_map,
            ),
            part("Scan…", "pixels", lambda: session.scan),
            part("Enhanced scan…", "enhanced", lambda: session.scan and session.scan.enhanced),
        )
        pictures = (
            picture("B-scan", views.bscan, self._has_scan),
            picture("thickness map", views.map, self._has_exam),
            picture("profile", views.profile, self._has_exam),
            picture("3D view", views.three_d, lambda: session.display.three_d and self._has_scan()),
        )
        return Menu("E&xport", [[*parts], [*pictures]])

    def _edit(self) -> Menu:
        session = self.session

        def cancel() -> None:
            if session.stroke:
                session.finish_stroke(keep=False)
            elif session.proposal:
                session.propose(None)
            else:
                self.jobs.cancel()

        def step(title: str, run: Callable[[], None], shortcut: str, steps: str) -> Command:
            return Command(
                title,
                run,
                shortcut,
                f"mdi6.{title.lower()}",
                "toolbar",
                enabled=lambda: session.document and getattr(session.document.history, steps),
            )

        undo = step("Undo", session.undo, "Ctrl+Z", "undoable")
        redo = step("Redo", session.redo, "Ctrl+Shift+Z; Ctrl+Y", "redoable")
        details = Command("Exam details…", self.files.edit_details, "Ctrl+I", enabled=self._has_exam)
        return Menu("&Edit", [[undo, redo, Command("Cancel the stroke or the job", cancel, "Esc")], [details]])

    def _view(self) -> Menu:
        session, bscan, on_scan = self.session, self.views.bscan, partial(Command, enabled=self._has_scan)

        def has_scale() -> bool:
            return session.scan is not None and self._has_scan() and None not in session.scan.geometry.spacing_um[1:]

        def step(title: str, shortcut: str, bscans: int = 0, ascans: int = 0) -> Command:
            return on_scan(title, lambda: session.go_to(session.bscan + bscans, session.ascan + ascans), shortcut)

        switches = (
            self._switch("Boundary lines instead of tissues", "overlay", "L", "mdi6.waves", ("tissue", "lines")),
            self._switch("Hide the labels", "overlay_hidden", "H", "mdi6.eye-off-outline"),
            replace(self._switch("True proportions", "true_aspect", "A", "mdi6.aspect-ratio"), enabled=has_scale),
            on_scan("Fit to the view", bscan.fit, "0", "mdi6.fit-to-screen-outline", "bscan"),
            self._switch("3D view", "three_d", "V", "mdi6.cube-outline"),
            replace(self._switch("Hide the left panel", "left_hidden", "F9", "mdi6.dock-left"), enabled=self._has_exam),
        )
        pages: list[Command | Menu] = [
            Command(
                f"{title} page",
                partial(self.pages.turn_to, title),
                f"Ctrl+{n}" if n < 10 else "",
                enabled=self._may_turn,
            )
            for n, title in enumerate(self.pages.titles, 1)
        ]
        zoom = (
            on_scan("Zoom in", partial(bscan.zoom_by, 1.4), "+; ="),
            on_scan("Zoom out", partial(bscan.zoom_by, 1 / 1.4), "-"),
            on_scan("Reset the contrast", partial(setattr, session.display, "levels", (0.0, 255.0)), "Shift+W"),
        )
        steps = (
            step("Previous B-scan", "Up", -1),
            step("Next B-scan", "Down", 1),
            step("Ten B-scans back", "PgUp", -10),
            step("Ten B-scans on", "PgDown", 10),
            step("Previous A-scan", "Left", ascans=-1),
            step("Next A-scan", "Right", ascans=1),
        )
        tools: list[Command | Menu] = [self._tool(tool, "toolbar") for tool in GROUPS[0]]
        return Menu("&View", [[Menu("Page", [pages]), Menu("Go to", [[*steps]])], tools, [*switches], [*zoom]])

    def _correct(self) -> Menu:
        display = self.session.display

        def resize_brush(sign: int) -> None:
            display.brush = min(max(display.brush + sign * max(1, display.brush // 5), 1), MAX_BRUSH)

        tissues = Menu("Tissue", [[self._choice(NAMES[t], "tissue", t, str(t.value)) for t in Tissue if t]])
        smaller = Command("Smaller brush", partial(resize_brush, -1), "[")
        larger = Command("Larger brush", partial(resize_brush, 1), "]")
        tools: list[list[Command | Menu]] = [[self._tool(tool, "palette") for tool in group] for group in GROUPS[1:]]
        return Menu("&Correct", [*tools, [smaller, larger], [tissues, self._pointer()]])

    def _pointer(self) -> Menu:
        """What the mouse does on the B-scan, for the keys."""
        session, view = self.session, self.views.bscan
        nudge, on_view = view.tools["nudge"], partial(Command, enabled=self._has_scan, within=view)
        assert isinstance(nudge, Nudge)

        def finish() -> None:
            session.finish_stroke() if session.stroke else session.accept_proposal()

        moves = (
            on_view(f"Pointer {way.lower()}{far}", partial(view.key_pointer, x * size, y * size), f"{modifier}+{way}")
            for modifier, size, far in (("Shift", 2, ""), ("Alt", 24, ", far"))
            for way, (x, y) in _ARROWS.items()
        )
        buttons = (
            on_view("Click", view.key_button, "Space"),
            on_view("Hold the button, to drag", partial(view.key_button, True), "Shift+Space"),
            on_view("Remove a handle", lambda: view.tool.remove(), "Backspace; Del"),
            on_view("End the shape, or apply the preview", finish, "Return; Enter"),
        )
        nudges = (
            on_view(f"Nudge {what} {way.lower()}", partial(nudge.by_key, _ARROWS[way][1], whole), f"{modifier}+{way}")
            for modifier, whole, what in (("Ctrl", False, "the tissue's top"), ("Ctrl+Shift", True, "all of that line"))
            for way in ("Up", "Down")
        )
        return Menu("Without a mouse", [[*moves], [*buttons], [*nudges]])

    def _review(self) -> Menu:
        session, display, desk = self.session, self.session.display, self.study.desk
        on_scan = partial(Command, enabled=self._has_scan)
        on_labels = partial(Command, enabled=lambda: self._has_scan() and session.labels)
        toggle_ungradable = partial(reviewing.toggle_ungradable, session, self.window)

        def go_on(accept: bool) -> None:
            """The queue is shown, unless a tissue is being edited."""
            reviewing.go_on(session, accept)
            if display.tool == "move":
                self.side_column.turn_to(side.REVIEW)

        def toggle_bscan() -> None:
            reviewing.toggle_reviewed(session, reviewing.this_bscan(session))

        reviewed = on_labels(
            "Reviewed", partial(reviewing.toggle_reviewed, session), "Ctrl+R", "mdi6.check-circle-outline", "toolbar"
        )
        queue = (
            on_labels("Accept this B-scan and go on", partial(go_on, True), "C"),
            on_labels("Go on without accepting", partial(go_on, False), "Q"),
            on_labels("Review or reopen this B-scan", toggle_bscan, "Shift+R"),
            replace(reviewed, tip="Accept every B-scan of this scan", checked=partial(reviewing.is_reviewed, session)),
            Command("Next unreviewed exam", lambda: (desk if desk.folder else self.worklist).open_next(), "N"),
        )
        ungradable = (
            on_scan("This B-scan is ungradable, or is not…", toggle_ungradable, "Shift+X"),
            on_scan("The exam is ungradable, or is not…", partial(toggle_ungradable, None, True), "Ctrl+Shift+X"),
        )
        masked = self._switch("Masked: hide other graders' work", "masked", "", "")
        grading = (
            replace(masked, place="", enabled=lambda: not display.mask_locked),
            on_labels("Grade in my own label set", session.show_graders_set, "Shift+G"),
            on_labels("Next label set", partial(reviewing.show_next_set, session), "Shift+L"),
            on_labels("Compare with the next label set", partial(reviewing.compare_next_set, session), "Shift+C"),
            on_labels("Take this B-scan from the compared set", partial(reviewing.take, session, 0), "T"),
            on_labels("Take it from the second compared set", partial(reviewing.take, session, 1), "Shift+T"),
            on_labels("Adjudicate", self.graders.adjudicate, "Shift+A"),
        )
        return Menu("Rev&iew", [[*queue], [*ungradable], [*grading]])

    def _run(self) -> Menu:
        def run(plugin: Plugin) -> None:
            beside = plugin.beside
            self.pages.turn_to(beside if beside in self.pages.titles else SCAN_PAGE)
            if beside == side.REVIEW or (beside == side.STUDY and self.session.extra_labels):
                self.side_column.turn_to(beside)
            if panel := self.side_column.panels.get(plugin.id):
                panel.run()

        def command(plugin: Plugin) -> Command:
            allowed = self._has_exam if plugin.beside in (SCAN_PAGE, side.REVIEW, side.STUDY) else self._may_turn
            return Command(plugin.title, partial(run, plugin), plugin.shortcut, plugin.icon, enabled=allowed)

        return Menu("&Run", [[command(plugin) for plugin in plugins().values() if plugin.beside]])

    def _help(self) -> Menu:
        commands = (
            Command("User guide", lambda: Manual(self.window).show(), "F1"),
            Command("Keys and mouse", lambda: show_keys(self.window, self.menus()), "Shift+F1"),
            Command("Check this computer", lambda: DoctorDialog(self.window).show()),
            Command("About OCT Studio", partial(show_about, self.window)),
        )
        return Menu("&Help", [[*commands]])
