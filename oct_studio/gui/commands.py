"""One table of everything the user can ask for. It feeds the menus, the toolbar, the shortcuts and the help."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from oct_studio import __version__
from oct_studio.core.tissues import NAMES, Tissue
from oct_studio.exports import What
from oct_studio.gui import demo, reviewing
from oct_studio.gui.exporting import export_part, export_picture
from oct_studio.gui.session import MAX_BRUSH
from oct_studio.gui.sheets import show_text
from oct_studio.gui.tools import GROUPS
from oct_studio.gui.tools.lines import Nudge
from oct_studio.plugin.registry import SCAN_PAGE

if TYPE_CHECKING:
    from oct_studio.gui.window import Window

#: The commands of this menu that have an icon also stand above the B-scan.
VIEW = "V&iew"
_MOUSE = """Mouse
Scroll\tStep through B-scans
Ctrl+scroll\tZoom
Middle drag\tPan
Right drag\tWindow and level
Double click\tEnd a shape
Click on a map\tGo to that A-scan
Right-click on a map\tMove the circle's centre
Drag in 3D\tTurn; right drag pans, double-click resets"""
_ABOUT = f"""OCT Studio {__version__}

Research software. It is not a medical device, and its results must not be the basis of a diagnosis.

Nothing leaves this machine. Each model's card says what it learned from and on what terms."""


@dataclass(frozen=True)
class Command:
    """`button` is its text on the toolbar, if it is there. With `checked`, it is a switch.

    With `within`, its keys work only while that widget has the focus.
    """

    title: str
    run: Callable[[], object]
    shortcut: str = ""
    icon: str = ""
    button: str = ""
    enabled: Callable[[], object] = lambda: True
    checked: Callable[[], bool] | None = None
    within: QWidget | None = None


#: By menu, in groups that separators part.
Menus = dict[str, list[list[Command]]]


