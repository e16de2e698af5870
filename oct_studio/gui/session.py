"""What the window shows and how: the open exam, the cursor and the display settings. Views listen to this."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from psygnal import Signal, SignalGroupDescriptor

from oct_studio.core import extra_strokes, forms, grading, header
from oct_studio.core.edits import Edit, Where, put
from oct_studio.core.errors import UserError
from oct_studio.core.exam import WORKING_SET, Exam, Scan, ThicknessMap
from oct_studio.core.extras import Marks
from oct_studio.core.finding import Finding
from oct_studio.core.geometry import Point
from oct_studio.core.labels import LabelSet
from oct_studio.core.protocol import Label, Protocol
from oct_studio.core.strokes import Stroke
from oct_studio.core.tissues import Tissue
from oct_studio.formats.store.document import Document
from oct_studio.gui.background import wait_for
from oct_studio.measure.settings import DEFAULT_SETTINGS, Settings

MAX_BRUSH = 120


@dataclass
class Display:
    """Settings that are not part of the exam. Assigning to one emits `events.<name>`."""

    events: ClassVar[Any] = SignalGroupDescriptor()

    tool: str = "move"
    tissue: Tissue = Tissue.RNFL
    brush: int = 14
    locked: frozenset[int] = frozenset()
    hidden: frozenset[int] = frozenset()
    opacity: dict[int, float] = field(default_factory=lambda: dict.fromkeys(Tissue, 1.0))
    overlay: Literal["tissue", "lines"] = "tissue"
    overlay_hidden: bool = False
    overlay_strength: float = 0.35
    levels: tuple[float, float] = (0.0, 255.0)
    #: The share of the B-scan, from the left, that shows raw pixels where there are enhanced ones.
    wipe: float = 0.5
    true_aspect: bool = False
    map_tissue: Tissue = Tissue.RNFL
    three_d: bool = False
    left_hidden: bool = False
    grader: str = ""
    #: Other graders' work is hidden, and edits go to the grader's own label set.
    masked: bool = False
    #: The label sets whose boundaries are drawn beside those of the shown one.
    compared: tuple[str, ...] = ()
    #: A study's protocol keeps `masked` on.
    mask_locked: bool = False
    #: The protocol's label that the tools mark in place of a tissue, and the ids of those that are hidden.
    extra: Label | None = None
    hidden_extras: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Proposal:
    """An edit that awaits the user's word, and the surfaces and marks that it would give each B-scan."""

    edit: Edit
    lines: dict[int, np.ndarray]
    marks: dict[int, Marks] = field(default_factory=dict)


class ChangeMap(NamedTuple):
    """As `Host.offer_change_map` takes it."""

    layer: str
    change_um: np.ndarray


