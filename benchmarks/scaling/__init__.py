"""The parts of the scaling table.

A part is a module with a `UNIT`, three `SIZES` (small, ten times the usual, and real), and `rows(stage, size)`, which
builds the input and yields each row's name and `Cost`. Every row checks that the work was done.
"""

import shared  # noqa: F401
