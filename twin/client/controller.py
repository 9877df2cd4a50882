"""An outside controller's end of its link to the plant. The other end is twin.live.controller."""

import json
import math
from collections.abc import Callable, Mapping, Sequence

from twin.client.plant import PlantClient
from twin.tags.hil import FRAME

# One scan's measured tags by name, with Controller.Frame and Sim.Run. A Bad value is NaN.
Frame = Mapping[str, float]
# From a frame to a command for each of the plant's `table.valves`, in %.
Control = Callable[[Frame], Sequence[float]]


def _decode(text: str) -> Frame:
    return {name: math.nan if value is None else value for name, value in json.loads(text).items()}


async def next_frame(client: PlantClient, after: int = 0) -> Frame:
    """The newest frame, once it is not `after`. In a paused plant that same frame comes again after a moment."""
    return _decode(await client.call("Controller.Watch", after))


async def run_controller(client: PlantClient, control: Control) -> None:
    """Call `control` once for each frame, until cancelled. `client` is logged in as `controller`."""
    frame = await next_frame(client)
    while True:
        number, commands = int(frame[FRAME]), control(frame)
        frame = _decode(await client.call("Controller.Exchange", *commands, number))
        while frame[FRAME] == number:
            frame = await next_frame(client, number)