class Session:
    #: Another exam, scan or label set is shown, or the exam's details changed.
    replaced = Signal()
    #: An edit changed labels.
    edited = Signal()
    moved = Signal()
    proposed = Signal()
    settings_changed = Signal()
    #: Something went wrong that the user must be told of.
    failed = Signal(str)
    #: A few words for the status bar.
    hinted = Signal(str)

    def __init__(self) -> None:
        self.display = Display()
        #: How to measure any exam. `exam_settings` adds the label set that is on screen.
        self.settings = DEFAULT_SETTINGS
        self.document: Document | None = None
        #: That of the study that the exam lies in, and the label set of the user's own grading, if this is its file.
        self.protocol: Protocol | None = None
        self.study_set: str | None = None
        #: The protocol's labels, and any others that the shown label set has marks of.
        self.extra_labels: tuple[Label, ...] = ()
        self.scan_index = self.bscan = self.ascan = 0
        #: The B-scan that the review queue last led to.
        self.queue_at: int | None = None
        self.stroke: Stroke | None = None
        self._chosen_set: str | None = None
        self._masked_sets: set[str] = set()
        self.proposal: Proposal | None = None
        #: It is dropped at any change to the exam or the settings.
        self.change_map: ChangeMap | None = None
        #: This rises whenever what is shown changes, so that a late result can tell.
        self.revision = 0
        #: Returns once no save is under way. An edit is finished only after that.
        self.await_save: Callable[[], object] = lambda: None
        self.replaced.connect(self._outdate)
        self.replaced.connect(self._list_extras)
        self.edited.connect(self._outdate)
        self.display.events.grader.connect(self._regrade)
        self.display.events.masked.connect(self._regrade)

    def _outdate(self) -> None:
        self.revision += 1
        self.change_map = None
        self._masked_sets = self.scan.label_sets.keys() - self._visible_sets(self.scan) if self.scan else set()
        if self.proposal:
            self.propose(None)

    def _list_extras(self) -> None:
        name = self.label_set or self.own_set
        self.extra_labels = forms.labels_in(self.exam, name, self.protocol) if self.exam else ()

    def _regrade(self) -> None:
        self.display.masked |= self.display.mask_locked
        if self.document:
            self.document.history.who = self.display.grader
        self.show_label_set(None)

    @property
    def exam(self) -> Exam | None:
        return self.document.exam if self.document else None

    def snapshot(self) -> Exam | None:
        """The exam for another thread or process to measure: without masked label sets, and sharing its arrays."""
        if self.exam is None:
            return None
        scans = [replace(scan, label_sets=self._visible_sets(scan)) for scan in self.exam.scans]
        return replace(self.exam, scans=scans, findings=dict(self.exam.findings))

    def _visible_sets(self, scan: Scan) -> dict[str, LabelSet]:
        masked, grader = self.display.masked, self.display.grader
        sets = scan.label_sets.items()
        return {name: labels for name, labels in sets if not (masked and grading.is_others(name, labels, grader))}

    @property
    def exam_settings(self) -> Settings:
        """The settings for the open exam, which is measured from the label set on screen."""
        is_usual = self.scan is None or self.label_set == self.scan.default_set
        return replace(self.settings, label_set="" if is_usual else self.label_set or "")

    def choose_settings(self, settings: Settings) -> None:
        if (settings := replace(settings, label_set="")) != self.settings:
            self.settings, self.change_map = settings, None
            self.settings_changed.emit()

    @property
    def scan(self) -> Scan | None:
        return self.exam.scans[self.scan_index] if self.exam and self.exam.scans else None

    def is_shown(self, scan: Scan | None) -> bool:
        """Whether this scan, perhaps of a `snapshot`, is the one on screen."""
        return scan is not None and self.scan is not None and scan.pixels is self.scan.pixels

    @property
    def stored_map(self) -> ThicknessMap | None:
        """In an exam without scans, the map of the chosen tissue, or else its first."""
        if self.exam is None or self.exam.scans:
            return None
        wanted = self.display.map_tissue.name.lower()
        return next((m for m in self.exam.maps if m.layer == wanted), self.exam.maps[0])

    @property
    def eye(self) -> str | None:
        return self.exam.details.eye if self.exam else None

    @property
    def label_set(self) -> str | None:
        names = self.label_sets
        wanted = (self._chosen_set, self.own_set, WORKING_SET, *names)
        return next((name for name in wanted if name in names), None)

    @property
    def label_sets(self) -> list[str]:
        """The names of those that may be seen."""
        return [name for name in self.scan.label_sets if name not in self._masked_sets] if self.scan else []

    @property
    def own_set(self) -> str:
        """The label set that new labels go to: the grader's own in a study, while masked, or if they chose it."""
        graders = self.study_set or grading.set_of(self.display.grader)
        return graders if self.study_set or self.display.masked or self._chosen_set == graders else WORKING_SET

    @property
    def compared(self) -> dict[str, LabelSet]:
        names = [name for name in self.display.compared if name in self.label_sets and name != self.label_set]
        return {name: self.scan.label_sets[name] for name in names} if self.scan else {}

    @property
    def labels(self) -> LabelSet | None:
        if self.stroke:
            return self.stroke.labels
        return self.scan.label_sets[self.label_set] if self.scan and self.label_set else None

    def show(self, document: Document | None) -> None:
        self.finish_stroke()
        if self.document:
            self.document.history.changed.disconnect(self._changed)
        self.document, self.protocol, self.study_set, self.display.extra = document, None, None, None
        if document:
            document.history.changed.connect(self._changed)
            document.run_slow = wait_for
            document.history.who = self.display.grader
        self.show_scan(0)
        self.display.levels = (0.0, 255.0)

    def show_scan(self, index: int) -> None:
        self.finish_stroke()
        self.scan_index, self._chosen_set, self.queue_at = index, None, None
        if self.scan:
            bscans, _, ascans = self.scan.shape
            self.bscan, self.ascan = bscans // 2 if self.scan.geometry.pattern == "raster" else 0, ascans // 2
        self.replaced.emit()

    def show_label_set(self, name: str | None) -> None:
        self.finish_stroke()
        self._chosen_set = name
        self.replaced.emit()

    def go_to(self, bscan: int | None = None, ascan: int | None = None) -> None:
        if self.scan is None:
            return
        bscans, _, ascans = self.scan.shape
        bscan = min(max(self.bscan if bscan is None else bscan, 0), bscans - 1)
        ascan = min(max(self.ascan if ascan is None else ascan, 0), ascans - 1)
        if bscan != self.bscan:
            self.finish_stroke()
        if (bscan, ascan) != (self.bscan, self.ascan):
            self.bscan, self.ascan = bscan, ascan
            self.moved.emit()

    @contextmanager
    def reporting(self, prefix: str = "") -> Iterator[None]:
        """Show a `UserError` instead of raising it."""
        try:
            yield
        except UserError as error:
            self.failed.emit(f"{prefix}{error}")

    def show_graders_set(self) -> None:
        """Show the grader's own label set, which starts as a copy of the shown one."""
        self.finish_stroke()
        name = self.study_set or grading.set_of(self.display.grader)
        if self.exam and self.labels and name not in self.label_sets:
            copy = wait_for(partial(grading.fresh_copy, self.labels))
            self.do(put("Own labels", self.exam, {(self.scan_index, name): copy}))
        self.show_label_set(name)

    def set_to_edit(self) -> str | None:
        """The name of the label set that an edit goes to. A masked grader's always go to their own."""
        if (self.display.masked or self.study_set) and self.labels and self.label_set != self.own_set:
            self.show_graders_set()
            return self.own_set if self.label_set == self.own_set else None
        return self.label_set or self.own_set

    def begin_stroke(self, title: str) -> Stroke | None:
        self.finish_stroke()
        if self.document and self.scan and (name := self.set_to_edit()):
            with self.reporting():
                self.document.check_writable()
                self.display.overlay_hidden = False
                where = Where(self.scan_index, name, self.bscan)
                if extra := self.display.extra:
                    self.display.hidden_extras -= {extra.id}
                    self.stroke = extra_strokes.begin(self.document.history, where, title, extra)
                else:
                    self.stroke = Stroke(self.document.history, where, title, self.display.locked)
        return self.stroke

    def finish_stroke(self, keep: bool = True) -> None:
        if self.stroke and keep:
            self.await_save()
        stroke, self.stroke = self.stroke, None
        if stroke:
            committed = False
            if keep:
                with self.reporting():
                    committed = stroke.finish()
            else:
                stroke.cancel()
            if not committed:
                self.edited.emit()

    def do(self, edit: Edit) -> bool:
        """Returns whether it was done. If not, the user has been told why."""
        return self._change(lambda document: document.history.do(edit)) is not None

    def propose(self, proposal: Proposal | None) -> None:
        self.proposal = proposal
        self.proposed.emit()

    def accept_proposal(self) -> None:
        self.finish_stroke()
        if self.proposal:
            self.do(self.proposal.edit)

    def revise(self, title: str, revised: Exam) -> None:
        """Make the exam's details and geometry those of a revised copy, as one step."""
        if self.exam and (described := header.describe(revised)) != header.describe(self.exam):
            self.do(Edit(title, described))

    def keep(self, title: str, findings: dict[str, Finding], amend: bool = False) -> None:
        """Store findings on the exam, as one step. With `amend`, it joins the last step if that has this title."""
        if self.document:
            steps = self.document.history.undoable
            joins = amend and steps and steps[-1].title == title
            if self.do(put(title, self.document.exam, {}, findings)) and joins:
                steps.pop()  # Undoing the earlier step restores all findings as they were before it.

    def place_disc(self, centre: Point | None) -> None:
        """None goes back to finding the centre automatically."""
        if self.exam is None:
            return
        scans, maps = list(self.exam.scans), self.exam.maps
        if self.scan:
            scans[self.scan_index] = replace(self.scan, geometry=replace(self.scan.geometry, disc_centre=centre))
        else:
            maps = [replace(m, disc_centre=centre) if m is self.stored_map else m for m in maps]
        self.revise("Disc centre", replace(self.exam, scans=scans, maps=maps))

    def undo(self) -> None:
        self._reveal(self._change(lambda document: document.history.undo()))

    def redo(self) -> None:
        self._reveal(self._change(lambda document: document.history.redo()))

    def _change(self, step: Callable[[Document], Edit | None]) -> Edit | None:
        self.finish_stroke()
        self.await_save()
        with self.reporting():
            return step(self.document) if self.document else None
        return None

    def _reveal(self, edit: Edit | None) -> None:
        """Go to where an undone or redone stroke was, so that nothing changes out of sight."""
        if edit and not edit.header and len(edit.bscans) == 1:
            (where,) = edit.bscans
            if where.scan != self.scan_index:
                self.show_scan(where.scan)
            if where.part != self.label_set and where.part in self.label_sets:
                self.show_label_set(where.part)
            self.go_to(where.bscan)

    def _changed(self, edit: Edit) -> None:
        (self.replaced if edit.header else self.edited).emit()
