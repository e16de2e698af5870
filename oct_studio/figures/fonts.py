"""Find fonts on this computer for the letters that a figure's own font lacks, as in a Chinese or a Thai name."""

import unicodedata
from functools import cache

from oct_studio.core.errors import UserError
from oct_studio.figures.style import FONT

#: The usual fonts of Windows, macOS and Linux are tried first, by how their names begin.
_USUAL = ("Segoe UI", "Microsoft YaHei", "Yu Gothic", "Malgun", "Nirmala", "Arial Unicode", "Hiragino", "Noto Sans")
#: Matplotlib joins letters, and sets them from right to left, from this release on.
_SHAPES_FROM = (3, 11)


@cache
def _family_with(letter: str) -> str | None:
    from matplotlib.font_manager import FontProperties, fontManager, get_font

    # The Last Resort font has a box for every letter.
    installed = sorted({font.name for font in fontManager.ttflist if not font.name.startswith("Last Resort")})
    for family in [FONT, *sorted(installed, key=lambda name: not name.startswith(_USUAL))]:
        if get_font(fontManager.findfont(FontProperties(family=[family]))).get_char_index(ord(letter)):
            return family
    return None


def _rare_letters(text: str) -> list[str]:
    return [letter for letter in dict.fromkeys(text) if letter.isprintable() and ord(letter) > 0xFF]


def families_for(text: str) -> list[str]:
    """The figure's own font, and then those that it must fall back on."""
    return list(dict.fromkeys([FONT, *filter(None, map(_family_with, _rare_letters(text)))]))


def check_printable(text: str) -> None:
    """Raises `UserError` if a letter would print as a box, or a word back to front."""
    for letter in _rare_letters(text):
        import matplotlib

        if _family_with(letter) is None:
            raise UserError(f"No font on this computer has the letter {letter}. Install one, or spell it another way.")
        if unicodedata.bidirectional(letter) in ("R", "AL") and matplotlib.__version_info__ < _SHAPES_FROM:
            raise UserError("Text that runs from right to left needs Matplotlib 3.11 or later. Update it.")
