"""Colours that stay apart under the common kinds of colour blindness."""

INK, MUTED, RULE, GRID = "#1b2230", "#566070", "#b6bdc8", "#e9ecf1"

# Okabe and Ito's palette, without its yellow, and then three of Paul Tol's. Shapes differ as well.
SERIES = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#222222",
    "#882255",
    "#999933",
    "#6a5acd",
)
SHAPES = "os^Dv<>PX*h"

# Pictures are grey, so that the one hue in them can only mean "unknown". static/pixels.js uses the same.
UNKNOWN = "#4a90d0"
SIGNED, UNSIGNED = "RdBu_r", "Blues"
