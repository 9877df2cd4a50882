"""The system prompt: the same from call to call, so that the vendor's cache can hold it."""

from pathlib import Path

from twin.config import documents
from twin.description.plant import Plant
from twin.errors import UserError

BUNDLED_PROMPT = Path(__file__).parent / "prompts" / "system.md"


def system_prompt(plant: Plant, prompt_file: Path | None = None) -> str:
    """The file's text, then this plant's instruments and limits."""
    path = (prompt_file or BUNDLED_PROMPT).expanduser()
    if not (text := documents.read_text(path).strip()):
        raise UserError(f"the prompt file {path} is empty.")
    table, trip = plant.table, plant.trip
    instruments = ", ".join(
        f"{tag.name} ({tag.description}, {tag.unit})" for tag in table.measured if tag.name.endswith(".PV")
    )
    limits = ", ".join(
        f"{tag} ({movable.low:g} to {movable.high:g} {table.tags[tag].unit})" for tag, movable in table.movables.items()
    )
    return (
        f"{text}\n\nThe instruments are {instruments}. "
        f"This plant trips at a true reactor temperature of {trip.temperature_k:g} K, or a rise of "
        f"{trip.rate_k_min:g} K/min above {trip.rate_above_k:g} K. The setpoints that can be proposed are {limits}. "
        "A setpoint within its limits can still trip the plant."
    )
