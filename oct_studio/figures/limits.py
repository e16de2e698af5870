"""How reference limits and thickness are coloured, on paper and on screen.

Green, yellow and red differ in lightness as well as in hue, and the two lower ones also carry a mark.
"""

PAPER_FILLS = {"green": "#cfe9dc", "yellow": "#ffd42e", "red": "#c4261d", None: "#f1f3f5"}
SCREEN_FILLS = {"green": "#1c4a3f", "yellow": "#f7d038", "red": "#d9342b", None: "#1e252e"}
#: Text on a fill. Other fills take the usual text colour.
INKS = {"yellow": "#161b22", "red": "#ffffff"}
MARKS = {"yellow": "*", "red": "**"}
#: They tell the verdicts apart without colour.
VERDICT_MARKS = {"progressing": "▼", "possible": "▽", "none-found": "✓", "cannot-tell": "?"}
#: The percentiles between which a profile's band has each colour.
BANDS = {"red": (0, 1), "yellow": (1, 5), "green": (5, 95)}
#: The top of a map's colour scale. It is fixed, so that one colour means one thickness in every eye.
FULL_SCALE_UM = {"rnfl": 250, "gcc": 150}