def menus(window: "Window") -> Menus:
    session, display, files, views = window.session, window.session.display, window.files, window.workspace

    def has_exam() -> bool:
        return session.exam is not None

    def has_scan() -> bool:
        """Whether a B-scan is in sight. No key changes one that is not."""
        return session.scan is not None and window.pages.title == SCAN_PAGE

    def may_turn() -> bool:
        """The other pages show the measured labels, which may be another grader's."""
        return has_exam() and not display.masked

    def has_scale() -> bool:
        return session.scan is not None and has_scan() and None not in session.scan.geometry.spacing_um[1:]

    def choice(title: str, name: str, value: object, shortcut: str, icon: str = "", button: str = "") -> Command:
        run = partial(setattr, display, name, value)
        return Command(title, run, shortcut, icon, button, has_scan, lambda: getattr(display, name) == value)

    def switch(
        title: str,
        name: str,
        shortcut: str,
        icon: str,
        values: tuple = (False, True),
        enabled: Callable = has_scan,
    ) -> Command:
        def is_on() -> bool:
            return bool(getattr(display, name) == values[1])

        return Command(title, lambda: setattr(display, name, values[not is_on()]), shortcut, icon, "", enabled, is_on)

    def step(title: str, shortcut: str, bscans: int = 0, ascans: int = 0) -> Command:
        return Command(
            title, lambda: session.go_to(session.bscan + bscans, session.ascan + ascans), shortcut, enabled=has_scan
        )

    def part(title: str, what: What, enabled: Callable[[], object]) -> Command:
        return Command(title, partial(export_part, session, files, what), enabled=enabled)

    def picture(name: str, view: QWidget, enabled: Callable[[], object]) -> Command:
        return Command(f"Picture of the {name}…", partial(export_picture, files, view, name), enabled=enabled)

    def resize_brush(sign: int) -> None:
        display.brush = min(max(display.brush + sign * max(1, display.brush // 5), 1), MAX_BRUSH)

    def cancel() -> None:
        if session.stroke:
            session.finish_stroke(keep=False)
        elif session.proposal:
            session.propose(None)
        else:
            window.jobs.cancel()

    tools = [[choice(t.title, "tool", t.title.lower(), t.shortcut, t.icon, t.title) for t in group] for group in GROUPS]
    return {
        "&File": [
            [
                Command("Open…", files.choose_files, "Ctrl+O", "mdi6.file-outline", "Open"),
                Command("Open a folder…", files.choose_folder, "Ctrl+Shift+O", "mdi6.folder-outline", "Folder"),
                Command("Open the simulated demo eye", lambda: files.open(demo.paths()[:1])),
                Command("Save", files.save, "Ctrl+S", "mdi6.content-save-outline", "Save", has_exam),
                Command("Save as…", files.save_as, "Ctrl+Shift+S", enabled=has_exam),
            ],
            [
                Command("Exam details…", files.edit_details, "Ctrl+I", enabled=has_exam),
            ],
            [Command("Close", files.close, "Ctrl+W", enabled=has_exam), Command("Quit", window.close, "Ctrl+Q")],
        ],
        "&Edit": [
            [
                Command(
                    "Undo",
                    session.undo,
                    "Ctrl+Z",
                    "mdi6.undo",
                    "Undo",
                    lambda: session.document and session.document.history.undoable,
                ),
                Command(
                    "Redo",
                    session.redo,
                    "Ctrl+Shift+Z; Ctrl+Y",
                    "mdi6.redo",
                    "Redo",
                    lambda: session.document and session.document.history.redoable,
                ),
                Command("Cancel the stroke or the job", cancel, "Esc"),
            ],
        ],
        "E&xport": [
            [
                part("Labels or tissue meshes…", "labels", lambda: session.labels),
                part("RNFL map…", "map", lambda: session.labels or session.stored_map),
                part("Scan…", "pixels", has_scan),
                part("Enhanced scan…", "enhanced", lambda: session.scan and session.scan.enhanced),
            ],
            [
                picture("B-scan", views.bscan, has_scan),
                picture("thickness map", views.map, has_exam),
                picture("profile", views.profile, has_exam),
                picture("3D view", views.three_d, lambda: display.three_d and has_scan()),
            ],
        ],
        "&Tools": [
            *tools,
            [
                Command("Smaller brush", partial(resize_brush, -1), "["),
                Command("Larger brush", partial(resize_brush, 1), "]"),
            ],
            [choice(NAMES[tissue], "tissue", tissue, str(tissue.value)) for tissue in Tissue if tissue],
        ],
        "&Pointer": _pointer(window, has_scan),
        "Re&view": _review(window, has_scan),
        VIEW: [
            [
                switch("Boundary lines instead of tissues", "overlay", "L", "mdi6.waves", ("tissue", "lines")),
                switch("Hide the labels", "overlay_hidden", "H", "mdi6.eye-off-outline"),
                switch("True aspect", "true_aspect", "A", "mdi6.aspect-ratio", enabled=has_scale),
                Command("Fit to the view", views.bscan.fit, "0", "mdi6.fit-to-screen-outline", enabled=has_scan),
                switch("3D view", "three_d", "V", "mdi6.cube-outline"),
                switch("Hide the left panel", "left_hidden", "F9", "mdi6.dock-left", enabled=has_exam),
            ],
            [
                Command(f"{title} page", partial(window.pages.turn_to, title), f"Ctrl+{n}" * (n < 10), enabled=may_turn)
                for n, title in enumerate(window.pages.titles, 1)
            ],
            [
                Command("Zoom in", partial(views.bscan.zoom_by, 1.4), "+; =", enabled=has_scan),
                Command("Zoom out", partial(views.bscan.zoom_by, 1 / 1.4), "-", enabled=has_scan),
                Command(
                    "Reset the contrast", partial(setattr, display, "levels", (0.0, 255.0)), "Shift+W", enabled=has_scan
                ),
            ],
            [
                step("Previous B-scan", "Up", -1),
                step("Next B-scan", "Down", 1),
                step("Ten B-scans back", "PgUp", -10),
                step("Ten B-scans on", "PgDown", 10),
                step("Previous A-scan", "Left", ascans=-1),
                step("Next A-scan", "Right", ascans=1),
            ],
        ],
        "&Run": [
            [
                Command(p.plugin.title, partial(window.run_plugin, p), p.plugin.shortcut, p.plugin.icon, "", allowed)
                for p in window.plugin_panels.values()
                for allowed in [may_turn if p.plugin.beside in window.pages.titles[1:] else has_exam]
            ]
        ],
        "&Help": [
            [
                Command("Keys and mouse", lambda: show_text(window, "Keys and mouse", _help(menus(window))), "F1"),
                Command("About OCT Studio", lambda: show_text(window, "About", _ABOUT)),
            ]
        ],
    }


def _pointer(window: "Window", enabled: Callable[[], bool]) -> list[list[Command]]:
    """What the mouse does on the B-scan, for the keys."""
    session, view = window.session, window.workspace.bscan
    nudge = view.tools["nudge"]
    assert isinstance(nudge, Nudge)
    on_view = partial(Command, enabled=enabled, within=view)
    arrows = {"Left": (-1, 0), "Right": (1, 0), "Up": (0, -1), "Down": (0, 1)}

    def finish() -> None:
        session.finish_stroke() if session.stroke else session.accept_proposal()

    return [
        [
            on_view(f"Pointer {way.lower()}{far}", partial(view.key_pointer, x * size, y * size), f"{modifier}+{way}")
            for modifier, size, far in (("Shift", 2, ""), ("Alt", 24, ", far"))
            for way, (x, y) in arrows.items()
        ],
        [
            on_view("Click", view.key_button, "Space"),
            on_view("Hold the button, to drag", partial(view.key_button, True), "Shift+Space"),
            on_view("Remove a handle", lambda: view.tool.remove(), "Backspace; Del"),
            on_view("End the shape, or apply the preview", finish, "Return; Enter"),
        ],
        [
            on_view(f"Nudge {what} {way.lower()}", partial(nudge.by_key, arrows[way][1], whole), f"{modifier}+{way}")
            for modifier, whole, what in (("Ctrl", False, "the tissue's top"), ("Ctrl+Shift", True, "all of that line"))
            for way in ("Up", "Down")
        ],
    ]


def _review(window: "Window", has_scan: Callable[[], bool]) -> list[list[Command]]:
    session, display = window.session, window.session.display
    on_labels = partial(Command, enabled=lambda: has_scan() and session.labels)
    ungradable = partial(reviewing.toggle_ungradable, session, window)
    return [
        [
            on_labels("Accept this B-scan and go on", partial(window.go_on, True), "C"),
            on_labels("Go on without accepting", partial(window.go_on, False), "Q"),
            on_labels(
                "Review or reopen this B-scan",
                lambda: reviewing.toggle_reviewed(session, reviewing.this_bscan(session)),
                "Shift+R",
            ),
            on_labels(
                "Reviewed",
                partial(reviewing.toggle_reviewed, session),
                "Ctrl+R",
                "mdi6.check-circle-outline",
                "Reviewed",
                checked=partial(reviewing.is_reviewed, session),
            ),
            Command("Next unreviewed exam", window.cohort.open_next, "N"),
        ],
        [
            Command("This B-scan is ungradable, or is not…", ungradable, "Shift+X", enabled=has_scan),
            Command(
                "The exam is ungradable, or is not…", partial(ungradable, None, True), "Ctrl+Shift+X", enabled=has_scan
            ),
        ],
        [
            Command(
                "Masked: hide other graders' work",
                lambda: setattr(display, "masked", not display.masked),
                checked=lambda: display.masked,
            ),
            on_labels("Grade in my own label set", session.show_graders_set, "Shift+G"),
            on_labels("Next label set", partial(reviewing.show_next_set, session), "Shift+L"),
            on_labels("Compare with the next label set", partial(reviewing.compare_next_set, session), "Shift+C"),
            on_labels("Take this B-scan from the compared set", partial(reviewing.take, session, 0), "T"),
            on_labels("Take it from the second compared set", partial(reviewing.take, session, 1), "Shift+T"),
            on_labels("Adjudicate", window.graders.adjudicate, "Shift+A"),
        ],
    ]


def _help(table: Menus) -> str:
    sections = [
        "\n".join(
            [
                title.replace("&", ""),
                *(f"{c.shortcut.split(';')[0]}\t{c.title}" for group in groups for c in group if c.shortcut),
            ]
        )
        for title, groups in table.items()
    ]
    return "\n\n".join([_MOUSE, *sections])
