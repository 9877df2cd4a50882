"""An outside controller's end of its link to the plant. The other end is twin.live.links.controller."""

import json
import math
from collections.abc import Callable, Mapping, Sequence

from twin.client.plant import PlantClient
from twin.errors import UserError, choose
from twin.tags.hil import FRAME, HEARTBEAT
from twin.tags.table import TagTable

# One scan's measured tags by name, with Controller.Frame and Sim.Run. A Bad value is NaN.
Frame = Mapping[str, float]
# From a frame to the commands: one for each of the plant's `table.valves` in order, or any of them by name.
Commands = Sequence[float] | Mapping[str, float] | float
Control = Callable[[Frame], Commands]
# From a frame to the elements of `table.safety_outputs`, each True while it is energised.
SafetyLogic = Callable[[Frame], Mapping[str, float]]


def _decode(text: str) -> Frame:
    return {name: math.nan if value is None else value for name, value in json.loads(text).items()}


def _in_order(commands: Commands, frame: Frame, table: TagTable) -> Sequence[float]:
    """A valve that is not named stays where it is."""
    if isinstance(commands, Mapping):
        names = dict(zip(table.own.valves, table.valves, strict=True)) | {tag: tag for tag in table.valves}
        given = {names[choose(name, names, "valve")]: value for name, value in commands.items()}
        return [given.get(tag, frame[output]) for tag, output in table.valves.items()]
    listed = [commands] if isinstance(commands, int | float) else [*(() if commands is None else commands)]
    if len(listed) != len(table.valves):
        raise UserError(
            f"the controller returned {len(listed)} commands. Return one for each of {', '.join(table.own.valves)}, "
            "in that order, or a dictionary by those names."
        )
    return listed


async def next_frame(client: PlantClient, after: int = 0) -> Frame:
    """The newest frame, once it is not `after`. In a paused plant that same frame comes again after a moment."""
    return _decode(await client.call("Controller.Watch", after))


async def run_safety_logic(client: PlantClient, logic: SafetyLogic) -> None:
    """As `run_controller`, for a function that is the plant's safety system."""
    outputs, frame = client.table.safety_outputs, await next_frame(client)
    names = outputs | {tag: tag for tag in (*outputs.values(), *client.table.valves)}
    while True:
        number, given = int(frame[FRAME]), logic(frame)
        if not isinstance(given, Mapping):
            raise UserError(f"the safety logic must return a dictionary with True or False for {', '.join(outputs)}.")
        commands = {names.get(name) or names[choose(name, names, "element")]: value for name, value in given.items()}
        await client.write_many({**{name: float(value) for name, value in commands.items()}, HEARTBEAT: number})
        while frame[FRAME] == number:
            frame = await next_frame(client, number)


async def run_controller(client: PlantClient, control: Control) -> None:
    """Call `control` once for each frame, until cancelled. `client` is logged in as `controller`."""
    frame = await next_frame(client)
    while True:
        number, commands = int(frame[FRAME]), _in_order(control(frame), frame, client.table)
        frame = _decode(await client.call("Controller.Exchange", *commands, number))
        while frame[FRAME] == number:
            frame = await next_frame(client, number)
