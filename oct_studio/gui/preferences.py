"""Keep the user's circle, axes and reference limits from one day to the next."""

from dataclasses import replace

from PySide6.QtCore import QSettings

from oct_studio.core.errors import UserError, plain
from oct_studio.gui.session import Session

_KEPT = {"circle_mm": float, "axis": str, "reference": str}


def remember_settings(session: Session, store: QSettings) -> list[str]:
    """Restore them now, and store each change.

    One that cannot be used, such as a reference on a drive that is not connected, gives way to the default. It stays
    stored until the user chooses another. Returns a message for each such one.
    """
    problems = []
    for name, kind in _KEPT.items():
        if (value := store.value(f"measuring/{name}")) is None:
            continue
        try:
            if name == "reference" and value != "auto":
                from oct_studio.measure import reference

                reference.load(str(value))
            session.choose_settings(replace(session.settings, **{name: kind(value)}))
        except (UserError, ValueError, TypeError) as error:
            what = {"circle_mm": "circle", "axis": "axes", "reference": "reference limits"}[name]
            problems.append(f"Your choice of {what} cannot be used, so the usual one is. {plain(error)}")
    last = session.settings

    def store_changes() -> None:
        nonlocal last
        for name in _KEPT:
            if (value := getattr(session.settings, name)) != getattr(last, name):
                store.setValue(f"measuring/{name}", value)
        last = session.settings

    session.settings_changed.connect(store_changes)
    return problems
