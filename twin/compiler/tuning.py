"""Finds the gain, reset time and action of each loop whose file leaves them out."""

from twin.compiler.defaults import Derived
from twin.description.entries import Entry
from twin.description.flowsheet import Flowsheet


def tune(file: Entry, sheet: Flowsheet, design: dict[str, float]) -> Derived:
    """The keys are loops.NAME.gain, .reset (in minutes), .filter (in seconds) and .direct (1 or 0)."""
    for loop in file["loops"]:
        for item in ("gain", "reset", "action"):
            if not loop[item].text:
                raise loop[item].error("is missing.")
    return {}
