"""The register map: two registers for each number that `controller` may read.

PLC programs hold these addresses, so they must never move. A tag's place is its line in addresses.txt, which only
grows: `python -m twin.modbus.registers` appends the tags that are new. Until then they follow the listed ones.
"""

from pathlib import Path

from twin.config.settings import bundled_plant
from twin.tags.declarations import Kind, Tag, User
from twin.tags.table import TagTable

ADDRESSES = Path(__file__).with_name("addresses.txt")


def register_type(tag: Tag) -> str:
    return "float32" if tag.kind == Kind.ANALOG else "uint32"


def _places(table: TagTable) -> tuple[list[str], dict[str, Tag]]:
    # A text with a field, such as SIS.FirstOut, has a number behind it.
    mapped = {
        name: tag
        for name, tag in table.tags.items()
        if User.CONTROLLER in tag.readers and (tag.kind != Kind.TEXT or tag.field)
    }
    return list(dict.fromkeys([*ADDRESSES.read_text(encoding="utf-8").split(), *mapped])), mapped


def register_map(table: TagTable) -> dict[int, Tag]:
    """Each tag by its first register, counted from 0. A listed tag that this plant lacks leaves a gap."""
    names, mapped = _places(table)
    return {2 * place: mapped[name] for place, name in enumerate(names) if name in mapped}


if __name__ == "__main__":
    every_tag = bundled_plant("train").table
    ADDRESSES.write_text("\n".join(_places(every_tag)[0]) + "\n", encoding="utf-8", newline="\n")
