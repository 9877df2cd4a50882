"""The interlock's process: judge every scan's inputs, and answer with a demand and a reset permissive.

It keeps no state. The twin owns the timers, latches and watchdog, so whatever goes wrong here ends in a trip.
"""

import asyncio
import logging
import struct

from interlock.rule import NO_DEMAND, trip_demand
from twin.client import ConnectionLost, LoginRefused, PlantClient
from twin.config.settings import Settings
from twin.description.flowsheet import Flowsheet
from twin.errors import Refusal, Refused
from twin.tags.declarations import User
from twin.tags.methods import truth_frame

RETRY_S = 0.2
RETRY_LOGIN_S = 2.0

log = logging.getLogger(__name__)


async def serve(settings: Settings) -> None:
    """Guard the plant until cancelled, reconnecting for ever. Only a plant with other parameters is an error."""
    reported = ""
    while True:
        try:
            async with PlantClient(settings, User.INTERLOCK) as plant:
                await plant.call("SIS.Attach", settings.plant.digest)
                log.info("Interlock attached to %s", plant.endpoint.url)
                reported = ""
                await _guard(plant, settings.plant.flowsheet)
        except (ConnectionLost, LoginRefused, Refused) as error:
            if isinstance(error, Refused) and error.refusal != Refusal.WRONG_MODE:
                raise
            if str(error) != reported:
                reported = str(error)
                log.log(logging.INFO if isinstance(error, ConnectionLost) else logging.WARNING, "Waiting: %s", error)
            await asyncio.sleep(RETRY_S if isinstance(error, ConnectionLost) else RETRY_LOGIN_S)


async def _guard(plant: PlantClient, sheet: Flowsheet) -> None:
    frame, demand, unpack = 0, NO_DEMAND, struct.Struct(truth_frame(len(sheet.watched))).unpack
    while True:
        frame, *values = unpack(await plant.call("SIS.Answer", frame, demand, demand == NO_DEMAND))
        before, demand = demand, trip_demand(sheet.trips, values[::2], values[1::2])
        for trip in {trip.bit: trip for trip in sheet.trips if trip.bit & demand & ~before}.values():
            read = [(sheet.watched[n], values[2 * n]) for n in trip.limits[0].voters or (trip.limits[0].signal,)]
            shown = ", ".join(f"{each.measure.from_si(value):.2f} {each.unit}" for each, value in read if each.unit)
            log.warning("Trip demanded: %s%s", trip.name, shown and f", at {shown}")
