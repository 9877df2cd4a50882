"""The tags that sum a plant up, for a status line, a report or a plot. They are found by their names."""

from twin.tags.declarations import EVERYONE, Tag
from twin.tags.table import TagTable


def loops(table: TagTable) -> list[str]:
    """The PID loops' names, unit by unit."""
    return [tag.module for tag in table.tags.values() if tag.name.endswith(".WSP")]


def measured_counterpart(table: TagTable, item: str) -> Tag | None:
    """What the PLC calculates for Truth.ITEM, if the plant's file has a tag with the same item, such as Production."""
    public = (tag for unit in table.own.units for tag in unit.tags if tag.readers == EVERYONE)
    return next((tag for tag in public if tag.name.endswith(f".{item}")), None)


def digits(tag: Tag) -> int:
    """Decimals that show about a thousandth of the tag's range."""
    return next((places for places in range(1, 7) if (tag.high - tag.low) * 10**places >= 1000), 7)
