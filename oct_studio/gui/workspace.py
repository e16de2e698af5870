"""The centre of the window: the views, each under a strip with its title and its own controls."""

from collections.abc import Callable

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QComboBox, QSplitter, QToolButton, QWidget

from oct_studio.core.tissues import LAYERS, NAMES
from oct_studio.gui.analysis import ExamAnalysis
from oct_studio.gui.session import Session
from oct_studio.gui.three_d.colouring import CHOICES, TISSUES
from oct_studio.gui.three_d.view import ThreeDView
from oct_studio.gui.tools.editor import BScanEditor
from oct_studio.gui.views.fundus import FundusView, ThicknessView
from oct_studio.gui.views.profile import ProfileView
from oct_studio.gui.views.slices import CrossSection
from oct_studio.gui.widgets import column, holding, icon_button, label, row, slider

_BELOW_SHARES = 25, 31, 44


def _pane(view: QWidget, *controls: QWidget | None) -> QWidget:
    strip = holding(row(*controls))
    strip.setContentsMargins(8, 0, 6, 0)
    strip.setFixedHeight(28)
    return holding(column(strip, view, spacing=0))


def _split(direction: Qt.Orientation, shares: dict[QWidget, int], splitter: QSplitter | None = None) -> QSplitter:
    splitter = splitter or QSplitter()
    splitter.setOrientation(direction)
    splitter.setHandleWidth(1)
    splitter.setChildrenCollapsible(False)
    for widget in shares:
        splitter.addWidget(widget)
    splitter.setSizes([100 * share for share in shares.values()])
    return splitter


