"""What the page may ask for. Each runs in the user's own OPC UA session, so the plant decides what is allowed."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import ConfigDict, Field, StrictFloat, validate_call

from twin.client import Event, PlantClient

RECENT_EVENTS = 1000
SHORTEST_S, LONGEST_S = 0.3, 14 * 86_400  # of a trend

Handler = Callable[..., Awaitable[Any]]
EventId = Annotated[str, Field(pattern="^([0-9a-f]{2})+$")]

REQUESTS: dict[str, Handler] = {}


def _request(handler: Handler) -> Handler:
    REQUESTS[handler.__name__] = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(handler)
    return handler


def event_fields(event: Event) -> dict[str, Any]:
    onset = event.onset and event.onset.timestamp()
    return asdict(event) | {"id": event.id.hex(), "time": event.time.timestamp(), "onset": onset}


@_request
async def write(plant: PlantClient, tag: str, value: StrictFloat) -> None:
    await plant.write(tag, int(value) if value.is_integer() else value)


@_request
async def call(plant: PlantClient, method: str, arguments: list[StrictFloat | str]) -> None:
    await plant.call(method, *arguments)


@_request
async def acknowledge(plant: PlantClient, alarm: str, event: EventId) -> None:
    await plant.acknowledge(alarm, event_id=bytes.fromhex(event))


@_request
async def comment(plant: PlantClient, alarm: str, event: EventId, text: str) -> None:
    await plant.comment(alarm, text, bytes.fromhex(event))


@_request
async def shelve(plant: PlantClient, alarm: str, seconds: StrictFloat) -> None:
    await plant.shelve(alarm, seconds)


@_request
async def unshelve(plant: PlantClient, alarm: str) -> None:
    await plant.unshelve(alarm)


@_request
async def history(
    plant: PlantClient,
    tags: Annotated[list[str], Field(max_length=24)],
    seconds: Annotated[float, Field(ge=SHORTEST_S, le=LONGEST_S)],
    end: Annotated[float, Field(ge=LONGEST_S, le=1e11)] | None = None,
) -> Any:
    from exotherm.console.trends import trend  # it loads NumPy, which a console with no open page does without

    return await trend(plant, tags, seconds, end)


@_request
async def events(plant: PlantClient) -> Any:
    return [event_fields(event) for event in await plant.latest_events(RECENT_EVENTS)]


@_request
async def ask(plant: PlantClient, question: str, conversation: str) -> str:
    reply = await plant.request("ask", json.dumps({"question": question, "conversation": conversation}))
    return str(json.loads(reply)["answer"])
