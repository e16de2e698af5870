"""Checks of the simulator's named choices."""

from collections.abc import Collection

from oct_studio.core.errors import UserError


def check_choice(name: str, value: str | None, known: Collection[str]) -> None:
    """Raise `UserError` unless the value is a known one, or None."""
    if value is not None and value not in known:
        raise UserError(f"The {name} must be one of {', '.join(known)}, not {value!r}.")
