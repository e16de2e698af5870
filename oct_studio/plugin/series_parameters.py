"""The parameters of any plugin that follows an eye over time."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class SeriesChoices:
    """Choices for one run, which add to those of the patient record. A plugin's own parameter class extends this."""

    baseline: str = field(default="", metadata={"help": "leave out the visits before this date", "window": False})
    leave_out: tuple[str, ...] = field(
        default=(), metadata={"help": "a date or an input to leave out; it may be repeated", "window": False}
    )
    pool_devices: bool = field(
        default=False, metadata={"help": "compare visits from different devices", "window": False}
    )
