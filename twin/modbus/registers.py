"""The plant's own register map: two registers for each number that `controller` may read.

PLC programs hold these addresses, so a new release must not move them. configs/modbus-addresses.txt fixes the order
of the tags that every plant has, and the whole map of the default plant and of those that grew out of it. It only
grows: `python -m twin.modbus.registers` appends the tags that are new. Until then they follow the listed ones.
"""

from collections.abc import Iterable

from twin.config.documents import BUNDLED
from twin.config.settings import bundled_plant
from twin.tags.declarations import Kind, Tag, User
from twin.tags.hil import FRAME, HEARTBEAT, is_input
from twin.tags.table import TagTable

ADDRESSES = BUNDLED / "modbus-addresses.txt"
_FIRST_BLOCK = 18  # a plant that has these first tags of the list is laid out by the list alone
_BLOCK = 1000
_STATUS = (FRAME, "Controller.Active", "Sim.Run", "Sim.Time", "SIS.Tripped")


def register_type(tag: Tag) -> str:
    return "float32" if tag.kind == Kind.ANALOG else "uint32"


def _mapped(table: TagTable) -> dict[str, Tag]:
    # A text with a field, such as SIS.FirstOut, has a number behind it.
    return {
        name: tag
        for name, tag in table.tags.items()
        if User.CONTROLLER in tag.readers and (tag.kind != Kind.TEXT or tag.field)
    }


def _listed(more: Iterable[str] = ()) -> list[str]:
    return list(dict.fromkeys([*ADDRESSES.read_text(encoding="utf-8").split(), *more]))


def register_map(table: TagTable) -> dict[int, Tag]:
    """Each tag by its first register, counted from 0, in rising order."""
    left = _mapped(table)
    blocks = [_listed(left)] if left.keys() >= set(_listed()[:_FIRST_BLOCK]) else _blocks(table, left)
    placed: dict[int, Tag] = {}
    for number, names in enumerate(blocks):
        start = max(number * _BLOCK, max(placed, default=-2) + 2)
        placed |= {start + 2 * place: left.pop(name) for place, name in enumerate(names) if name in left}
    return placed


def _blocks(table: TagTable, mapped: dict[str, Tag]) -> list[list[str]]:
    """Each kind of tag has a block, so that an instrument or a valve added at the end of its section moves nothing."""
    own = [tag.name for unit in table.own.units for tag in unit.tags if tag.name in mapped]
    inputs = [name for name in own if is_input(mapped[name])]
    loops = [name for name in own if name.endswith((".SP", ".OP"))]
    commands = [name for name, tag in mapped.items() if User.CONTROLLER in tag.writers and name != HEARTBEAT]
    forces = [name for name, tag in mapped.items() if tag.module == "Force" and tag.field]
    others = [name for name in own if name not in (*inputs, *loops)] + forces
    theirs = {*own, *commands, *forces}
    system = [name if name not in theirs else "" for name in _listed(name for name in mapped if name not in theirs)]
    return [[HEARTBEAT, *commands], [*_STATUS, *inputs], loops, system, others]


if __name__ == "__main__":
    ADDRESSES.write_text("\n".join(_listed(_mapped(bundled_plant("train").table))) + "\n", "utf-8", newline="\n")