class Workspace(QSplitter):
    def __init__(self, session: Session, export_picture: Callable[[QWidget], None]) -> None:
        super().__init__()
        self._session = session
        self.analysis = ExamAnalysis(session, self)
        self.bscan, self.cross_section, self.three_d = (
            BScanEditor(session),
            CrossSection(session),
            ThreeDView(session, self.analysis),
        )
        self.fundus, self.map = FundusView(session, self.analysis), ThicknessView(session, self.analysis)
        self.profile = ProfileView(session, self.analysis)

        self.position = label(style="muted")
        self.position.setFixedWidth(76)
        self.slider = slider("B-scan", 0, 0, 0, session.go_to)
        self.map_tissue = QComboBox()
        self.map_tissue.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.map_tissue.activated.connect(
            lambda: setattr(session.display, "map_tissue", LAYERS[self.map_tissue.currentIndex()])
        )
        self.cut, self.volume = QCheckBox("Cut"), QCheckBox("Volume")
        self.cut.setToolTip("Cut the tissues open at the B-scan on screen")
        self.volume.setToolTip("Show the scan's own pixels as a volume")
        self.cut.setChecked(self.three_d.cut)
        for box in (self.cut, self.volume):
            box.toggled.connect(lambda: self.three_d.set_options(self.cut.isChecked(), self.volume.isChecked()))
        self.colours = QComboBox()
        self.colours.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.colours.setToolTip(
            "Colour the retina's surface by the thickness of the map's layer, its percentile, or its change"
        )
        self.colours.addItems(CHOICES)
        self.colours.currentTextChanged.connect(self._colour_by)
        self.enlarge = icon_button("mdi6.arrow-expand", "Fill the page with the 3D view", self._arrange)
        self.enlarge.setCheckable(True)
        camera = icon_button("mdi6.camera-outline", "Save this picture", lambda: export_picture(self.three_d))
        self._fundus_title = label(style="heading")

        self.wipe = slider("Wipe between raw and enhanced", 0, 100, 50, self._wiped)
        self.wipe.setFixedWidth(64)
        self.wipe.setToolTip("Move the line between the raw and the enhanced picture")
        self._wipe_row = holding(row(label("Wipe", "muted"), self.wipe))
        self._switches = row(self._wipe_row, spacing=0)
        self._bscan_pane = _pane(
            self.bscan, label("B-SCAN", "heading"), self.position, self.slider, holding(self._switches)
        )
        self._cross_pane = _pane(self.cross_section, label("ACROSS B-SCANS", "heading"), None)
        self._three_d_pane = _pane(
            self.three_d, label("3D", "heading"), self.colours, None, self.cut, self.volume, camera, self.enlarge
        )
        self._fundus_pane = _pane(self.fundus, self._fundus_title, None)
        map_pane = _pane(self.map, label("THICKNESS", "heading"), None, self.map_tissue)
        profile_pane = _pane(self.profile, self.profile.measures, None, self.profile.caption)
        self._slices = _split(
            Qt.Orientation.Horizontal, {self._bscan_pane: 70, self._cross_pane: 28, self._three_d_pane: 66}
        )
        below = zip((self._fundus_pane, map_pane, profile_pane), _BELOW_SHARES, strict=True)
        self._below = _split(Qt.Orientation.Horizontal, dict(below))
        _split(Qt.Orientation.Vertical, {self._slices: 61, self._below: 39}, self)

        self.analysis.updated.connect(lambda: self.bscan.show_measured(self.analysis.result.source))
        session.replaced.connect(self._arrange)
        session.display.events.three_d.connect(self._arrange)
        session.moved.connect(self._show_position)
        self._arrange()

    def add_switch(self, action: QAction) -> None:
        switch = QToolButton()
        switch.setDefaultAction(action)
        self._switches.addWidget(switch)

    def _colour_by(self, choice: str) -> None:
        """A cut would hide half of a map."""
        self.cut.setChecked(choice == TISSUES)
        self.three_d.colour_by(choice)

    def _wiped(self, percent: int) -> None:
        self._session.display.wipe = percent / 100

    def _arrange(self) -> None:
        """Show the views that this exam has something for."""
        session, scan, exam = self._session, self._session.scan, self._session.exam
        pattern = scan.geometry.pattern if scan else None
        self._slices.setVisible(session.stored_map is None)
        is_enlarged = self.enlarge.isChecked() and session.display.three_d and scan is not None
        for pane in (self._bscan_pane, self._below):
            pane.setHidden(is_enlarged)
        if self._fundus_pane.isHidden() != (is_map := session.stored_map is not None):
            self._fundus_pane.setHidden(is_map)
            self._below.setSizes([100 * share for share in ((0, 58, 42) if is_map else _BELOW_SHARES)])
        self._three_d_pane.setVisible(session.display.three_d and scan is not None)
        is_cube = scan is not None and pattern == "raster" and not scan.geometry.circles
        self._cross_pane.setVisible(is_cube and not session.display.three_d)
        self._wipe_row.setVisible(scan is not None and scan.enhanced is not None)
        self.volume.setEnabled(pattern in ("raster", "radial"))
        self._fundus_title.setText("EN FACE" if exam and exam.localizer is None else "LOCALIZER")
        count = len({m.layer for m in exam.maps}) if exam and session.stored_map else len(LAYERS)
        self.map_tissue.clear()
        self.map_tissue.addItems([NAMES[tissue].split(",")[0] for tissue in LAYERS[: max(count, 2)]])
        self.map_tissue.setEnabled(count > 1)
        shown = (
            ("rnfl", "gcc").index(stored.layer)
            if (stored := session.stored_map)
            else LAYERS.index(session.display.map_tissue)
        )
        self.map_tissue.setCurrentIndex(shown)
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(scan.shape[0] - 1 if scan else 0)
        self.slider.setEnabled(self.slider.maximum() > 0)
        self._show_position()

    def _show_position(self) -> None:
        scan = self._session.scan
        self.position.setText(f"{self._session.bscan + 1} of {scan.shape[0]}" if scan else "")
        with QSignalBlocker(self.slider):
            self.slider.setValue(self._session.bscan)
