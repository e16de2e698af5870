"""One table of everything the user can ask for. It feeds the menus, the toolbar, the shortcuts and the help."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from oct_studio import __version__
from oct_studio.core.tissues import NAMES, Tissue
from oct_studio.exports import What
from oct_studio.gui import demo
from oct_studio.gui.exporting import export_part, export_picture
from oct_studio.gui.session import MAX_BRUSH
from oct_studio.gui.sheets import show_text
from oct_studio.gui.tools import TOOLS

if TYPE_CHECKING:
    from oct_studio.gui.window import Window

_MOUSE = """Mouse
Scroll\tStep through B-scans
Ctrl+scroll\tZoom
Middle drag\tPan
Right drag\tWindow and level
Click on a map\tGo to that A-scan
Right-click on a map\tMove the circle's centre
Drag in 3D\tTurn; right drag pans, double-click resets"""
_ABOUT = f"""OCT Studio {__version__}

Research software. It is not a medical device, and its results must not be the basis of a diagnosis.

Nothing leaves this machine. Each model's card says what it learned from and on what terms."""


@dataclass(frozen=True)
class Command:
    """`button` is its text on the toolbar, if it is there. With `checked`, it is a switch."""

    title: str
    run: Callable[[], object]
    shortcut: str = ""
    icon: str = ""
    button: str = ""
    enabled: Callable[[], object] = lambda: True
    checked: Callable[[], bool] | None = None


#: By menu, in groups that separators part.
Menus = dict[str, list[list[Command]]]


def menus(window: "Window") -> Menus:
    session, display, files, views = window.session, window.session.display, window.files, window.workspace

    def has_exam() -> bool:
        return session.exam is not None

    def has_scan() -> bool:
        return session.scan is not None

    def has_scale() -> bool:
        return session.scan is not None and None not in session.scan.geometry.spacing_um[1:]

    def choice(title: str, name: str, value: object, shortcut: str, icon: str = "", button: str = "") -> Command:
        run = partial(setattr, display, name, value)
        return Command(title, run, shortcut, icon, button, has_scan, lambda: getattr(display, name) == value)

    def switch(
        title: str,
        name: str,
        shortcut: str,
        icon: str,
        button: str,
        values: tuple = (False, True),
        enabled: Callable = has_scan,
    ) -> Command:
        def is_on() -> bool:
            return bool(getattr(display, name) == values[1])

        return Command(
            title, lambda: setattr(display, name, values[not is_on()]), shortcut, icon, button, enabled, is_on
        )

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
        else:
            window.jobs.cancel()

    tools = [choice(tool.title, "tool", name, tool.shortcut, tool.icon, tool.title) for name, tool in TOOLS.items()]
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
            [
                Command(
                    "Reviewed",
                    session.toggle_reviewed,
                    "Ctrl+R",
                    "mdi6.check-circle-outline",
                    "Reviewed",
                    lambda: session.labels,
                    lambda: session.is_reviewed,
                ),
                Command("Next unreviewed exam", window.cohort.open_next, "N"),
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
            tools[:3],
            tools[3:],
            [
                Command("Smaller brush", partial(resize_brush, -1), "["),
                Command("Larger brush", partial(resize_brush, 1), "]"),
            ],
            [choice(NAMES[tissue], "tissue", tissue, str(tissue.value)) for tissue in Tissue if tissue],
        ],
        "&View": [
            [
                switch("Boundary lines instead of tissues", "overlay", "L", "mdi6.waves", "Lines", ("tissue", "lines")),
                switch("Hide the labels", "overlay_hidden", "H", "mdi6.eye-off-outline", "Hide"),
                switch("True aspect", "true_aspect", "A", "mdi6.aspect-ratio", "1:1 µm", enabled=has_scale),
                Command("Fit to the view", views.bscan.fit, "0", "mdi6.fit-to-screen-outline", "Fit", has_scan),
                switch("3D view", "three_d", "V", "mdi6.cube-outline", "3D"),
            ],
            [
                Command(f"{title} page", partial(window.pages.turn_to, title), f"Ctrl+{n}" * (n < 10), enabled=has_exam)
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
                Command(p.plugin.title, partial(window.run_plugin, p), p.plugin.shortcut, p.plugin.icon, "", has_exam)
                for p in window.plugin_panels.values()
            ]
        ],
        "&Help": [
            [
                Command("Keys and mouse", lambda: show_text(window, "Keys and mouse", _help(menus(window))), "F1"),
                Command("About OCT Studio", lambda: show_text(window, "About", _ABOUT)),
            ]
        ],
    }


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
