"""The interlock's process: judge every scan's true temperature, and answer with a demand and a reset permissive.

It keeps no state. The twin owns the latch and the watchdog, so whatever goes wrong here ends in a trip.
"""

import asyncio
import logging
import struct

from interlock.rule import NO_DEMAND, trip_demand
from twin.client import ConnectionLost, LoginRefused, PlantClient
from twin.config.plant import TripLimits
from twin.config.settings import Settings
from twin.errors import Refusal, Refused
from twin.tags.declarations import Cause, User
from twin.tags.methods import TRUTH_FRAME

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
                await _guard(plant, settings.plant.trip)
        except (ConnectionLost, LoginRefused, Refused) as error:
            if isinstance(error, Refused) and error.refusal != Refusal.WRONG_MODE:
                raise
            if str(error) != reported:
                reported = str(error)
                log.log(logging.INFO if isinstance(error, ConnectionLost) else logging.WARNING, "Waiting: %s", error)
            await asyncio.sleep(RETRY_S if isinstance(error, ConnectionLost) else RETRY_LOGIN_S)


async def _guard(plant: PlantClient, limits: TripLimits) -> None:
    frame, demand = 0, NO_DEMAND
    while True:
        packed = await plant.call("SIS.Answer", frame, demand, demand == NO_DEMAND)
        frame, now_k, second_ago_k = struct.unpack(TRUTH_FRAME, packed)
        before = demand
        demand = trip_demand(now_k, second_ago_k, limits.temperature_k, limits.rate_k_min, limits.rate_above_k)
        if demand and not before:
            log.warning("Trip demanded: %s, at %.2f K", Cause(demand).text, now_k)
