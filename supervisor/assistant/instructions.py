"""The system prompt: the same from call to call, so that the vendor's cache can hold it."""

from pathlib import Path

from twin.config import documents
from twin.description.flowsheet import Flowsheet, Limit, Trip
from twin.description.plant import Plant
from twin.errors import UserError

BUNDLED_PROMPT = Path(__file__).parent / "prompts" / "system.md"


def system_prompt(plant: Plant, prompt_file: Path | None = None) -> str:
    """The file's text, then this plant's own notes, instruments, loops and limits."""
    path = (prompt_file or BUNDLED_PROMPT).expanduser()
    if not (text := documents.read_text(path).strip()):
        raise UserError(f"the prompt file {path} is empty.")
    table, sheet = plant.table, plant.flowsheet
    instruments = ", ".join(f"{each.tag} ({each.description}, {each.unit})" for each in sheet.instruments.values())
    loops = ", ".join(
        f"{loop.name} sets {loop.slave}" if loop.slave else f"{loop.name} moves {loop.valve or loop.output_description}"
        for loop in sheet.loops.values()
    )
    trips = ", or when ".join(in_words(sheet, trip) for trip in sheet.trips)
    limits = ", ".join(
        f"{tag} ({movable.low:g} to {movable.high:g} {table.tags[tag].unit})" for tag, movable in table.movables.items()
    )
    return (
        f"{text}\n\nThe plant: {plant.notes or plant.description or plant.name}\n\n"
        f"The instruments are {instruments}. Of the loops, {loops or 'there are none'}. "
        f"The interlock reads true values, and trips the plant when {trips}. "
        f"The setpoints that can be proposed are {limits or 'none'}. "
        "A setpoint within its limits can still trip the plant."
    )


def in_user_units(sheet: Flowsheet, limit: Limit) -> tuple[str, float, str]:
    """What is limited, to which value, and in which unit."""
    watched = sheet.watched[limit.signal]
    if limit.on_rate:
        return f"the change of {watched.name}", 60 * limit.value / watched.measure.scale, f"{watched.unit}/min"
    return watched.name, watched.measure.from_si(limit.value), watched.unit


def in_words(sheet: Flowsheet, trip: Trip) -> str:
    sides = (("least" if limit.upper else "most", *in_user_units(sheet, limit)) for limit in trip.limits)
    return " and ".join(f"{what} is at {side} {value:g} {unit}".rstrip() for side, what, value, unit in sides)
