"""`up` as a client of its own plant, for the sake of its view."""

import asyncio
import logging

from exotherm.launcher.view import View
from twin.client import ConnectionLost, PlantClient
from twin.config.settings import Settings
from twin.errors import UserError
from twin.tags.declarations import User

_REFRESH_S = 0.5
_RETRY_REFUSED_S = 30.0


async def watch(settings: Settings, view: View) -> None:
    """Until cancelled. The plant runs on whatever becomes of this client."""
    while True:
        try:
            async with PlantClient(settings, User.INSTRUCTOR) as plant, asyncio.TaskGroup() as tasks:
                tasks.create_task(_follow_values(plant, view))
                tasks.create_task(_follow_alarms(plant, view))
        except* ConnectionLost:
            view.lose_plant()
            await asyncio.sleep(_REFRESH_S)
        except* UserError as errors:
            view.lose_plant()
            view.say("up", f"No status to show: {errors.exceptions[0]}", logging.WARNING)
            await asyncio.sleep(_RETRY_REFUSED_S)


async def _follow_values(plant: PlantClient, view: View) -> None:
    while True:
        view.update({name: reading.value for name, reading in (await plant.read(view.tags)).items()})
        await asyncio.sleep(_REFRESH_S)


async def _follow_alarms(plant: PlantClient, view: View) -> None:
    async with plant.events() as events:
        async for event in events:
            if event.kind != "alarm":
                continue
            if not event.active or event.shelved:
                view.alarms -= {event.alarm}
            elif event.alarm not in view.alarms:
                view.alarms |= {event.alarm}
                view.say("alarm", f"{event.alarm}: {event.message}", logging.WARNING, event.plant_time_s)
